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
// cluster counts it as a failure, and a second one in plain sight opens the breaker.

// doubt gives a replacement the benefit of the doubt, if the workload has that left.
func (r *round) doubt(d *v1alpha1.Disruption, p *pods.Pod) bool {
	next := &v1alpha1.Doubt{At: metav1.NewTime(r.now), Pod: p.Name}
	switch {
	case !r.stored.Breaker.RetryAt.IsZero():
		return false
	case r.stored.Doubt == nil:
		r.stored.Doubt = next
	case !r.testsDoubt(d):
		// It belongs to the same incident.
	case r.unwatched(d):
		// The test has told nothing. Its pod is paid for with a longer wait.
		next.Repeats = r.stored.Doubt.Repeats + 1
		r.stored.Doubt = next
	default:
		return false
	}
	return true
}

// unwatched reports whether the updater has been down or blind since a disruption.
func (r *round) unwatched(d *v1alpha1.Disruption) bool {
	return r.World.Sight.Set() || !r.World.SightedAt.Before(d.At.Time)
}

// testsDoubt reports whether a disruption began after the wait of a doubt.
func (r *round) testsDoubt(d *v1alpha1.Disruption) bool {
	return r.stored.Doubt != nil && d.At.After(r.stored.Doubt.At.Time)
}

// doubtTrips is how often the breaker would have opened by now.
func (r *round) doubtTrips() int { return r.stored.Breaker.Trips + 1 + r.stored.Doubt.Repeats }

// doubtEnds is when the breaker would let a probe through, had it opened.
func (r *round) doubtEnds() time.Time {
	return r.stored.Doubt.At.Add(r.cfg.ProbeBackoff().Wait(r.doubtTrips(), 0))
}

func (r *round) doubtWaitedOut() Hold {
	if r.stored.Doubt == nil || r.reached(r.doubtEnds()) {
		return Hold{}
	}
	return r.stop(holdf(v1alpha1.ReasonCanaryInProgress, "pod %s came up at another size while its VPA was changing; the next canary waits until %s",
		r.stored.Doubt.Pod, r.doubtEnds().UTC().Format(time.RFC3339)))
}

// confirmDoubt counts the trips that a doubt has stood in for.
func (r *round) confirmDoubt() {
	b := r.breaker()
	b.Trips, b.ClosedAt = r.doubtTrips(), r.now
	ledger.StoreBreaker(&r.stored.Breaker, b)
}
