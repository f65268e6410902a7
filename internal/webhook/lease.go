package webhook

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/cli"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/pkg/health"
	"github.com/vpa-breaker/vpa-breaker/pkg/lease"
)

// newRenewer ties the Lease to check, and liveness to the renewer's loop.
func (o *options) newRenewer(env *cli.Env, check func(time.Time) error) (*lease.Renewer, error) {
	config := apiclient.Unthrottled(env.REST)
	config.Timeout = o.leaseInterval * 4 / 5 // so that the API server drops a late write too
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	marks := lease.NewMarks(clock.RealClock{})
	watch.LeaseMarks(env.Caches, env.Sources, o.leaseHome(env), o.leaseName, marks.Observe)

	progress := health.NewProgress(max(time.Minute, 3*o.leaseInterval))
	env.Live.Set(func() error { return progress.Check(time.Now()) })

	return lease.NewRenewer(lease.RenewerConfig{
		Client: client.Leases(o.leaseHome(env)), Name: o.leaseName, Identity: env.Identity, Interval: o.leaseInterval, Marks: marks,
		Health: func() error {
			progress.Advance(time.Now())
			return check(time.Now())
		},
		Report: reportRenewals(env),
	}), nil
}

// reportRenewals counts every round, and logs only a change.
func reportRenewals(env *cli.Env) func(lease.Result, error) {
	rounds := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vpa_breaker_lease_renewals_total",
		Help: "Rounds of lease renewal, by result: renewed, unhealthy, peer_unhealthy, late or failed.",
	}, []string{"result"})
	env.Metrics.MustRegister(rounds)
	for _, result := range lease.Results {
		rounds.WithLabelValues(string(result))
	}
	var last lease.Result
	return func(result lease.Result, cause error) {
		rounds.WithLabelValues(string(result)).Inc()
		switch result {
		case last:
		case lease.Renewed:
			env.Log.Info("Renewing the lease")
		case lease.Unhealthy, lease.PeerUnhealthy:
			env.Log.Error(cause, "Withholding the lease", "result", result)
		default:
			env.Log.Error(cause, "Cannot renew the lease", "result", result)
		}
		last = result
	}
}
