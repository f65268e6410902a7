package due

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func sizeOf(t *testing.T, text string) v1alpha1.Size {
	t.Helper()
	size, err := sizing.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestLimitsKeepTheTemplatesRatio(t *testing.T) {
	for name, tc := range map[string]struct {
		pod, want  string
		outOfRatio bool
	}{
		"a rounding does not add up":    {"app 100m/100Mi (limits 205m/-)", "app 500m/512Mi (limits 1/-)", false},
		"another webhook's ratio stays": {"app 100m/100Mi (limits 400m/-)", "app 500m/512Mi (limits 2/-)", false},
		"an old template's does not":    {"app 100m/100Mi (limits 400m/-)", "app 500m/512Mi (limits 1/-)", true},
		"a limit changes alone":         {"app 500m/512Mi (limits 2/-)", "app 500m/512Mi (limits 1/-)", true},
	} {
		terms := Terms{Template: sizeOf(t, "app 100m/128Mi (limits 200m/-)"), OutOfRatio: tc.outOfRatio}
		v := NewJudge(vpaOf(500, 512), sizing.Limits{}).Within(terms).Verdict(pods.Shape{Size: sizeOf(t, tc.pod)})
		if got := sizing.Describe(v.Expected); got != tc.want || !v.Changes || !v.Priority.OutsideRecommendedRange {
			t.Errorf("%s: got %s and %+v", name, got, v.Priority)
		}
	}
}

func TestAResizeKeepsThePodsClass(t *testing.T) {
	for mode, want := range map[vpav1.UpdateMode]string{
		vpav1.UpdateModeRecreate:          "app 500m/512Mi (limits 500m/512Mi)",
		vpav1.UpdateModeInPlaceOrRecreate: "app 499m/512Mi (limits 500m/512Mi)",
	} {
		vpa := vpaOf(900, 900)
		vpa.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: &mode}
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
			{ContainerName: "*", ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)},
		}}
		if got := NewJudge(vpa, sizing.Limits{}).Verdict(pods.Shape{Size: sizeOf(t, "app 100m/128Mi (limits 500m/512Mi)")}).Expected; sizing.Describe(got) != want {
			t.Errorf("%s: got %s", mode, sizing.Describe(got))
		}
	}
}

func TestAPodsLimitRangeTakesNoRequestAwayFromItsTarget(t *testing.T) {
	vpa := vpaOf(500, 128)
	rec := vpa.Status.Recommendation
	rec.ContainerRecommendations = append(rec.ContainerRecommendations, vpav1.RecommendedContainerResources{ContainerName: "proxy", Target: list(4000, 128)})
	limits := sizing.MergeLimitRanges([]*corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypePod, Max: list(1000, 0)}}}}})
	from := sizeOf(t, "app 500m/128Mi (limits 500m/-), proxy 100m/128Mi (limits 100m/-)")
	got := NewJudge(vpa, limits).Verdict(pods.Shape{Size: from}).Expected
	if proxy := got[1].Limits.CPU; got[0] != from[0] || proxy < 450 || proxy > 500 {
		t.Errorf("got %s", sizing.Describe(got))
	}
}
