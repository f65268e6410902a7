package gate

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// steered reports whether a policy or a person has a say in the workload's size.
func steered(f model.Facts) bool { return f.Policies != nil || f.Held().Set() }

// unlessUrgent makes a gate of a rule that rollbacks, and growth after an OOM kill, pass.
func unlessUrgent(holdOf func(model.Facts, model.Candidate) model.Hold) Gate {
	return each(func(f model.Facts, c model.Candidate) model.Hold {
		if f.Urgent(c) {
			return model.Hold{}
		}
		return holdOf(f, c)
	})
}

func policiesUnderstood(f model.Facts, _ model.Candidate) (hold model.Hold) {
	for _, p := range f.Policies {
		switch {
		case p.Problem != "":
			return model.Holdf(v1alpha1.ReasonInvalidPolicy, "%s is not understood: %s", p.Name, p.Problem)
		case p.RespectHPA && f.ScalersHidden:
			return model.Holdf(v1alpha1.ReasonInvalidPolicy, "%s has respectHPA, which needs the right to list and watch horizontalpodautoscalers", p.Name)
		case p.Untested:
			hold = model.Holdf(v1alpha1.ReasonStarting, "the queries of %s have not been tried yet", p.Name)
		}
	}
	return hold
}

// notFixed lets growth after an OOM kill pass a freeze, but not a person's hold.
func notFixed(f model.Facts, c model.Candidate) model.Hold {
	switch {
	case c.Role == v1alpha1.RoleRollback, f.TakenBack():
		return model.Hold{}
	case f.Mends(c):
		return f.Held()
	default:
		return f.Fixed()
	}
}

func checksPassed(f model.Facts, _ model.Candidate) model.Hold { return f.CheckHold() }

// withinWindow starts a canary only if it can come up and soak in time.
func withinWindow(f model.Facts, candidates []model.Candidate) Verdict {
	// The calendar is read once for the canary, and once for those that follow it.
	holds, clock := map[bool]model.Hold{}, f.Clock()
	v := unlessUrgent(func(f model.Facts, c model.Candidate) model.Hold {
		follows := f.Follows(c)
		if _, known := holds[follows]; !known {
			var takes time.Duration
			if !follows {
				takes = f.Soak(f.Groups[c.Pod.Owner.UID]) + startup(f, c)
			}
			holds[follows] = model.Hold{}
			if closure := f.Policies.Closed(f.Now, takes); closure != nil {
				holds[follows] = model.ClosedBy(closure, takes)
				// The calendar is read only so far ahead.
				clock.WakeAt(f.Now.Add(24 * time.Hour))
			}
		}
		return holds[follows]
	})(f, candidates)
	clock.WakeAt(v.AskAgain)
	v.AskAgain = clock.Next
	return v
}

// startup is how long the pod took to turn Ready, if it has to again and that is known.
func startup(f model.Facts, c model.Candidate) time.Duration {
	p := c.Pod
	if took := p.ReadySince.Sub(p.Created); c.Restarts && p.Ready && p.Troubles == nil && p.Dropped == nil && took > 0 && took < f.Config.ReplacementTimeout {
		return took
	}
	return 0
}

// lastGoLast holds the pods that a policy puts last until the others are done, and one
// of those has shown the size to work. One that its size harms waits only for others that it harms.
func lastGoLast(f model.Facts, candidates []model.Candidate) Verdict {
	first := slices.DeleteFunc(slices.Clone(candidates), func(c model.Candidate) bool { return f.Policies.PutsLast(c.Pod.Labels) != nil })
	others, othersMended := f.Stored.Disruptions != nil || len(first) > 0, slices.ContainsFunc(first, f.Mends)
	return keep(f, candidates, func(c model.Candidate) model.Hold {
		switch by := f.Policies.PutsLast(c.Pod.Labels); {
		case by == nil, c.Rescues(), c.Free(), f.Mends(c) && !othersMended:
		case others:
			return model.Holdf(v1alpha1.ReasonCanaryInProgress, "%s has pod %s go last", by.Name, c.Pod.Name)
		case c.Role != v1alpha1.RoleRollback && !f.TakenBack() && !f.Follows(c) && !slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool {
			return p != c.Pod && f.Available(p) && f.Healthy(p) && f.Policies.PutsLast(p.Labels) == nil && sizing.Near(c.Size, p.Size, sizing.Significant)
		}):
			return model.Holdf(v1alpha1.ReasonGoesLast, "%s forbids pod %s to be the canary, and no other pod has tried %s", by.Name, c.Pod.Name, sizing.Describe(c.Size))
		}
		return model.Hold{}
	})
}
