package e2e

import (
	"net/http"
	"testing"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestATenantWithTwoNamespacesHoldsOnlyThose(t *testing.T) {
	s := beginAlone(t)
	tenant := []string{s.AddNamespace("a"), s.AddNamespace("b")}
	web := s.Deployment("web", scenario.Replicas(2))
	web.Recommend(small)
	noReplicas := s.Widget("unset", scenario.In(tenant[0]), scenario.Replicas(1))
	noReplicas.Patch(`{"spec":{"replicas":null}}`)
	noScale := s.Widget("unread", scenario.In(tenant[1]), scenario.Replicas(1))
	failing := fleet(s, 6, tenant, scenario.Replicas(2))
	s.Start(noProbe...)
	incident.FailScale(s, noScale.Namespace)
	for _, namespace := range tenant {
		s.Route.Inject(fault.In(namespace, fault.RealAdmission), fault.Fail(http.StatusInternalServerError))
	}
	untroubled := func(check func() error) func() error {
		return func() error {
			// The tenant keeps creating pods for its broken targets, and nobody else creates any.
			_, _ = noReplicas.TryPod()
			_, _ = noScale.TryPod()
			s.Must(web.Closed())
			return check()
		}
	}

	recommendAll(append(failing, noReplicas, noScale), large)

	s.Eventually(untroubled(anyNamed(failing, v1alpha1.ReasonNamespaceBreakerOpen)))
	s.Throughout(scenario.Glance, untroubled(withinSlowStart(s, failing)))
	event := noReplicas.Waits(v1alpha1.ReasonTargetInvalid)
	s.Must(mentions(event, "the spec replicas field"))
	s.Eventually(anyNamed([]*scenario.Workload{noScale}, v1alpha1.ReasonTargetUnreadable))
	web.Recommend(large)
	s.Eventually(untroubled(web.AllAt(large)))
	s.Must(expect(s.Webhook.Metric("vpa_breaker_lease_renewals_total", "result=unhealthy") == 0, "the lease was withheld"))
	s.Must(expect(s.Webhook.Metric("vpa_breaker_admission_success_ratio") == 1, "the broken targets count as failures of the webhook"))
}
