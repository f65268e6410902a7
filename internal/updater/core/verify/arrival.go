package verify

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// watchArrivals starts probation for pods that have come up at a new size by any
// other road than ours: a deploy, a scale-up, a drain.
func watchArrivals(f *model.Facts) {
	past := &f.Memory.Past
	if !f.Guarding() || f.Config.Probation <= 0 || f.Stored.Pin.RollsBack() {
		return
	}
	young := func(p *pods.Pod) bool {
		return p.Sized && p.Generation <= 1 && f.Now.Sub(p.Created) < f.Config.Probation
	}
	// A new leader goes by the oldest pod that is well. What it can work out, it need not store.
	cold := past.Worked == nil
	if first := wellPod(f, -1); cold && first != nil {
		if young(first) && f.Probation() == nil && f.Declared != nil && !sizing.Same(f.Declared, first.Spec) {
			past.Probation = f.Arrived(first)
		}
		*past = withWorked(f, first)
	}
	for _, p := range f.Pods {
		good := f.GoodSize()
		if !young(p) || p.Created.Before(past.Born) || p.Terminating || f.Verifying(p) || good == nil || sizing.Same(good, p.Given(good)) {
			continue
		}
		on := f.Arrived(p)
		if f.Stored.Probation != nil || !cold && !sizing.Near(f.WayBack(on), p.Given(good), sizing.Significant) {
			f.Stored = f.After(model.Event{Kind: model.SizeArrived, Probation: on, Arrival: p})
		} else {
			past.Probation = on
		}
	}
}

// wellPod returns the youngest (1) or the oldest (-1) pod that is well, or nil.
func wellPod(f *model.Facts, order int) (found *pods.Pod) {
	for _, p := range f.Pods {
		// The replacement of a surge that is being undone has started no probation, and proves no size.
		undone := slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.Replacement == p.UID && d.Phase == v1alpha1.PhaseUndoing })
		if !undone && (found == nil || p.Created.Compare(found.Created) == order) && f.Available(p) && f.Healthy(p) && !p.Resizing() && len(p.Boosts) == 0 {
			found = p
		}
	}
	return found
}

func withWorked(f *model.Facts, p *pods.Pod) model.Past {
	past := f.Memory.Past
	// The pods of the last template are still well when a deploy has begun.
	if past.Worked == nil || past.Owner != p.Owner.UID || past.Revision != p.Revision {
		past.Declared = f.Declared
	}
	past.Worked, past.Owner, past.Revision, past.Usual = p.Size, p.Owner.UID, p.Revision, Usual(f, p.Size)
	past.Pod = p.Name
	if past.Born.Before(p.Created) && !p.Created.After(f.Now) {
		past.Born = p.Created
	}
	return past
}

// remember returns the workload's past, with what this step has seen.
func remember(f *model.Facts) model.Past {
	past := f.Memory.Past
	if pin := f.Stored.Pin; pin.RollsBack() {
		past.Worked, past.Born = pin.Size, f.Now.Truncate(time.Second)
	} else if p := wellPod(f, 1); p != nil {
		past = withWorked(f, p)
	}
	if on := past.Probation; on != nil && (f.Stored.Probation != nil || f.Tripped() || !f.Now.Before(on.Until.Time)) {
		past.Probation = nil
	}
	return past
}
