package sizing

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestStepsStayWithinTheLimitAndEndExactly(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		name, unit := corev1.ResourceCPU, int64(1)
		if rng.IntN(2) == 0 {
			name, unit = corev1.ResourceMemory, 1<<19+1
		}
		goal, percent := (1+rng.Int64N(2000))*unit, 5+rng.IntN(95)
		for at := goal * (2 + rng.Int64N(20)); at != goal; {
			next := max(Step(at, percent, goal, name), goal)
			if !Above(at, next) || next < at*int64(100-percent)/100 {
				t.Fatalf("toward %d of %s by %d%%, %d is followed by %d", goal, name, percent, at, next)
			}
			at = next
		}
	}
}
