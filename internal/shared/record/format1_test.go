package record

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestAPhaseThatWasNotStoredIsDerived(t *testing.T) {
	now := metav1.Now()
	for want, stored := range map[v1alpha1.Phase][]v1alpha1.Disruption{
		v1alpha1.PhaseRequested: {{Method: v1alpha1.MethodEvict, Deadline: now}, {Method: v1alpha1.MethodResize}},
		v1alpha1.PhaseApplying:  {{Replacement: "new", Doubted: true}, {Phase: v1alpha1.PhaseApplying}},
		v1alpha1.PhaseStarting:  {{Replacement: "new"}, {Method: v1alpha1.MethodResize, Deadline: now}},
		v1alpha1.PhaseSoaking:   {{Replacement: "new", ReadyAt: now}, {Phase: v1alpha1.PhaseSoaking}},
	} {
		s, err := Migrate(v1alpha1.Status{Format: 1, Disruptions: stored}, Pins{})
		if err != nil || len(s.Disruptions) != len(stored) {
			t.Fatalf("got %+v, %v", s, err)
		}
		for _, d := range s.Disruptions {
			if d.Phase != want {
				t.Errorf("want %s: %+v", want, d)
			}
		}
	}
}
