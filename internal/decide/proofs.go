package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// secondTry is the wait before a failed preflight is confirmed. The webhook may
// see a new recommendation a moment after we do.
const secondTry = 2 * time.Second

// trialKey names the pods for which a failed preflight speaks. With no owner it
// speaks for the whole workload.
type trialKey struct {
	rollback bool
	owner    types.UID
	node     string
	size     string
}

// keys returns the workload's key, and that of the pods like this one.
func (r *round) keys(p *pods.Pod) (all, alike trialKey) {
	all = trialKey{rollback: r.aim == rollback}
	alike = trialKey{rollback: all.rollback, owner: p.Owner.UID, size: sizing.Describe(p.Size)}
	if p.Owner.Kind == "DaemonSet" {
		alike.node = p.Seat
	}
	return all, alike
}

func fromPreflight(reason v1alpha1.Reason) bool {
	return slices.Contains([]v1alpha1.Reason{
		v1alpha1.ReasonPreflightMismatch, v1alpha1.ReasonPreflightRefused, v1alpha1.ReasonQuotaExceeded, v1alpha1.ReasonNoNodeFits,
	}, reason)
}

// weighProofs marks the candidates whose dry runs all passed. A proof holds for
// this step alone.
func (r *round) weighProofs(result Result) {
	if r.memory.pending != Try || r.memory.aim != r.aim || r.World.Lease.Set() {
		return
	}
	underWay := r.Grant.Growth.Plus(r.memory.growthAtTry.Beyond(r.Grant.Growth))
	failed := map[trialKey]Hold{}
	var passed []*candidate
	for i := range result.Proofs {
		proof := &result.Proofs[i]
		at := slices.IndexFunc(r.candidates, func(c candidate) bool { return c.Pod.UID == proof.Pod.UID && c.Method == proof.Method })
		if at < 0 {
			continue
		}
		c := &r.candidates[at]
		if r.givesUpResize(c, proof) {
			r.refuseResize(c.Pod.UID, proof.Size, proof.Refusal.Message)
			c.Method, c.methodHold = r.chooseMethod(c.Pod, c.Size)
			continue
		}
		hold := r.weigh(c, proof)
		if !hold.Set() && c.proof == nil {
			hold = r.weighQuotas(proof, &underWay)
		}
		switch all, alike := r.keys(c.Pod); {
		case !hold.Set():
			c.proof, passed = c.Size, append(passed, c)
			if proof.Trial != nil {
				c.proof = proof.Trial.Given(c.Size)
			}
		case len(passed) > 0 && (hold.Reason == v1alpha1.ReasonQuotaSettling || hold.Reason == v1alpha1.ReasonQuotaExceeded):
			// The quota has room for a part of the batch.
		case hold.Reason == v1alpha1.ReasonNoNodeFits || hold.Reason == v1alpha1.ReasonNoImprovement:
			failed[alike] = hold
		default:
			failed[all] = hold
		}
	}
	for _, c := range passed {
		all, alike := r.keys(c.Pod)
		r.notePassed(all, failed)
		r.notePassed(alike, failed)
	}
	for key, hold := range failed {
		r.noteFailed(key, hold)
	}
}

// givesUpResize reports whether a refusal rules the resize out. One that may pass
// is tried again: once if an eviction can stand in, else for as long as it lasts.
func (r *round) givesUpResize(c *candidate, proof *Proof) bool {
	if c.Method != v1alpha1.MethodResize || !proof.Refusal.Set() {
		return false
	}
	all, _ := r.keys(c.Pod)
	if r.mode == vpav1.UpdateModeInPlaceOrRecreate && r.memory.failed[all].hold.Set() {
		return true
	}
	return proof.Refusal.Reason == v1alpha1.ReasonResizeInfeasible
}

func (r *round) notePassed(key trialKey, failed map[trialKey]Hold) {
	if w, known := r.memory.failed[key]; known && !failed[key].Set() {
		r.memory.failed[key] = wait{Breaker: w.Close(r.now)}
	}
}

func (r *round) noteFailed(key trialKey, hold Hold) {
	w := r.memory.failed[key]
	if all := (trialKey{rollback: key.rollback}); key != all && r.memory.failed[all].hold.Set() {
		// The fault has narrowed to some pods. It was reported already.
		w.hold = r.memory.failed[all].hold
		delete(r.memory.failed, all)
	}
	w.confirmed = w.hold.Set() && w.hold.Reason != v1alpha1.ReasonQuotaSettling && hold.Reason != v1alpha1.ReasonQuotaSettling
	if w.confirmed {
		r.backOff(&w, r.cfg.preflightBackoff(), hold)
	} else {
		w.hold, w.RetryAt = hold, r.now.Add(min(secondTry, r.cfg.PreflightMax))
	}
	put(&r.memory.failed, key, w)
	if w.confirmed && hold.Reason == v1alpha1.ReasonPreflightMismatch {
		// Admission has changed since the canary passed.
		r.stored.Proven = nil
	}
}

