package decide

import (
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// keyOf returns the key of the pods for which one pod's failure speaks.
func keyOf(f model.Facts, p *pods.Pod, reason v1alpha1.Reason) model.TrialKey {
	all, alike := f.TrialKeys(p)
	if reason == v1alpha1.ReasonNoNodeFits || reason == v1alpha1.ReasonNoImprovement || reason == v1alpha1.ReasonToleranceReached {
		return alike
	}
	return all
}

// failedTrial is why a dry run of a size has failed.
type failedTrial struct {
	model.Hold
	size v1alpha1.Size
}

// noteTrials remembers a batch of dry runs. A failure outweighs a pass beside it.
func noteTrials(f *model.Facts, passed []*pods.Pod, failed map[model.TrialKey]failedTrial) {
	for _, p := range passed {
		all, alike := f.TrialKeys(p)
		for _, key := range []model.TrialKey{all, alike} {
			if w, known := f.Memory.Failed[key]; known && !failed[key].Set() {
				f.Memory.Failed[key] = model.Wait{Breaker: w.Close(f.Now)}
			}
		}
	}
	for key, trial := range failed {
		noteFailed(f, key, trial.Hold, trial.size)
	}
}

func noteFailed(f *model.Facts, key model.TrialKey, hold model.Hold, size v1alpha1.Size) {
	w := f.Memory.Failed[key]
	if all := (model.TrialKey{Purpose: key.Purpose}); key != all && f.Memory.Failed[all].Hold.Set() {
		// The fault has narrowed to some pods. It was reported already.
		w.Hold = f.Memory.Failed[all].Hold
		delete(f.Memory.Failed, all)
	}
	// A recommendation that has moved may have reached the webhook before us, at each try.
	outrun := hold.Reason == v1alpha1.ReasonPreflightMismatch && !w.Confirmed && !sizing.Same(w.Tried, size)
	w.Tried = size
	w.Confirmed = w.Hold.Set() && !outrun && w.Hold.Reason != v1alpha1.ReasonQuotaSettling && hold.Reason != v1alpha1.ReasonQuotaSettling
	if noRoom := v1alpha1.ReasonNoRoomToSurge; w.Hold.Reason == noRoom && hold.Reason != noRoom {
		w.Confirmed = false
	}
	if w.Confirmed {
		w = f.BackOff(w, f.Config.PreflightBackoff(), hold)
	} else {
		w.Hold, w.RetryAt = hold, f.Now.Add(min(model.SecondTry, f.Config.PreflightMax))
	}
	model.Put(&f.Memory.Failed, key, w)
	if o := f.Stored.Offer; o != nil && hold.Reason == v1alpha1.ReasonPreflightMismatch {
		// The webhook may have given the offer to a pod that never came to be.
		renew(f, *o)
	}
	if w.Confirmed && hold.Reason == v1alpha1.ReasonPreflightMismatch {
		// Admission has changed since the canary passed.
		f.Take(model.Event{Kind: model.ProofLapsed})
	}
}
