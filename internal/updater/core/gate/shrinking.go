package gate

import (
	"cmp"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// shrinksInWaves lets only so many workloads try a smaller size at once, and none
// while the recommender is suspect. Growth, rescues and rollbacks pass.
func shrinksInWaves(f model.Facts, candidates []model.Candidate) Verdict {
	g := &f.ShrinkGrant
	hold := cmp.Or(f.ShrinkingStopped(), model.Holdf(v1alpha1.ReasonSlowStart, "other workloads' smaller sizes have to prove themselves first"))
	// One that cannot go anyway must not keep a trial from the others.
	waits := f.Config.Shadow || !f.MayCall() || f.Grant.Slots == 0 && f.Grant.Reason != v1alpha1.ReasonSlowStart
	var trial ledger.Claim
	v := keep(f, candidates, func(c model.Candidate) model.Hold {
		switch needs := c.Role == v1alpha1.RoleCanary && f.Stored.Trial == nil; {
		case waits, c.Role == v1alpha1.RoleRollback, f.TakenBack(), c.Rescues(), !model.Cuts(c.Pod.Size, c.Size), !needs && !hold.Fault():
		case needs && g.Slots > 0:
			trial.Reserved = 1
		case needs:
			trial.Wanted = 1
			fallthrough
		default:
			return hold
		}
		return model.Hold{}
	})
	v.Trial = trial
	return v
}
