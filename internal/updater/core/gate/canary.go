package gate

import (
	"cmp"
	"slices"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// canaryPassed holds a change that is not proven until all else has been verified,
// and any change while a replacement is failing.
func canaryPassed(f model.Facts, candidates []model.Candidate) Verdict {
	canary := slices.IndexFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.Role == v1alpha1.RoleCanary })
	failing := f.Failing()
	// A check may go unanswered for days.
	unanswered := f.CheckHold().Set() && !slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.Phase != v1alpha1.PhaseSoaking })
	return keep(f, candidates, func(c model.Candidate) model.Hold {
		switch {
		case len(f.Stored.Disruptions) == 0, c.Free(), unanswered && f.Mends(c), failing.Set() && (c.Rescues() || c.Role == v1alpha1.RoleRollback):
			return model.Hold{}
		case failing.Set(), canary < 0 && f.Follows(c):
			return failing
		}
		d := &f.Stored.Disruptions[max(canary, 0)]
		return cmp.Or(f.Memory.Tracks[d.UID].Stall, model.Holdf(v1alpha1.ReasonCanaryInProgress, "the update of pod %s is not verified yet", d.Pod))
	})
}

// canaryFirst sends one pod ahead, unless there are some that may follow.
func canaryFirst(f model.Facts, candidates []model.Candidate) Verdict {
	followers := slices.DeleteFunc(slices.Clone(candidates), func(c model.Candidate) bool { return !f.Follows(c) && !c.Free() })
	if len(followers) > 0 {
		return Verdict{Passed: followers}
	}
	first := candidates[0]
	if first.Role == v1alpha1.RoleFollower {
		first.Role = v1alpha1.RoleCanary
	}
	return Verdict{Passed: []model.Candidate{first}}
}
