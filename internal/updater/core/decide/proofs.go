package decide

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/method"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// weighProofs marks the candidates whose dry runs all passed, and remembers those
// that failed. A proof holds for this step alone.
func weighProofs(f *model.Facts, candidates []model.Candidate, proofs []model.Proof) {
	if f.Memory.Pending != model.Try || f.Memory.PendingFor != f.Purpose || f.World.Lease.Set() {
		return
	}
	underWay := f.Grant.Growth.Plus(f.Memory.GrowthAtTry.Beyond(f.Grant.Growth))
	failed := map[model.TrialKey]failedTrial{}
	var passed []*pods.Pod
	for i := range proofs {
		proof := &proofs[i]
		at := slices.IndexFunc(candidates, func(c model.Candidate) bool { return c.Pod.UID == proof.Pod.UID && c.Method == proof.Method })
		// A replacement gets what the webhook has then. Anything else gets what we send, so
		// the proof of a size that has moved since says nothing of it.
		if at < 0 || !candidates[at].Replaces && !sizing.Same(proof.Size, candidates[at].Size) ||
			proof.Presized && (!candidates[at].Untried || !sizing.Near(proof.Size, candidates[at].Size, sizing.Significant)) {
			continue
		}
		c := &candidates[at]
		if givesUpResize(*f, *c, *proof) {
			model.Put(&f.Memory.NoResize, c.Pod.UID, f.RefusedResize(proof.Size, proof.Refusal.Message))
			*c = method.Choose(*f, *c)
			continue
		}
		if proof.Presized {
			c.Size = proof.Size
		}
		c.Squeezed = c.Squeezed || squeezed(*proof, underWay)
		hold := weigh(*f, *c, *proof)
		if !hold.Set() && c.Proof == nil && c.Adds && c.Untried {
			hold = weighQuotas(*f, *c, *proof, new(underWay))
		}
		switch {
		case hold.Set(), c.Proof != nil:
		case c.Adds:
			hold = weighSurge(f, *proof, len(passed), &underWay)
		default:
			hold = weighQuotas(*f, *c, *proof, &underWay)
		}
		switch {
		case hold.Reason == v1alpha1.ReasonNoRoomToSurge && len(passed) > 0:
		case hold.Reason == v1alpha1.ReasonNoRoomToSurge && givesUpSurge(f, *proof, hold):
			for i := range candidates {
				candidates[i] = method.Choose(*f, candidates[i])
			}
			return
		case len(passed) > 0 && proof.Misfit != "" && stakes(*f, *c):
			// One pod of a batch is enough to ask for a larger node.
		case !hold.Set():
			c.Proof, passed = c.Size, append(passed, c.Pod)
			if proof.Trial != nil {
				c.Proof = proof.Trial.Given(c.Size)
			}
		case len(passed) > 0 && (hold.Reason == v1alpha1.ReasonQuotaSettling || hold.Reason == v1alpha1.ReasonQuotaExceeded):
			// The quota has room for a part of the batch.
		default:
			failed[keyOf(*f, c.Pod, hold.Reason)] = failedTrial{hold, proof.Size}
		}
	}
	noteTrials(f, passed, failed)
}

// givesUpResize reports whether a refusal rules the resize out. One that may pass
// is tried again: once if an eviction can stand in, else for as long as it lasts.
func givesUpResize(f model.Facts, c model.Candidate, proof model.Proof) bool {
	all, _ := f.TrialKeys(c.Pod)
	again := f.Mode != vpav1.UpdateModeInPlace && f.Memory.Failed[all].Hold.Set()
	return !c.Replaces && proof.Refusal.Set() && (again || proof.Refusal.Reason == v1alpha1.ReasonResizeInfeasible)
}

