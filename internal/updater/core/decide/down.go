package decide

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/gate"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Down counts the pods that are down for their size, or by our doing, and that only a person can mend.
type Down struct {
	Pods int
	// Hold is what is in the way.
	model.Hold
}

// unmendable is the one ground for a page about a workload. Pods that are down for another cause are not ours to page for.
func unmendable(f model.Facts, r rescue, d Decision, clock *model.Clock) (down Down) {
	b := &f.Stored.Breaker
	if f.Mode == vpav1.UpdateModeOff || f.Kills() == nil && !f.Tripped() && !model.DownBy(f.Stored).Set() {
		return down
	}
	add := func(n int, inTheWay model.Hold) {
		if inTheWay.Reason == v1alpha1.ReasonAPIUnavailable {
			// The cluster's own message names the call that failed, which may be another tenant's.
			inTheWay.Message = "calls to the API server keep failing"
		}
		if n > 0 && inTheWay.Set() {
			down.Pods, down.Hold = down.Pods+n, cmp.Or(down.Hold, inTheWay)
		}
	}
	waiting := 0
	for _, p := range f.Pods {
		switch container, killed := f.DownForMemory(p, clock); {
		case killed && !f.Lacking(p, container):
			add(1, cmp.Or(r.inTheWay, stillInTheWay(f, r), outdated(f, p, container)))
		case f.DisruptionOf(p.UID) != nil:
		case killed && r.inTheWay.Reason == v1alpha1.ReasonReplacementFailing:
			waiting++
		case killed:
			add(1, cmp.Or(untouchable(f, p), r.inTheWay, stillInTheWay(f, r)))
		case harmed(f, p, clock):
			add(1, cmp.Or(untouchable(f, p), gate.RollbackForbidden(f), rollbackHeld(f, d)))
		case mendedInVain(f, p, clock):
			add(1, model.Holdf(v1alpha1.ReasonUnschedulable, "no node has room for pod %s at %s, and another size has failed", p.Name, sizing.Describe(p.Size)))
		}
	}
	// They are not evicted until another pod finds a node.
	if waiting > 0 {
		if p := f.Unplaced(); p != nil && noNodeCame(f, p, clock) {
			add(waiting, model.Hold{Reason: v1alpha1.ReasonNoNodeFits, Message: r.inTheWay.Message})
		}
	}
	if b.Cause == v1alpha1.ReasonNoReplacement && f.Stored.Disruptions == nil {
		add(f.Missing(), model.Hold{Reason: b.Cause, Message: b.Message})
	}
	return down
}

// runsFail says why a Job's runs keep being killed. They leave no pod that is down, and so raise no page.
func runsFail(f model.Facts, r rescue) model.Hold {
	capped := r.inTheWay.Reason == v1alpha1.ReasonMemoryCapped || r.inTheWay.Reason == v1alpha1.ReasonMemoryLeak
	if capped && slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return p.RunsOnce && !p.Live() && f.Killed(p) != nil }) {
		return r.inTheWay
	}
	return model.Hold{}
}

// outdated is for a pod whose template has the limit that it lacks, and which we may not set.
func outdated(f model.Facts, p *pods.Pod, container string) model.Hold {
	if f.Deadly(f.Approved(), container) || sizing.SetsLimit(f.VPA, container, corev1.ResourceMemory) {
		return model.Hold{}
	}
	return model.Hold{Reason: v1alpha1.ReasonRollbackNeedsDeletion, Setting: "RequestsOnly",
		Message: "pod " + p.Name + " still has the limit that kills it; delete it, and its replacement gets the template's"}
}

// stillInTheWay keeps a page from coming and going while a dry run asks again.
func stillInTheWay(f model.Facts, r rescue) model.Hold {
	if r.dryRun == nil && !r.purpose.Rescues() || f.Stored.Disruptions != nil {
		return model.Hold{}
	}
	return model.DownBy(f.Stored)
}

// harmed reports whether a pod is down at a size that is convicted, or whose experiment has long been kept from telling.
func harmed(f model.Facts, p *pods.Pod, clock *model.Clock) bool {
	if p.Ready && clock.Reached(p.Drops().Last.Add(f.Config.CanarySoak)) || !brokenSize(f, p) || f.Stored.Rollback != nil && p.Has(f.Approved()) {
		return false
	}
	return model.Alarmed(f.Stored) || f.Untouchable() && clock.Reached(f.Stored.Breaker.OpenedAt.Add(f.Config.ReplacementTimeout))
}

// mendedInVain reports whether a pod finds no node after a rescue or a rollback, and stands for one that served. A mere scale-up is not ours.
func mendedInVain(f model.Facts, p *pods.Pod, clock *model.Clock) bool {
	if !f.FindsNoNode(p) {
		return false
	}
	noneServes := f.Serving(p.Owner.UID) == 0
	// A Pending pod that a rollback replaces is a scale-up, unless it is the canary or all that is left.
	pendingCounts := noneServes || f.Stored.Breaker.Cause == v1alpha1.ReasonUnschedulable
	evicted := slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool {
		return d.Replacement == p.UID && (d.Role == v1alpha1.RoleRescue || d.Role == v1alpha1.RoleRollback && (!d.Unplaced || pendingCounts) && p.Down().Crowded)
	})
	allDown := noneServes && slices.ContainsFunc(f.Kills(), func(k v1alpha1.Kill) bool { return k.Rescues != nil })
	return model.DownBy(f.Stored).Reason == v1alpha1.ReasonUnschedulable || (evicted || allDown) && noNodeCame(f, p, clock)
}

// noNodeCame reports whether a pod has waited for longer than an autoscaler takes.
func noNodeCame(f model.Facts, p *pods.Pod, clock *model.Clock) bool {
	return f.TimedOutPending(p.Created.Add(f.Config.ReplacementTimeout/2), clock)
}

// untouchable returns what forbids any change of a pod.
func untouchable(f model.Facts, p *pods.Pod) model.Hold {
	switch {
	case !f.Updates():
		return model.Hold{Reason: v1alpha1.ReasonRollbackNeedsDeletion, Setting: "updateMode: " + string(f.Mode),
			Message: "mode " + string(f.Mode) + " changes no pod that runs; delete them, and their replacements get " + sizing.Describe(f.Approved())}
	case p.DoNotDisrupt && f.Config.On(model.GuardDoNotDisrupt):
		return model.Holdf(v1alpha1.ReasonDoNotDisrupt, "pod %s is annotated not to be disrupted", p.Name)
	default:
		return f.Pause()
	}
}

// rollbackHeld returns what keeps a rollback from its pods. Its own pace does not count.
func rollbackHeld(f model.Facts, d Decision) model.Hold {
	switch b, r := &f.Stored.Breaker, f.Stored.Rollback; {
	case r != nil && r.Stalled:
		return model.Hold{Reason: b.Cause, Message: b.Message}
	case f.Purpose == model.Rollback && !Routine(d.Hold.Reason):
		return d.Hold
	default:
		return model.Hold{}
	}
}
