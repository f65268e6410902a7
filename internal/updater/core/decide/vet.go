package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/gate"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// vet asks whether a new pod would be refused at the recommended size, when no
// update is about to find out. A deploy or a drain would meet the same refusal.
func vet(f *model.Facts, v gate.Verdict, d *Decision, clock *model.Clock) {
	if !f.SeesAllPods() {
		return
	}
	m, past := &f.Memory, &f.Memory.Past
	if missing := f.Missing(); missing != past.Missing {
		past.Missing, past.MissingSince = missing, f.Now
	}
	pinned := f.Stored.Pin.Is(v1alpha1.PinRefused)
	change, ok := vetted(f, d.Due)
	if !ok || !mayPin(f) || !f.WantsDryRun() {
		m.Vet, m.Unvetted = model.Wait{}, false
		if pinned {
			setPin(f, "", nil)
			past.Vetted = nil
			clock.WakeAt(f.Now)
			d.Hold = v.Hold
		}
		return
	}
	// Pods are missing for a moment at each scale-up.
	lacking := past.Missing > 0 && !past.MissingSince.IsZero() && clock.Reached(past.MissingSince.Add(model.SecondTry))
	failure := preflightFails(f).Hold
	if d.Action.Verb != model.Nothing || !needsVet(f, &change, lacking, awaitsItsTurn(v, d, failure), clock) || !mayRetry(f, clock) {
		return
	}
	if lacking {
		past.MissingSince = time.Time{}
	}
	if !pinned {
		m.Vet.Hold, m.Vet.Confirmed = failure, false
	}
	past.Vetted, m.LastRetry, m.GrowthAtTry, f.Purpose = change.Size, f.Now, f.Grant.Growth, model.Vet
	d.Action = model.Action{Verb: model.Try, Changes: []model.Change{change}}
}

// awaitsItsTurn reports whether an update will make a dry run of its own soon.
func awaitsItsTurn(v gate.Verdict, d *Decision, failure model.Hold) bool {
	queued := !v.Hold.Set() || v.Hold.Cluster || v.Hold.Reason == v1alpha1.ReasonSlowStart || v.Hold.Reason == v1alpha1.ReasonPreflightMismatch
	return len(v.Passed) > 0 || len(d.Due) > 0 && !failure.Set() && queued
}

// needsVet reports whether a dry run would tell something new.
func needsVet(f *model.Facts, change *model.Change, lacking, queued bool, clock *model.Clock) bool {
	m, past := &f.Memory, &f.Memory.Past
	pinned, failure := f.Stored.Pin.Is(v1alpha1.PinRefused), preflightFails(f).Hold
	moved := past.Vetted == nil || !sizing.Near(past.Vetted, change.Size, sizing.Significant)
	switch {
	case !f.MayCall(), f.World.Lease.Set(), f.Stored.Disruptions != nil:
		return false
	case pinned && !moved:
		// While pods are missing, a quota has room that is theirs.
		misleads := m.Vet.Confirmed && past.Missing > 0 && !clock.Reached(m.LastRetry.Add(f.Config.PreflightMax))
		return !misleads && clock.Reached(m.Vet.RetryAt)
	case pinned, lacking:
		return true
	case queued, !moved && !clock.Reached(m.Vet.RetryAt):
		return false
	case m.Unvetted, failure.Set() && failure.Reason != m.Vet.Hold.Reason:
		return true
	default:
		return moved && !sizing.Near(change.Instead, change.Size, sizing.Significant)
	}
}

// preflightFails returns the refusal that an update's own dry run has met, if any.
func preflightFails(f *model.Facts) (found model.Wait) {
	for key, w := range f.Memory.Failed {
		refused := w.Hold.Fault() && w.Hold.Reason != v1alpha1.ReasonPreflightMismatch
		if refused && !key.Rollback && (w.Hold.Reason > found.Hold.Reason || w.Hold.Reason == found.Hold.Reason && w.Confirmed) {
			found = w
		}
	}
	return found
}

// vetted returns the pod to try, and the size that new pods would get if it were
// refused. It returns false if that is the recommended size anyway.
func vetted(f *model.Facts, due []*pods.Pod) (model.Change, bool) {
	p := vettedPod(f, due)
	if p == nil {
		return model.Change{}, false
	}
	old := *p
	switch pin, on := f.Stored.Pin, f.Probation(); {
	case pin.Is(v1alpha1.PinRefused):
		old.Size = pin.Size
	case slices.Contains(due, p) && p.Scheduled:
	case on != nil && f.Memory.Past.Missing > 0 && sizing.Grows(f.WayBack(on), f.GoodSize(), sizing.Significant):
		// The first pods of a deploy may have got the size, and used the quota up.
		old.Size = f.WayBack(on)
	default:
		old.Size = f.GoodSize()
	}
	old.Spec = old.Size
	v := f.Judge.Verdict(old.Shape)
	return model.Change{Pod: &old, Method: v1alpha1.MethodEvict, Size: v.Expected, Instead: old.Size}, v.Changes
}

