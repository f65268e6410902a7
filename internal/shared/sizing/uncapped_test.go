package sizing

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
)

func TestUncappedAgreesWithUpstream(t *testing.T) {
	const status = `status: {recommendation: {containerRecommendations: [` +
		`{containerName: app, lowerBound: {cpu: 500m}, target: {cpu: 1, memory: 1Gi}, upperBound: {cpu: 2, memory: 2Gi}}, ` +
		`{containerName: side, target: {memory: 64Mi}}]}}`
	upstream := vpautil.NewCappingRecommendationProcessor(Limits{})
	for _, policy := range []string{
		``, `mode: "Off"`, `controlledResources: [cpu]`, `controlledValues: RequestsAndLimits`,
		`controlledValues: RequestsOnly`, `minAllowed: {cpu: 3}`, `maxAllowed: {memory: 100Mi}`,
	} {
		for _, spec := range []string{
			`containers: [{name: app}, {name: side}]`,
			`containers: [{name: side}, {name: other}]`,
			`containers: [{name: app, resources: {requests: {cpu: 100m}, limits: {cpu: 200m, memory: 128Mi}}}]`,
			`containers: [{name: app}], initContainers: [{name: side, restartPolicy: Always}]`,
		} {
			vpa := parse[vpav1.VerticalPodAutoscaler](t, `{spec: {resourcePolicy: {containerPolicies: [{containerName: "*", `+policy+`}]}}, `+status+`}`)
			pod := parse[corev1.Pod](t, `{spec: {`+spec+`}}`)
			got, gotNotes, err := uncapped{upstream}.Apply(vpa, pod)
			if err != nil {
				t.Fatal(err)
			}
			want, wantNotes, err := upstream.Apply(vpa, pod)
			if err != nil {
				t.Fatal(err)
			}
			// Upstream takes its notes in the order of a map.
			for container := range wantNotes {
				slices.Sort(gotNotes[container])
				slices.Sort(wantNotes[container])
			}
			if !equality.Semantic.DeepEqual(got, want) || !equality.Semantic.DeepEqual(gotNotes, wantNotes) {
				t.Errorf("policy {%s}, pod {%s}: got %v and %v, want %v and %v", policy, spec, got, gotNotes, want, wantNotes)
			}
		}
	}
}
