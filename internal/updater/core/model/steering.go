package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Scaler is one metric of an HPA that scales on a share of a request.
type Scaler struct {
	HPA      string
	Resource corev1.ResourceName
	// Container is empty if the whole pod's request counts.
	Container string
}

// Covers reports whether it scales on a container's request.
func (s Scaler) Covers(container string, name corev1.ResourceName) bool {
	return s.Resource == name && (s.Container == "" || s.Container == container)
}

// Contested returns the scalers whose request the VPA controls too.
func (w *Workload) Contested() []Scaler {
	return slices.DeleteFunc(slices.Clone(w.Scalers), func(s Scaler) bool {
		controls := func(container string) bool {
			return s.Covers(container, s.Resource) && sizing.Controls(vpautil.GetContainerResourcePolicy(container, w.VPA.Spec.ResourcePolicy), s.Resource)
		}
		if rec := w.VPA.Status.Recommendation; rec != nil {
			return !slices.ContainsFunc(rec.ContainerRecommendations, func(c vpav1.RecommendedContainerResources) bool { return controls(c.ContainerName) })
		}
		return !controls(cmp.Or(s.Container, vpav1.DefaultContainerResourcePolicy))
	})
}

// Conflict returns the warning of an HPA that no policy protects.
func (w *Workload) Conflict() Hold {
	contested := w.Contested()
	if len(contested) == 0 || w.Policies.RespectsHPA() != nil || vpautil.GetUpdateMode(w.VPA) == vpav1.UpdateModeOff {
		return Hold{}
	}
	return Holdf(v1alpha1.ReasonHPAConflict, "HPA %s scales on the utilization of %s, whose request the VPA changes; "+
		"set respectHPA in a ResizePolicy, or leave %[2]s out of controlledResources", contested[0].HPA, contested[0].Resource)
}

// Unsteered returns the judge of the recommendation itself.
func (f *Facts) Unsteered() *due.Judge { return f.Snapshot.Judge }

// Steer has Judge go by the pin of policies and people, as the webhook does.
func (f *Facts) Steer() { f.Judge = f.Unsteered().Steered(f.Stored.PolicyPin, f.Declared) }

// Steers reports whether that pin gives a candidate another size than the recommendation would.
func (f *Facts) Steers(c *Candidate) bool {
	return f.Stored.PolicyPin != nil && !sizing.Same(c.Size, f.Unsteered().Verdict(c.Pod.Shape).Expected)
}

// TakenBack reports whether a person's rollback decides the size.
func (f *Facts) TakenBack() bool { return f.Stored.PolicyPin.Is(v1alpha1.PinTakenBack) }

// Urgent reports whether a change passes every window, freeze and check.
func (f *Facts) Urgent(c *Candidate) bool {
	return c.Role == v1alpha1.RoleRollback || f.TakenBack() || f.Mends(c)
}

// Mends reports whether a change ends what the present size does to a pod, which may be Ready for now.
func (f *Facts) Mends(c *Candidate) bool {
	return c.Rescues() || slices.ContainsFunc(f.RecentOOMKills(c.Pod), c.addsMemoryTo)
}

// Running returns the size that most of the pods run at, or nil if there is none. Pods
// that are well count first, and among equals the oldest.
func (f *Facts) Running() v1alpha1.Size {
	type share struct {
		oldest    *pods.Pod
		well, all int
	}
	var shares []share
	for _, p := range f.Pods {
		if !p.Live() || len(p.Boosts) > 0 || !p.Scheduled {
			continue
		}
		i := slices.IndexFunc(shares, func(s share) bool { return sizing.Same(s.oldest.Size, p.Size) })
		if i < 0 {
			i, shares = len(shares), append(shares, share{oldest: p})
		}
		s := &shares[i]
		if s.all++; p.Ready {
			s.well++
		}
		if p.Created.Before(s.oldest.Created) {
			s.oldest = p
		}
	}
	if shares == nil {
		return nil
	}
	most := slices.MaxFunc(shares, func(a, b share) int {
		return cmp.Or(cmp.Compare(a.well, b.well), cmp.Compare(a.all, b.all), b.oldest.Created.Compare(a.oldest.Created))
	}).oldest
	return most.Given(most.Size)
}

