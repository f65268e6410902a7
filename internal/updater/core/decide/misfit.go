package decide

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Misfit returns the hold of a size that no node takes, unless the pod may wait for a larger one.
func Misfit(f model.Facts, c model.Candidate, proof model.Proof) model.Hold {
	noFit := func() model.Hold {
		return model.Hold{Reason: v1alpha1.ReasonNoNodeFits, Message: proof.WhyNoFit(f.VPA)}
	}
	switch {
	case proof.Misfit == "":
		return model.Hold{}
	case proof.NodesGrow && stakes(f, c) && c.Replaces && mayRecover(f, c.Pod):
		return model.Holdf(v1alpha1.ReasonToleranceReached, "pod %s may recover on its node, and no node fits its replacement yet", c.Pod.Name)
	case !proof.NodesGrow || !mayWaitForANode(f, c):
		return noFit()
	case !stakes(f, c):
		return model.Hold{}
	case f.AwaitingNodes() > 0:
		return model.Holdf(v1alpha1.ReasonToleranceReached, "another pod waits for a larger node, so pod %s keeps its own", c.Pod.Name)
	case slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return f.FindsNoNode(p) && p.Has(f.Approved()) }):
		// That one has asked already.
		return noFit()
	default:
		return model.Hold{}
	}
}

// stakes reports whether a rollback would take a pod's node from it. A rescue has a gate for that.
func stakes(f model.Facts, c model.Candidate) bool {
	return f.Purpose == model.Rollback && c.Pod.Scheduled
}

// mayWaitForANode reports whether a pod can be spared for the guess that an autoscaler adds a larger
// node. The last one that serves cannot, and after a wrong guess no other until the longest wait is over.
func mayWaitForANode(f model.Facts, c model.Candidate) bool {
	// An offer is for a pod to come, of which this one is only the likeness.
	switch down := !c.Pod.Ready && f.Purpose != model.Await; {
	case f.Purpose == model.Rollback, f.Purpose.Rescues():
		return down && c.Replaces
	case c.Adds, !c.Replaces:
		return true
	default:
		b := f.Stored.Breaker
		wrong := b.Cause == v1alpha1.ReasonUnschedulable && f.Now.Sub(b.OpenedAt.Time) < f.Config.ProbeMax
		return !wrong && (down || c.Pod.RunsOnce || f.Serving(c.Pod.Owner.UID) > 1)
	}
}

// mayRecover reports whether a pod has failed just now, and not again and again. The kubelet's restart may be all that it needs.
func mayRecover(f model.Facts, p *pods.Pod) bool {
	// A kubelet's clock may be far ahead.
	lately := func(t time.Time) bool { return f.Now.Sub(t).Abs() < f.Config.CanarySoak }
	again := p.CrashLooping() || p.Drops().Count > 1 || slices.ContainsFunc(f.Killed(p), f.KilledAgain)
	return !again && (lately(p.LastExit()) || lately(p.Down().Since) || lately(p.Drops().Last))
}
