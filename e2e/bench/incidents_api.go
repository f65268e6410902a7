package main

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// budgets sets one PodDisruptionBudget on all the namespace's pods for each maxUnavailable.
func budgets(maxUnavailable ...int) func(*trial) {
	return func(tr *trial) {
		for i, n := range maxUnavailable {
			name := fmt.Sprint("budget", i)
			tr.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: $NS},
				spec: {selector: {matchExpressions: [{key: app, operator: Exists}]}, maxUnavailable: %d}}`, name, n))
			tr.Eventually(func() error {
				budget, err := tr.Cluster.Client.PolicyV1().PodDisruptionBudgets(tr.Namespace).Get(tr.T.Context(), name, metav1.GetOptions{})
				tr.Must(err)
				return scenario.Expect(budget.Status.ObservedGeneration == budget.Generation, "the budget has no status yet")
			})
		}
	}
}

var apiIncidents = []incident{
	{"A budget allows no disruption for now", usual(func(tr *trial) {
		neighbour := tr.Deployment("neighbour", scenario.Replicas(1))
		neighbour.Act(kubelet.Behaviour{Failure: kubelet.NeverReady})
		tr.Eventually(func() error { return scenario.Expect(neighbour.Ready() == 0, "the neighbour is Ready") })
		budgets(1)(tr)
	})},
	{"A budget can never allow one", usual(budgets(0))},
	{"Two budgets select the pods", usual(budgets(3, 3))},
	{"The updater's pod watch goes silent, 8 workloads of 3 pods", func(tr *trial) {
		all := tr.deployments(8, scenario.Replicas(3))
		tr.start()
		tr.Updater.API.Silence(fault.PodWatch)
		tr.recommend(large, all...)
	}},
	{"The updater is killed after an eviction that failed", usual(func(tr *trial) {
		breakRealAdmissions(tr)
		tr.once(func() bool { return len(tr.Evictions()) > 0 }, func() {
			tr.Updater.Kill()
			tr.Updater.Start(tr.updaterFlags()...)
		})
	})},
	{"The API server is down, or answers 429", nil},
	{"The updater is throttled, with a long queue", nil},
	{"Thousands of pods fall due at once", nil},
	{"2,000 CRDs and a dead aggregated API", nil},
}