// weigh says what is wrong with the pod that would come up.
func weigh(f model.Facts, c model.Candidate, proof model.Proof) model.Hold {
	switch {
	case proof.Skipped && f.Purpose == model.Rollback:
		return model.Holdf(v1alpha1.ReasonPreflightRefused, "a rollback needs a dry run, and the updater may not create pods")
	case proof.Unproven && f.Purpose == model.Rollback && !proof.Refusal.Set():
		return model.Holdf(v1alpha1.ReasonQuotaExceeded, "a rollback needs a dry run, and a full ResourceQuota hides its result")
	case (proof.Skipped || proof.Unpreviewed) && !proof.Refusal.Set(), proof.CannotSurge != "":
		return model.Hold{}
	case proof.Refusal.Set():
		return proof.Refusal
	}
	trial := proof.Trial
	given := trial.Given(c.Size)
	// With a quota's refusal, the trial pod is our own guess.
	unanswered := c.Replaces && !trial.Sized && proof.NoQuotaForBoth == ""
	if proof.Presized && unanswered {
		return model.Holdf(v1alpha1.ReasonPreflightMismatch, "a dry run would not get %s: the webhook was not called, or did not answer", sizing.Describe(c.Size))
	}
	if !sizing.Same(c.Size, given) {
		missed := model.Holdf(v1alpha1.ReasonPreflightMismatch, "a dry run gave %s in place of %s", sizing.Describe(trial.Size), sizing.Describe(c.Size))
		switch {
		case !trial.Sized && c.Replaces:
			missed.Message += ": the webhook was not called, or did not answer"
			return missed
		case f.Purpose.Rescues() && trial.Attempt == 0 && !sizing.GainsMemory(given, c.Size, sizing.Rounding):
			// A later webhook may give it more.
			return Misfit(f, c, proof)
		case f.Purpose == model.Rollback, f.Purpose.Rescues(), c.Untried && trial.GivenApproved, c.Replaces && !c.Untried && trial.Attempt != 0,
			!trial.GivenApproved && f.Steers(c) && sizing.Same(given, f.Recommended(c.Pod.Shape).Expected):
			missed.Message += ": the webhook does not apply the approved size"
			return missed
		case !f.Settled(trial):
			missed.Message += ": the webhook disagrees, or a later one overrules it"
			return missed
		}
		was, would := f.Judge.Verdict(c.Pod.Shape).Priority, f.Judge.Verdict(trial.Shape).Priority
		if !was.OutsideRecommendedRange && would.ResourceDiff >= was.ResourceDiff || sizing.Strays(c.Pod.Size, c.Size, given) && sizing.Shrinks(c.Pod.Size, given, sizing.Significant) {
			given = c.Pod.Size
		}
	}
	switch {
	case sizing.Same(c.Pod.Size, given) && !f.Unmended(c.Pod) && (f.Purpose != model.Rollback || !c.Adds):
		return model.Holdf(v1alpha1.ReasonNoImprovement, "a replacement would get %s, which is no better", sizing.Describe(trial.Size))
	case proof.Crowded != "" && f.Purpose != model.Rollback && !c.Rescues() && !c.Free():
		return model.Hold{Reason: v1alpha1.ReasonNoNodeFits, Message: proof.Crowded}
	default:
		return Misfit(f, c, proof)
	}
}

// squeezed reports whether a quota may have no room for the replacement beside the old pod and another workload's.
func squeezed(proof model.Proof, underWay ledger.Footprint) bool {
	return proof.NoQuotaForBoth != "" || slices.ContainsFunc(proof.Quotas, func(q model.Headroom) bool { return 2*q.Charge+underWay[q.Dimension] > q.Left })
}

// weighQuotas judges used − old + new, less the growth under way. A change starts only if there is room
// for every pod: once it is approved, all get it. If the pod passes, its own growth is added to what is under way.
func weighQuotas(f model.Facts, c model.Candidate, proof model.Proof, underWay *ledger.Footprint) model.Hold {
	inFlux := *underWay != ledger.Footprint{} || f.Surging || len(f.Stored.Disruptions) > 0
	if c.Untried && c.Squeezed && c.Replaces && c.Pod.Identity == "" && f.Purpose != model.Await && f.Missing() > 0 {
		return model.Holdf(v1alpha1.ReasonQuotaSettling, "%d pods wait for room in a ResourceQuota, and all might get the canary's size", f.Missing())
	}
	var own ledger.Footprint
	for _, q := range proof.Quotas {
		needed, whom := q.Growth, "a pod"
		if own[q.Dimension] = max(q.Growth, 0); c.Untried && q.Growth > 0 && q.Dimension != ledger.Other {
			lacking := slices.DeleteFunc(slices.Clone(f.Pods), func(p *pods.Pod) bool { return !p.Live() || p.Has(c.Size) })
			needed, whom = int64(len(lacking))*q.Growth+int64(f.Missing())*q.Charge, fmt.Sprintf("all %d pods", f.Desired())
		}
		switch short := needed + underWay[q.Dimension] - q.Left; {
		case short <= 0:
		case inFlux:
			return model.Holdf(v1alpha1.ReasonQuotaSettling, "ResourceQuota %s has room for %s only once other replacements have settled", q.Quota, q.Resource)
		default:
			return model.Holdf(v1alpha1.ReasonQuotaExceeded, "ResourceQuota %s lacks %s of %s for %s to have %s",
				q.Quota, amount(short, q.Dimension), q.Resource, whom, sizing.Describe(c.Size))
		}
	}
	own[ledger.Other] = 0
	*underWay = underWay.Plus(own)
	return model.Hold{}
}

func amount(n int64, dimension ledger.Dimension) string {
	if dimension.CPU() {
		return v1alpha1.Millicores(n).String()
	}
	return resource.NewQuantity(n, resource.BinarySI).String()
}
