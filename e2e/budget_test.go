package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// setBudget sets a PodDisruptionBudget on all the namespace's pods, and waits for its status.
func setBudget(s *scenario.Scenario, name, spec string) (remove func()) {
	s.T.Helper()
	remove = s.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: $NS},
		spec: {selector: {matchExpressions: [{key: app, operator: Exists}]}, %s}}`, name, spec))
	s.Eventually(func() error {
		budget, err := s.Cluster.Client.PolicyV1().PodDisruptionBudgets(s.Namespace).Get(s.T.Context(), name, metav1.GetOptions{})
		s.Must(err)
		return expect(budget.Status.ObservedGeneration == budget.Generation, "the budget has no status yet")
	})
	return remove
}

func evictionCallsAtMost(w *scenario.Workload, limit int) func() error {
	return func() error {
		calls := w.Requests(audit.Request.EvictionCall)
		return expect(len(calls) <= limit, "want at most %d calls, got %v", limit, calls)
	}
}

func TestBudgetThatBlocksForNowIsNotCalled(t *testing.T) {
	s := begin(t)
	web, neighbour := s.Deployment("web"), s.Deployment("neighbour", scenario.Replicas(1))
	neighbour.Act(kubelet.Behaviour{Failure: kubelet.NeverReady})
	s.Eventually(func() error { return expect(neighbour.Ready() == 0, "the neighbour is Ready") })
	setBudget(s, "shared", "maxUnavailable: 1")
	s.Start()

	web.Recommend(large)

	web.Waits(v1alpha1.ReasonBudgetExhausted)
	s.Throughout(scenario.Glance, evictionCallsAtMost(web, 0))
	neighbour.Act(kubelet.Behaviour{})
	s.Within(15*time.Second, web.EvictedAtLeast(1)) // sooner than the 20 s after which it would ask anyway
	web.Updated(large)
}

// hopelessBudgets set up budgets that never allow an eviction, and return the repair.
var hopelessBudgets = map[v1alpha1.Reason]func(*scenario.Scenario) func(){
	v1alpha1.ReasonBudgetNeverAllows: func(s *scenario.Scenario) func() { return setBudget(s, "none", "maxUnavailable: 0") },
	v1alpha1.ReasonMultipleBudgets: func(s *scenario.Scenario) func() {
		setBudget(s, "first", "maxUnavailable: 3")
		return setBudget(s, "second", "maxUnavailable: 3")
	},
}

func hopelessBudgetsFor(t *testing.T, watch time.Duration) {
	t.Parallel()
	for reason, inject := range hopelessBudgets {
		t.Run(string(reason), func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web")
			repair := inject(s)
			s.Start()

			web.Recommend(large)

			web.Held(0, reason)
			s.Throughout(watch, evictionCallsAtMost(web, 1+int(watch/(3*time.Minute))))
			repair()
			web.Updated(large)
		})
	}
}

func TestBudgetThatCanNeverAllowIsCalledAtMostOnce(t *testing.T) {
	hopelessBudgetsFor(t, 2*scenario.Glance)
}
