package gate

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// mostAtOnce bounds the rescues under way, each of which is in the record.
const mostAtOnce = 100

func evicts(f model.Facts) bool { return f.Purpose == model.RescueByEviction }

// RollbackForbidden returns the hold of a flag that leaves pods at a size that has harmed them.
func RollbackForbidden(f model.Facts) model.Hold {
	if b := &f.Stored.Breaker; f.Config.On(model.GuardRollback) || b.Failed == nil || !model.FaultOf(f.Stored).At.IsZero() {
		return model.Hold{}
	}
	return model.Hold{Reason: f.Stored.Breaker.Cause, Setting: "--rollback=false", Message: "--rollback=false leaves them at the size that has failed"}
}

func rollbackAllowed(f model.Facts, candidates []model.Candidate) Verdict {
	return unless(RollbackForbidden(f), candidates)
}

// admissionWorks holds evictions while replacements are known to miss their size, which would be a loop.
func admissionWorks(f model.Facts, candidates []model.Candidate) Verdict {
	switch b, g := &f.Stored.Breaker, &f.Grant; {
	case f.AdmissionFailed():
		return unless(model.Hold{Reason: b.Cause, Message: b.Message, Until: b.RetryAt.Time}, candidates)
	case g.Reason.State() == v1alpha1.StateOpen && g.Slots == 0:
		return Verdict{Hold: model.Hold{Reason: g.Reason, Message: g.Message}, Wanted: 1}
	case g.Reason.State() == v1alpha1.StateOpen, f.Tripped() && !model.FaultOf(f.Stored).At.IsZero():
		// One pod is the probe.
		return Verdict{Passed: candidates[:max(1-len(f.Stored.Disruptions), 0)]}
	default:
		return Verdict{Passed: candidates}
	}
}

// noRoom is set while a pod of the workload finds no node.
func noRoom(f model.Facts) model.Hold {
	if p := f.Unplaced(); p != nil {
		return model.Holdf(v1alpha1.ReasonReplacementFailing, "no node has room for pod %s at %s, so no other is evicted", p.Name, sizing.Describe(p.Size))
	}
	return model.Hold{}
}

// canBeSpared is the tolerance, which after a kill ends at the first pod that has no node.
func canBeSpared(f model.Facts, candidates []model.Candidate) Verdict {
	if f.Kills() != nil {
		v := leavesNoMorePending(f, candidates)
		if candidates = v.Passed; len(candidates) == 0 {
			return v
		}
	}
	return withinTolerance(f, candidates)
}

// leavesNoMorePending stands in for the rollback that a raised size does not have.
func leavesNoMorePending(f model.Facts, candidates []model.Candidate) Verdict {
	hold := noRoom(f)
	return keep(f, candidates, func(c model.Candidate) model.Hold {
		if c.Replaces && c.Pod.Scheduled && sizing.GainsMemory(c.Pod.Size, c.Size, sizing.Rounding) {
			return hold
		}
		return model.Hold{}
	})
}

// findsRoom risks no more pods than have found a node at the approved size, and at first one. A pod that
// is killed again and again is back when the peak is over. One that has lost its node is not.
func findsRoom(f model.Facts, candidates []model.Candidate) Verdict {
	if hold := noRoom(f); hold.Set() {
		return Verdict{Hold: hold}
	}
	placed := 0
	for _, p := range f.Pods {
		if p.Live() && p.Scheduled && p.Has(f.Approved()) {
			placed++
		}
	}
	return Verdict{Passed: candidates[:min(len(candidates), max(max(placed, 1)-f.AwaitingNodes(), 0))]}
}

// inBatches keeps a round that brings no answer from being repeated at once. --updater-interval may be minutes, and does not count.
func inBatches(f model.Facts, candidates []model.Candidate) Verdict {
	m, clock := &f.Memory, f.Clock()
	if !f.MayCall() || (!m.InRound || m.PendingFor != f.Purpose || !slices.ContainsFunc(candidates, proven)) && !clock.Reached(m.LastRound.Add(min(f.Config.Interval, time.Second))) {
		return Verdict{AskAgain: clock.Next}
	}
	return Verdict{Passed: candidates[:min(len(candidates), max(mostAtOnce-len(f.Stored.Disruptions), 0))]}
}
