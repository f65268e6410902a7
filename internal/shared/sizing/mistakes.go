package sizing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// leastMemory is far below what a runtime needs to start any container.
const leastMemory = 1 << 20

func containerPolicies(vpa *vpav1.VerticalPodAutoscaler) []vpav1.ContainerResourcePolicy {
	return ptr.Deref(vpa.Spec.ResourcePolicy, vpav1.PodResourcePolicy{}).ContainerPolicies
}

func fieldOf(policy int, name string) string {
	return fmt.Sprintf("spec.resourcePolicy.containerPolicies[%d].%s", policy, name)
}

// CheckUnits returns an error if a VPA caps memory at so little that its unit must be missing or wrong.
func CheckUnits(vpa *vpav1.VerticalPodAutoscaler) error {
	for i, policy := range containerPolicies(vpa) {
		most := policy.MaxAllowed.Memory()
		if bytes := v1alpha1.BytesOf(*most); bytes > 0 && bytes < leastMemory && Controls(&policy, corev1.ResourceMemory) {
			return fmt.Errorf("%s is %s, which means %v bytes; give a unit such as Mi or Gi", fieldOf(i, "maxAllowed.memory"), most, most.AsApproximateFloat64())
		}
	}
	return nil
}

// Controls reports whether a container's policy, which may be nil, lets the VPA change a resource.
func Controls(policy *vpav1.ContainerResourcePolicy, name corev1.ResourceName) bool {
	return policy == nil || ptr.Deref(policy.Mode, "") != vpav1.ContainerScalingModeOff &&
		(policy.ControlledResources == nil || slices.Contains(*policy.ControlledResources, name))
}

// Ignored names the fields of a VPA that have no effect because of how they are spelled.
func Ignored(vpa *vpav1.VerticalPodAutoscaler) (found []string) {
	for i, policy := range containerPolicies(vpa) {
		if name := policy.ContainerName; name != strings.ToLower(strings.TrimSpace(name)) {
			found = append(found, fmt.Sprintf("%s is %.64q, which no container can be called; write %.64q",
				fieldOf(i, "containerName"), name, strings.ToLower(strings.TrimSpace(name))))
		}
		check := func(field string, names []corev1.ResourceName) {
			for _, name := range names {
				if !slices.Contains(Resources, name) {
					found = append(found, fmt.Sprintf("%s has %.64q, which is ignored; write cpu or memory", fieldOf(i, field), name))
				}
			}
		}
		check("minAllowed", slices.Sorted(maps.Keys(policy.MinAllowed)))
		check("maxAllowed", slices.Sorted(maps.Keys(policy.MaxAllowed)))
		check("controlledResources", ptr.Deref(policy.ControlledResources, nil))
	}
	return found
}
