package sizing

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	into := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return into
}

// Sizes without an approved one or pod-level resources are compared with upstream's in the end-to-end tests.
func TestApply(t *testing.T) {
	const (
		app     = `{name: app, resources: {requests: {cpu: 100m}, limits: {cpu: 200m}}}`
		sidecar = `{name: side, restartPolicy: Always, resources: {requests: {cpu: 100m}, limits: {cpu: 100m}}}`
	)
	approved := &v1alpha1.Approved{Size: v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: 300}}}}
	for name, c := range map[string]struct {
		pod, policy string
		ranges      []string
		approved    *v1alpha1.Approved
		want        string // the first container's CPU request and limit
	}{
		"plain": {pod: `containers: [` + app + `]`, want: "1/2"},
		"an approved size passes the policy's cap":  {pod: `containers: [` + app + `]`, policy: `maxAllowed: {cpu: 50m}`, approved: approved, want: "300m/600m"},
		"an approved size stays within LimitRanges": {pod: `containers: [` + app + `]`, ranges: []string{`{type: Container, max: {cpu: 400m}}`}, approved: approved, want: "200m/400m"},
		"the tightest LimitRange":                   {pod: `containers: [` + app + `]`, ranges: []string{`{type: Container, max: {cpu: 1}}`, `{type: Container, max: {cpu: 4}}`}, want: "500m/1"},
		"a pod's minimum, and a container with no recommendation": {
			pod: `containers: [` + app + `, ` + sidecar + `]`, ranges: []string{`{type: Pod, min: {cpu: 2200m}}`}, want: "2/4",
		},
		"a pod's maximum, and a container with nothing": {
			pod: `containers: [` + app + `, {name: bare}]`, ranges: []string{`{type: Pod, max: {cpu: 1}}`}, want: "500m/1",
		},
		"the pod's own request, less a sidecar": {pod: `resources: {requests: {cpu: 600m}}, initContainers: [` + sidecar + `], containers: [` + app + `]`, want: "500m/1"},
		"the pod's own limit":                   {pod: `resources: {limits: {cpu: 800m}}, containers: [` + app + `]`, want: "800m/800m"},
	} {
		t.Run(name, func(t *testing.T) {
			vpa := parse[vpav1.VerticalPodAutoscaler](t, `{spec: {resourcePolicy: {containerPolicies: [{containerName: "*", `+c.policy+`}]}}, `+
				`status: {recommendation: {containerRecommendations: [{containerName: app, lowerBound: {cpu: 1}, target: {cpu: 1}, upperBound: {cpu: 1}}]}}}`)
			var ranges []*corev1.LimitRange
			for _, item := range c.ranges {
				ranges = append(ranges, parse[corev1.LimitRange](t, `{spec: {limits: [`+item+`]}}`))
			}
			result, err := Apply(parse[corev1.Pod](t, `{spec: {`+c.pod+`}}`), Inputs{VPA: vpa, Limits: MergeLimitRanges(ranges), Approved: c.approved})
			if err != nil {
				t.Fatal(err)
			}
			first := result.Containers[0]
			if got := fmt.Sprintf("%s/%s", first.Requests.Cpu(), first.Limits.Cpu()); got != c.want || !first.Requests.Memory().IsZero() {
				t.Errorf("got %s and memory %s, want %s and none", got, first.Requests.Memory(), c.want)
			}
			if shared := vpa.Status.Recommendation.ContainerRecommendations; len(shared) != 1 || shared[0].Target.Cpu().String() != "1" {
				t.Errorf("the shared VPA was changed: %v", shared)
			}
		})
	}
}

func TestOverflowIsAnError(t *testing.T) {
	pod := parse[corev1.Pod](t, `{spec: {containers: [{name: app, resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]}}`)
	in := Inputs{
		VPA:    parse[vpav1.VerticalPodAutoscaler](t, `{status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: "1e17"}}]}}}`),
		Limits: MergeLimitRanges([]*corev1.LimitRange{parse[corev1.LimitRange](t, `{spec: {limits: [{type: Pod, max: {cpu: 4}}]}}`)}),
	}
	if _, err := Apply(pod, in); !errors.Is(err, errOverflow) {
		t.Errorf("Apply: %v", err)
	}
	if _, _, err := in.Processor().Apply(in.VPA, pod); !errors.Is(err, errOverflow) {
		t.Errorf("Processor: %v", err)
	}
}

func TestAbsurdLimitRangeIsBroughtWithinReach(t *testing.T) {
	absurd := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1e10000000"), corev1.ResourceMemory: resource.MustParse("1e10000000")}
	item := MergeLimitRanges([]*corev1.LimitRange{{Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypePod, Min: absurd, Max: absurd, Default: absurd}},
	}}}).Pod
	for _, list := range []corev1.ResourceList{item.Min, item.Max, item.Default} {
		if cpu, memory := list.Cpu().AsApproximateFloat64(), list.Memory().AsApproximateFloat64(); min(cpu, memory) < 1e12 || max(cpu, memory) > 1e16 {
			t.Errorf("got %g of CPU and %g of memory", cpu, memory)
		}
	}
}

func TestTooManyContainersAreAnError(t *testing.T) {
	for most, limits := range map[int]Limits{MaxContainers: {}, maxContainersUnderRange: {Pod: &corev1.LimitRangeItem{}}} {
		for _, n := range []int{most, most + 1} {
			pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, n)}}
			if _, err := Apply(pod, Inputs{VPA: &vpav1.VerticalPodAutoscaler{}, Limits: limits}); (err != nil) != (n > most) {
				t.Errorf("%d containers, where %d may be: %v", n, most, err)
			}
		}
	}
}
