// Package sizing says which resources a pod should have. Both servers use it:
// an eviction loop is two components that disagree on this.
package sizing

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/recommendation"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/features"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Inputs is all that decides a size, beside the pod.
type Inputs struct {
	VPA    *vpav1.VerticalPodAutoscaler
	Limits Limits
	// Approved, if set, stands in for the recommendation.
	Approved *v1alpha1.Approved
}

// Result is what to set on a pod, before any startup boost.
type Result struct {
	// Containers is in the order of the pod's. What it leaves out stays as it is.
	Containers []vpautil.ContainerResources
	// Notes says, by container, what was capped.
	Notes vpautil.ContainerToAnnotationsMap
	// Stuck, if set, says why a request stays as it is although another is recommended.
	Stuck string

	moves []move
}

// The work of sizing grows with the square of a pod's containers, and is far
// greater under a pod LimitRange. Kubernetes bounds only the whole pod's size.
const (
	MaxContainers           = 1000
	maxContainersUnderRange = 100
)

func (in Inputs) mostContainers() int {
	if in.Limits.Pod != nil {
		return maxContainersUnderRange
	}
	return MaxContainers
}

// Apply sizes a pod, and keeps it valid: a size that the API server would refuse
// gives way to the nearest that it accepts. It reads the pod's name, its own resources,
// and the names, resources and restart policies of its containers and init containers.
func Apply(pod *corev1.Pod, in Inputs) (Result, error) {
	result, err := Propose(pod, in)
	if err == nil {
		result.fit(pod, rulesFor(pod, in.Limits, corev1.ResourceCPU))
	}
	return result, err
}

// Propose is Apply, but its CPU may be invalid. It is the base of a startup boost.
func Propose(pod *corev1.Pod, in Inputs) (_ Result, err error) {
	defer CatchOverflow(&err)
	if most := in.mostContainers(); len(pod.Spec.Containers) > most {
		return Result{}, fmt.Errorf("the pod has more than %d containers", most)
	}
	var containers []vpautil.ContainerResources
	var notes vpautil.ContainerToAnnotationsMap
	if in.Approved != nil {
		containers = in.approvedFor(pod)
	} else if err := CheckUnits(in.VPA); err != nil {
		return Result{}, err
	} else if containers, notes, err = recommendation.NewProvider(in.Limits, in.Processor()).GetContainersResourcesForPod(pod, in.VPA); err != nil {
		return Result{}, fmt.Errorf("apply the recommendation of VPA %s: %w", in.VPA.Name, err)
	}
	clampToPodLimits(pod, containers)
	in.skipOff(pod, containers)
	result := Result{Containers: containers, Notes: notes}
	result.fitAllButCPU(pod, in.Limits)
	return result, nil
}

// skipOff leaves out containers in mode Off. Upstream's patch does so only with this
// feature gate, and a pod's sums must be of what is really set.
func (in Inputs) skipOff(pod *corev1.Pod, containers []vpautil.ContainerResources) {
	for i := range containers {
		policy := vpautil.GetContainerResourcePolicy(pod.Spec.Containers[i].Name, in.VPA.Spec.ResourcePolicy)
		if policy != nil && policy.Mode != nil && *policy.Mode == vpav1.ContainerScalingModeOff && features.Enabled(features.CPUStartupBoost) {
			containers[i] = vpautil.ContainerResources{}
		}
	}
}

// Processor caps a recommendation to what the VPA's policy, the LimitRanges and
// the pod's own resources allow.
func (in Inputs) Processor() vpautil.RecommendationProcessor {
	capping := vpautil.NewCappingRecommendationProcessor(in.Limits)
	if in.Limits.Pod != nil {
		capping = missingBounds{capping}
	} else if in.Limits.Container == nil {
		capping = uncapped{capping}
	}
	return podLevelProcessor{capping}
}
