package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"k8s.io/utils/ptr"
)

// uncapped stands in for upstream's capping where there is no LimitRange, unless the VPA has caps of
// its own. That capping copies each container's resources three times, even with nothing to cap.
type uncapped struct {
	vpautil.RecommendationProcessor
}

func (p uncapped) Apply(vpa *vpav1.VerticalPodAutoscaler, pod *corev1.Pod) (*vpav1.RecommendedPodResources, vpautil.ContainerToAnnotationsMap, error) {
	rec := vpa.Status.Recommendation
	if rec == nil || slices.ContainsFunc(containerPolicies(vpa), caps) {
		return p.RecommendationProcessor.Apply(vpa, pod)
	}
	rec = rec.DeepCopy()
	rec.ContainerRecommendations = slices.DeleteFunc(rec.ContainerRecommendations, func(r vpav1.RecommendedContainerResources) bool {
		return !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == r.ContainerName })
	})
	return rec, vpautil.ContainerToAnnotationsMap{}, nil
}

func caps(policy vpav1.ContainerResourcePolicy) bool {
	return len(policy.MinAllowed)+len(policy.MaxAllowed) > 0 || ptr.Deref(policy.ControlledValues, "") == vpav1.ContainerControlledValuesRequestsOnly
}
