package method

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// adopt takes a pod that has come up at another size for the canary. It is followed
// as an eviction's replacement is, and there is no old pod.
type adopt struct{ evict }

// Feasible is never so: the pod has to come by itself.
func (adopt) Feasible(model.Facts, *pods.Pod, v1alpha1.Size) (bool, model.Hold) {
	return false, model.Hold{}
}

func (adopt) Claim(model.Facts, v1alpha1.Disruption, *model.Clock) ledger.Claim {
	return ledger.Claim{}
}

func (adopt) Follow(f model.Facts, d *model.Progress) {
	p := f.Pod(d.Replacement)
	if p == nil || p.Deleted() && p.Phase != corev1.PodSucceeded || p.Live() && !p.Has(model.Latest(d.Disruption)) {
		d.Outcome = model.Abandoned
		return
	}
	if d.Subject = p; d.Attempt == 0 {
		// It may have had another size before.
		d.Since = d.At.Time
	}
}