// Pause returns the hold of a pause of the cluster, the namespace or the VPA, if there is one.
func (f *Facts) Pause() Hold {
	return PauseOf(f.World.Pause, f.Namespace.Pause, f.Asked.Pause, f.VPA.Namespace, f.Now)
}

// PauseOf returns the hold of the widest of the pauses that is in force.
func PauseOf(cluster, namespace, vpa annotations.Request, namespaceName string, now time.Time) Hold {
	switch {
	case cluster.Active(now):
		return Holdf(v1alpha1.ReasonPaused, "the cluster is paused%s", cluster.Terms()).Till(cluster.Until)
	case namespace.Active(now):
		return Holdf(v1alpha1.ReasonPaused, "namespace %s is paused%s", namespaceName, namespace.Terms()).Till(namespace.Until)
	case vpa.Active(now):
		return Holdf(v1alpha1.ReasonPaused, "the VPA is paused%s", vpa.Terms()).Till(vpa.Until)
	default:
		return Hold{}
	}
}

// Fixed returns the hold of a person or a freeze that keeps the size, if one does.
func (f *Facts) Fixed() Hold {
	switch pin, asked := f.Stored.PolicyPin, f.Asked.Hold; {
	case pin.Is(v1alpha1.PinTakenBack):
		asked.Until = time.Time{}
		return Holdf(v1alpha1.ReasonHeld, "the size was taken back to %s, and is held until it is released%s", sizing.Describe(pin.Size), asked.Terms())
	case pin.Is(v1alpha1.PinHeld):
		return Holdf(v1alpha1.ReasonHeld, "the size is held at %s%s", sizing.Describe(pin.Size), asked.Terms()).Till(asked.Until)
	}
	if frozen, _ := f.Policies.Frozen(f.Now); frozen != nil {
		return ClosedBy(frozen, 0)
	}
	if f.Stored.PolicyPin.Is(v1alpha1.PinFrozen) && f.PoliciesHidden {
		return Holdf(v1alpha1.ReasonFrozen, "a policy that you cannot read freezes the size")
	}
	return Hold{}
}

// Forbids reports whether a hold or a freeze stands against a change to a size that is under way.
func (f *Facts) Forbids(size v1alpha1.Size) bool {
	if pin := f.Stored.PolicyPin; pin.Exact() {
		return !sizing.Same(pin.Size, size)
	}
	return f.Asked.Hold.Active(f.Now)
}

// ClosedBy returns the hold of a window or a freeze, for something that takes a given time.
func ClosedBy(c *policy.Closure, takes time.Duration) Hold {
	at := func(t time.Time) string { return t.In(c.By.Zone).Format(time.RFC3339) }
	hold := Holdf(v1alpha1.ReasonOutsideWindow, "%s has no window open", c.By.Name)
	switch {
	case c.Freeze != nil && c.Soon:
		hold = Holdf(v1alpha1.ReasonFrozen, "a freeze of %s begins before a canary could soak for %v, and lasts until %s", c.By.Name, takes, at(c.Freeze.Until))
	case c.Freeze != nil:
		hold = Holdf(v1alpha1.ReasonFrozen, "%s freezes the size until %s", c.By.Name, at(c.Freeze.Until))
	case c.Soon:
		hold.Message = fmt.Sprintf("the window of %s closes before a canary could soak for %v", c.By.Name, takes)
	}
	if c.Freeze != nil && c.Freeze.Reason != "" {
		hold.Message += " (" + c.Freeze.Reason + ")"
	}
	switch {
	case c.Until.IsZero():
		hold.Message += "; no time is in sight at which every policy allows an update for long enough"
	case c.Freeze == nil || !c.Until.Equal(c.Freeze.Until):
		hold.Message += "; updates may go on at " + at(c.Until)
	}
	return hold.Till(c.Until)
}

// Soak is how long a canary of an owner's must stay Ready. The probe of a size that failed
// late must outlast that failure, or it would pass and send every pod to that size again.
func (f *Facts) Soak(g Group) time.Duration {
	return max(g.MinReady, f.Config.CanarySoak, min(2*time.Duration(f.Stored.Breaker.FailedAfterSeconds)*time.Second, f.Config.Probation))
}
