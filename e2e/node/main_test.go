//go:build slow

// Package node tests the product, and the simulated kubelet, against a real kubelet.
package node

import (
	"cmp"
	"flag"
	"log"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

func TestMain(m *testing.M) {
	// All scenarios share the node's two emulated cores. A -parallel flag overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	if err := os.Setenv("E2E_PATIENCE", cmp.Or(os.Getenv("E2E_PATIENCE"), "6m")); err != nil {
		log.Fatal(err)
	}
	defer scenario.StopShared()
	m.Run()
}

// begin starts a scenario that shares the node.
func begin(t *testing.T) *scenario.Scenario {
	t.Helper()
	t.Parallel()
	return scenario.WithRealNode(t)
}

// underPressure runs a scenario that has the node to itself, and then waits until the node admits pods again.
// The node's conditions would not tell: they lag behind the kubelet's own view.
func underPressure(t *testing.T, play func(*scenario.Scenario)) {
	t.Helper()
	t.Run("Pressure", func(t *testing.T) { play(scenario.WithRealNode(t)) })
	scenario.WithRealNode(t).Deployment("proof", scenario.OnRealNode(), scenario.Replicas(1), scenario.Pod(func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = nil // such a pod is refused under any pressure
	}))
}

// The runtime needs some 10 MB to start a container, and the program 2 MB.
var (
	roomy  = scenario.Size{CPU: "20m", Memory: "64Mi"}
	tight  = scenario.Size{CPU: "20m", Memory: "32Mi"}
	absurd = scenario.Size{CPU: "20m", Memory: "1M"}

	// With these, CPU is limited too.
	fast = scenario.Size{CPU: "600m", Memory: "64Mi"}
	slow = scenario.Size{CPU: "80m", Memory: "64Mi"}
)

// need lies between tight and roomy.
const need = "48Mi"

var expect = scenario.Expect
