package decide

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// steer keeps the pin of policies and people current. The rest of the step takes what
// that pin makes of the recommendation for the recommendation.
func steer(f *model.Facts, clock *model.Clock) {
	was := f.Stored.PolicyPin
	if was == nil && f.Policies == nil && f.Asked.Rollback == "" && !f.Asked.Hold.On {
		return
	}
	pin := wantedPin(f, clock).DeepCopy()
	if pin != nil && was != nil {
		pin.Expires = was.Expires
	}
	moved := !reflect.DeepEqual(pin, was)
	if pin != nil && needsRenewal(f, pin, clock) {
		f.Renew(pin)
	} else if !moved {
		return
	}
	f.Stored = f.After(model.Event{Kind: model.Steered, PolicyPin: pin})
	f.Steer()
	if moved {
		f.Memory.LiftedAt = f.Now
	}
}

// wantedPin returns the first of these that is asked for: a rollback, a hold, a freeze, limits.
func wantedPin(f *model.Facts, clock *model.Clock) *v1alpha1.Pin {
	was, size := f.Stored.PolicyPin, runsAt(f)
	frozen, change := f.Policies.Frozen(f.Now)
	clock.WakeAt(change)
	clock.WakeAt(f.Asked.Hold.Until)
	switch asked := f.Asked.Rollback; {
	case f.Mode == vpav1.UpdateModeOff || len(size) == 0:
		return nil
	case asked != "" && was.Is(v1alpha1.PinTakenBack) && was.Asked == asked:
		return was
	case asked != "":
		earlier, err := model.EarlierSize(f.Stored.History, asked)
		if err == nil {
			return &v1alpha1.Pin{Size: earlier, Cause: v1alpha1.PinTakenBack, Asked: asked, Declared: f.Declared}
		}
		f.Asked.Mistake = cmp.Or(f.Asked.Mistake, "annotation "+v1alpha1.AnnotationRollback+" cannot be followed: "+err.Error())
		return exactly(f, v1alpha1.PinHeld, size)
	case f.Asked.Hold.Active(f.Now):
		return exactly(f, v1alpha1.PinHeld, size)
	case f.PoliciesHidden && (was.Is(v1alpha1.PinFrozen) || was.Is(v1alpha1.PinLimited) && frozen == nil):
		return was
	case frozen != nil:
		pin := exactly(f, v1alpha1.PinFrozen, size)
		pin.Size = afterOOMKills(f, pin.Size)
		return pin
	case f.Policies != nil && f.TargetHidden() && was.Is(v1alpha1.PinLimited):
		// What cannot be seen has not gone.
		return was
	default:
		return limited(f, size)
	}
}

// runsAt returns the size that the workload runs at, or is being rolled back to.
func runsAt(f *model.Facts) v1alpha1.Size {
	if pin := f.Stored.Pin; pin.RollsBack() {
		return pin.Size
	}
	if size := f.Running(); size != nil {
		return size
	}
	if was := f.Stored.PolicyPin; was != nil && f.Memory.Past.Worked == nil {
		return was.Size
	}
	return f.GoodSize()
}

// convicted reports whether the size is being rolled back for good. An experiment may yet clear it.
func convicted(f *model.Facts) bool {
	return f.Stored.Pin.RollsBack() && !f.Stored.Pin.Is(v1alpha1.PinExperiment)
}

// exactly pins a size. One that is pinned stays, whatever pods come up at meanwhile.
func exactly(f *model.Facts, cause v1alpha1.PinCause, size v1alpha1.Size) *v1alpha1.Pin {
	was := f.Stored.PolicyPin
	if !was.Exact() || convicted(f) && !slices.Equal(was.Size, size) {
		return &v1alpha1.Pin{Size: size, Cause: cause, Declared: f.Declared}
	}
	added := slices.DeleteFunc(slices.Clone(size), func(c v1alpha1.ContainerSize) bool { return sizing.Only(was.Size, c.Name) != nil })
	return &v1alpha1.Pin{Size: slices.Concat(was.Size, added), Cause: cause, Declared: was.Declared}
}

// afterOOMKills raises the memory of each container that was just killed with that much,
// to what is recommended.
func afterOOMKills(f *model.Facts, size v1alpha1.Size) v1alpha1.Size {
	size = slices.Clone(size)
	for _, p := range f.Pods {
		for _, killed := range f.RecentOOMKills(p) {
			c := sizing.Only(size, killed.Container)
			recommended := sizing.Only(f.Unsteered().Verdict(p.Shape).Expected, killed.Container)
			if c != nil && c[0].Requests.Memory > 0 && !sizing.GainsMemory(p.Size, c, sizing.Rounding) && sizing.GainsMemory(c, recommended, sizing.Rounding) {
				c[0].Requests.Memory = recommended[0].Requests.Memory
			}
		}
	}
	return size
}

// withheld says what keeps the recommendation from a workload that has no pod due.
func withheld(f *model.Facts) model.Hold {
	pin := f.Stored.PolicyPin
	switch {
	case pin == nil || f.Stored.Disruptions != nil:
		return model.Hold{}
	case f.Asked.Rollback != "" && !f.TakenBack():
		return model.Holdf(v1alpha1.ReasonInvalidAnnotation, "on the VPA, %s", f.Asked.Mistake)
	case pin.Is(v1alpha1.PinHeld), f.TakenBack():
		return f.Fixed()
	}
	i := slices.IndexFunc(f.Pods, func(p *pods.Pod) bool {
		v := f.Unsteered().Verdict(p.Shape)
		return p.Live() && v.Changes && (v.Priority.OutsideRecommendedRange || pin.Leeway != nil && pin.Leeway.Unfinished) &&
			!sizing.Same(v.Expected, f.Judge.Verdict(p.Shape).Expected)
	})
	if i < 0 {
		return model.Hold{}
	}
	if pin.Exact() {
		return f.Fixed()
	}
	return whyLimited(f, f.Unsteered().Verdict(f.Pods[i].Shape).Expected)
}

// probationEnds is zero unless the workload is on probation.
func probationEnds(f *model.Facts) time.Time {
	if on := f.Probation(); on != nil && f.Now.Before(on.Until.Time) {
		return on.Until.Time
	}
	return time.Time{}
}
