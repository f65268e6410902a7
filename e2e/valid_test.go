package e2e

import (
	"testing"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// comesBackAt deletes every pod, and requires that the webhook's pods replace them.
func comesBackAt(s *scenario.Scenario, w *scenario.Workload, want scenario.Size) {
	s.T.Helper()
	w.DeletePods()
	s.Eventually(func() error {
		for _, pod := range w.Pods() {
			if pod.Annotations["vpaObservedContainers"] == "" {
				return expect(false, "pod %s has not passed the webhook", pod.Name)
			}
		}
		return w.AllAt(want)()
	})
	s.Must(expect(s.Webhook.Metric("vpa_breaker_admission_requests_total", "outcome=failed") == 0, "some admissions failed"))
}

func TestRequestsAndLimitsOfZeroStayValid(t *testing.T) {
	t.Parallel()
	for _, mode := range []vpav1.UpdateMode{vpav1.UpdateModeRecreate, vpav1.UpdateModeInitial} {
		t.Run(string(mode), func(t *testing.T) {
			s := begin(t)
			zero := size("0", "0")
			web := s.Deployment("web", scenario.Mode(mode), scenario.Replicas(2), scenario.Requests(zero), scenario.Limits(zero))
			s.Start()

			web.Recommend(large)

			event := web.Waits(v1alpha1.ReasonNoImprovement)
			s.Must(mentions(event, "a limit of 0"))
			comesBackAt(s, web, zero)
			web.Undisturbed()
			s.NeverTripped()
		})
	}
}

func TestRequestStaysWithinTheLimitRangesRatio(t *testing.T) {
	s := begin(t)
	s.Apply(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: $NS, name: ratio}, spec: {limits: [{type: Container, maxLimitRequestRatio: {cpu: 4, memory: 4}}]}}`)
	web := s.Deployment("web", scenario.Replicas(2), scenario.Requests(large), scenario.Limits(size("1", "1Gi")),
		scenario.Policy(vpav1.ContainerResourcePolicy{ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)}))
	s.Start()

	web.Recommend(small)

	quarter := size("250m", "256Mi")
	web.Updated(quarter)
	comesBackAt(s, web, quarter)
	s.Throughout(scenario.Glance, web.EvictedAtMost(web.Replicas))
	s.NeverTripped()
}
