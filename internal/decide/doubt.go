package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A doubt pages nobody, since there may be no fault. It costs no more pods than
// an open breaker, since there may be one: the workload waits as long, the
// cluster counts it as a failure, and a second one opens the breaker.

// doubt gives a replacement the benefit of the doubt, if the workload has that left.
func (r *round) doubt(d *v1alpha1.Disruption, p *pods.Pod) bool {
	if !r.stored.Breaker.RetryAt.IsZero() {
		return false
	}
	if r.stored.Doubt == nil {
		r.stored.Doubt = &v1alpha1.Doubt{At: metav1.NewTime(r.now), Pod: p.Name}
	}
	return !r.testsDoubt(d)
}

// testsDoubt reports whether a disruption began after the wait of a doubt.
func (r *round) testsDoubt(d *v1alpha1.Disruption) bool {
	return r.stored.Doubt != nil && d.At.After(r.stored.Doubt.At.Time)
}

// doubtEnds is when the breaker would let a probe through, had it opened.
func (r *round) doubtEnds() time.Time {
	return r.stored.Doubt.At.Add(r.cfg.ProbeBackoff().Wait(r.stored.Breaker.Trips+1, 0))
}

func (r *round) doubtWaitedOut() Hold {
	if r.stored.Doubt == nil || r.reached(r.doubtEnds()) {
		return Hold{}
	}
	return r.stop(holdf(v1alpha1.ReasonCanaryInProgress, "pod %s came up at another size while its VPA was changing; the next canary waits until %s",
		r.stored.Doubt.Pod, r.doubtEnds().UTC().Format(time.RFC3339)))
}

// confirmDoubt counts the trip that a doubt has stood in for.
func (r *round) confirmDoubt() {
	b := r.breaker()
	b.Trips, b.ClosedAt = b.Trips+1, r.now
	ledger.StoreBreaker(&r.stored.Breaker, b)
}