// weigh says what is wrong with the pod that would come up.
func (r *round) weigh(c *candidate, proof *Proof) Hold {
	switch {
	case proof.Skipped && r.aim == rollback:
		return holdf(v1alpha1.ReasonPreflightRefused, "a rollback needs a dry run, and the updater may not create pods")
	case proof.Unproven && r.aim == rollback && !proof.Refusal.Set():
		return holdf(v1alpha1.ReasonQuotaExceeded, "a rollback needs a dry run, and a full ResourceQuota hides its result")
	case proof.Skipped:
		return Hold{}
	case proof.Refusal.Set():
		return proof.Refusal
	}
	trial := proof.Trial
	given := trial.Given(c.Size)
	if !sizing.Same(c.Size, given) {
		missed := holdf(v1alpha1.ReasonPreflightMismatch, "a dry run gave %s in place of %s", sizing.Describe(trial.Size), sizing.Describe(c.Size))
		switch {
		case !trial.Sized && c.Method == v1alpha1.MethodEvict:
			missed.Message += ": the webhook was not called, or did not answer"
			return missed
		case r.aim == rollback:
			missed.Message += ": the webhook does not apply the pinned size"
			return missed
		case !r.settled(trial):
			missed.Message += ": the webhook disagrees, or a later one overrules it"
			return missed
		}
		was, would := r.Judge.Verdict(c.Pod.Shape).Priority, r.Judge.Verdict(trial.Shape).Priority
		if !was.OutsideRecommendedRange && would.ResourceDiff >= was.ResourceDiff {
			given = c.Pod.Size
		}
	}
	switch {
	case sizing.Same(c.Pod.Size, given):
		return holdf(v1alpha1.ReasonNoImprovement, "a replacement would get %s, which is no better", sizing.Describe(trial.Size))
	case proof.Misfit != "":
		return Hold{Reason: v1alpha1.ReasonNoNodeFits, Message: proof.Misfit}
	default:
		return Hold{}
	}
}

// weighQuotas judges used − old + new, less the growth under way. If the pod
// passes, its own growth is added to that.
func (r *round) weighQuotas(proof *Proof, underWay *ledger.Footprint) Hold {
	inFlux := *underWay != ledger.Footprint{} || len(r.stored.Disruptions) > 0
	var own ledger.Footprint
	for _, q := range proof.Quotas {
		own[q.Dimension] = max(q.Growth, 0)
		switch short := q.Growth + underWay[q.Dimension] - q.Left; {
		case short <= 0:
		case inFlux:
			return holdf(v1alpha1.ReasonQuotaSettling, "ResourceQuota %s has room for %s only once other replacements have settled", q.Quota, q.Resource)
		default:
			return holdf(v1alpha1.ReasonQuotaExceeded, "ResourceQuota %s lacks %s of %s for a pod with %s",
				q.Quota, amount(short, q.Dimension), q.Resource, sizing.Describe(proof.Size))
		}
	}
	own[ledger.Other] = 0
	*underWay = underWay.Plus(own)
	return Hold{}
}

func amount(n int64, dimension ledger.Dimension) string {
	if dimension == ledger.RequestsCPU || dimension == ledger.LimitsCPU {
		return v1alpha1.Millicores(n).String()
	}
	return resource.NewQuantity(n, resource.BinarySI).String()
}

// preflightNotFailing holds the pods whose dry run has failed, and tries one of
// them again when its wait is over. That takes no slot, so a fault costs the
// other workloads nothing.
func (r *round) preflightNotFailing() Hold {
	confirmed := false
	hold := r.keep(func(c *candidate) Hold {
		if !r.needsProof(c) {
			return Hold{}
		}
		var w wait
		if len(r.memory.failed) > 0 {
			all, alike := r.keys(c.Pod)
			if w = r.memory.failed[all]; !w.hold.Set() {
				w = r.memory.failed[alike]
			}
		}
		switch newest := r.memory.newest; {
		case w.hold.Set() && r.retry == nil && r.reached(w.RetryAt):
			r.retry = new(*c)
		case !w.hold.Set() && !newest.IsZero() && c.Pod.Created.After(newest):
			r.stranger = new(*c)
		}
		confirmed = confirmed || w.confirmed || w.hold.Reason == v1alpha1.ReasonQuotaSettling
		return w.hold
	})
	if !confirmed {
		return Hold{}
	}
	return hold
}
