// Package e2e tests the built servers from outside, on a real control plane.
// docs/development.md says how to run the scenarios and how to write one.
package e2e

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so several fit on one core. More would starve their short
	// timeouts of CPU. A -parallel flag overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(5*runtime.NumCPU(), 32))); err != nil {
		log.Fatal(err)
	}
	defer scenario.StopShared()
	m.Run()
}

// begin starts a parallel scenario on the shared cluster.
func begin(t *testing.T) *scenario.Scenario {
	t.Helper()
	t.Parallel()
	return scenario.New(t)
}

// beginAlone starts a parallel scenario on a cluster of its own.
func beginAlone(t *testing.T) *scenario.Scenario {
	t.Helper()
	t.Parallel()
	return scenario.Alone(t, cluster.Options{})
}

// The sizes and checks that nearly every scenario uses.
var (
	small = scenario.Small
	large = scenario.Large
	// memoryBack is what is left of a cut from large to small once its memory is blamed.
	memoryBack = size(small.CPU, large.Memory)
	expect     = scenario.Expect
)

func size(cpu, memory string) scenario.Size { return scenario.Size{CPU: cpu, Memory: memory} }