// vettedPod returns a pod that is missing, which has no UID, else one that is due, else any.
func vettedPod(f *model.Facts, due []*pods.Pod) (found *pods.Pod) {
	for uid, g := range f.Groups {
		if f.Memory.Past.Missing > 0 && f.Lacks(uid) > 0 && (found == nil || g.Owner.Name < found.Owner.Name) {
			found = &pods.Pod{Namespace: f.VPA.Namespace, Name: g.Owner.Name + "-0", Owner: g.Owner}
		}
	}
	switch {
	case found != nil:
		return found
	case len(due) > 0 && !due[0].Ready && due[0].Troubles != nil:
		return due[0]
	case len(due) > 0:
		// A DaemonSet's nodes differ.
		return due[f.Memory.Vet.Trips%len(due)]
	}
	for _, p := range f.Pods {
		if p.Live() && f.Groups[p.Owner.UID].Desired > 0 && (found == nil || p.Created.After(found.Created)) {
			found = p
		}
	}
	return found
}

// weighVet pins the old size if the recommended one is refused, and takes that pin away once it is not.
func weighVet(f *model.Facts, proofs []model.Proof) {
	m := &f.Memory
	if m.Pending != model.Try || m.PendingFor != model.Vet || !mayPin(f) {
		return
	}
	pinned := f.Stored.Pin.Is(v1alpha1.PinRefused)
	hold, known := model.Hold{}, len(proofs) > 0 && !f.World.Lease.Set()
	if known {
		hold, known = refusal(f, &proofs[0])
	}
	m.Unvetted = !known && !pinned && (len(proofs) == 0 || m.Past.Missing > 0)
	switch {
	case !known && pinned, m.Unvetted:
		m.Vet = f.BackOff(m.Vet, f.Config.PreflightBackoff(), m.Vet.Hold)
	case !hold.Set() && pinned:
		// The next pod of a DaemonSet may be refused again, so the backoff goes on.
		m.Vet, m.Failed = f.BackOff(model.Wait{Breaker: m.Vet.Breaker}, f.Config.PreflightBackoff(), hold), nil
		setPin(f, "", nil)
	case !hold.Set():
	default:
		size := proofs[0].Instead
		hold.Message += "; new pods get " + sizing.Describe(size)
		if m.Vet.Confirmed = pinned || preflightFails(f).Confirmed; m.Vet.Confirmed {
			m.Vet = f.BackOff(m.Vet, f.Config.PreflightBackoff(), hold)
		} else {
			m.Vet.Hold, m.Vet.RetryAt = hold, f.Now.Add(min(model.SecondTry, f.Config.PreflightMax))
		}
		m.Failed = nil
		if !pinned {
			setPin(f, v1alpha1.PinRefused, size)
		}
	}
}

// refusal says why the cluster would not have a pod at the recommended size, and
// would at the old one. known is false if the dry run does not tell.
func refusal(f *model.Facts, proof *model.Proof) (_ model.Hold, known bool) {
	switch {
	case proof.Skipped:
		return model.Hold{}, true
	case proof.Refusal.Set() && proof.InsteadPasses:
		return proof.Refusal, true
	case proof.Refusal.Set():
		return model.Hold{}, proof.Refusal.Reason != v1alpha1.ReasonPreflightMismatch
	case !proof.Trial.Sized && !sizing.Same(proof.Size, proof.Trial.Size):
		return model.Hold{}, false
	case proof.Misfit != "" && proof.InsteadPasses, proof.Crowded != "" && !(&model.Candidate{Change: proof.Change}).Rescues():
		return model.Hold{Reason: v1alpha1.ReasonNoNodeFits, Message: cmp.Or(proof.WhyNoFit(f.VPA), proof.Crowded)}, true
	}
	missing := int64(f.Memory.Past.Missing)
	for _, q := range proof.Quotas {
		needed := q.Growth
		if q.Left >= q.Charge-q.Growth {
			// One pod at least would come back at the old size.
			needed = max(needed, missing*q.Charge)
		}
		if q.Growth > 0 && needed > q.Left {
			inFlux := (f.Grant.Growth != ledger.Footprint{} || f.Surging) && missing == 0
			if inFlux {
				return model.Hold{}, false
			}
			return quotaExceeded(f, &q, needed-q.Left, proof.Size), true
		}
	}
	return model.Hold{}, true
}
