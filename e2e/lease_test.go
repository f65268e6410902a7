package e2e

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// failingWidget returns a workload whose admissions run past their deadline.
func failingWidget(s *scenario.Scenario) *scenario.Workload {
	w := s.Widget("failing")
	s.Register(scenario.Timeout(2))
	s.Webhook.API.Inject(fault.Scale, fault.Hang())
	w.Recommend(small)
	s.AwaitRenewals()
	return w
}

func TestLeaseStopsWhenAdmissionsFailAndUpstreamsUpdaterWithIt(t *testing.T) {
	s := begin(t)
	s.StartWebhook(tools.Admission)
	s.StartUpdater(tools.UpstreamUpdater)
	// Upstream's updater remembers one slow read of a /scale as an error for ten
	// minutes, so the workload that it must update in the end is a Deployment.
	web := s.Deployment("web")
	failing := failingWidget(s)

	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() { _, _ = failing.TryPod() })
	}
	callers.Wait()
	unhealthy := time.Now()

	s.Eventually(func() error { return expect(s.LeaseAge() > scenario.LeaseTimeout, "the lease is fresh") })
	late := s.LastRenewal().Sub(unhealthy)
	s.Must(expect(late <= scenario.LeaseInterval, "the lease was renewed %v after the failures", late))

	// No admission arrives now, and the failures have left the window.
	web.Recommend(large)
	s.Throughout(2*scenario.Glance, web.EvictedAtMost(0))

	s.Webhook.API.Clear()
	s.Eventually(func() error { return cmp.Or(web.Admits(large)(), web.AllAt(large)()) })
}

func TestLeaseIsRenewedWhenOneAdmissionOfTwoFails(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.StartWebhook(tools.Admission)
	web.Recommend(large)
	failing := failingWidget(s)

	s.Must(web.Admits(large)())
	s.Must(failing.Admits(small)())

	s.Eventually(func() error {
		return expect(s.Webhook.Metric("vpa_breaker_admission_requests_total", "outcome=failed") == 1, "want one failed admission")
	})
	s.Throughout(scenario.LeaseTimeout, leaseIsRenewed(s))
}

func TestLeaseIsRenewedWhileNoAdmissionArrives(t *testing.T) {
	s := begin(t)
	s.StartWebhook(tools.Admission, "--health-window=2s")
	s.AwaitRenewals()

	s.Throughout(scenario.LeaseTimeout+scenario.Glance, leaseIsRenewed(s))
}

func leaseIsRenewed(s *scenario.Scenario) func() error {
	return func() error {
		return expect(s.LeaseAge() < scenario.LeaseTimeout*3/4, "the lease is %v old", s.LeaseAge())
	}
}

func TestLeaseThatIsStaleHoldsBackEvictionsAndResizes(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	inPlace := s.Deployment("inplace", scenario.Mode(vpav1.UpdateModeInPlaceOrRecreate))
	s.Start()
	s.Webhook.API.Inject(func(r fault.Request) bool { return strings.Contains(r.Path, "/leases") }, fault.Fail(http.StatusInternalServerError))
	s.Eventually(reportsOpen(s, v1alpha1.ReasonLeaseStale))

	web.Recommend(large)
	inPlace.Recommend(large)

	web.Held(0, v1alpha1.ReasonLeaseStale)
	inPlace.Undisturbed()
	s.Webhook.API.Clear()
	web.Updated(large)
	inPlace.Reaches(large, 0)
}
