package sample

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// These add what upstream's webhook knows nothing of, or gets wrong.

var cpuAndMemory = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

const gpu = "example.test/gpu"

func put(list *corev1.ResourceList, name corev1.ResourceName, amount string) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = resource.MustParse(amount)
}

// EdgyPod is Pod with amounts of "0", GPUs, more init containers and pod-level resources.
func (s Source) EdgyPod() *corev1.Pod {
	pod := s.Pod()
	if s.Chance(25) {
		second := s.container("second")
		second.RestartPolicy = maybe(s, 50, corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, second)
	}
	for i := range pod.Spec.Containers {
		r := &pod.Spec.Containers[i].Resources
		for _, name := range cpuAndMemory {
			if s.Chance(10) {
				put(&r.Requests, name, "0")
				if s.Chance(60) {
					put(&r.Limits, name, "0")
				}
			}
		}
		if s.Chance(10) {
			put(&r.Limits, gpu, "1")
		}
	}
	if s.Chance(30) {
		own := &corev1.ResourceRequirements{}
		for i, amounts := range [][]string{{"500m", "2", "4", "10"}, {"600M", "2Gi", "8Gi", "20Gi"}} {
			step := s.IntN(len(amounts))
			if s.Chance(50) {
				put(&own.Requests, cpuAndMemory[i], amounts[step])
			}
			if s.Chance(50) {
				put(&own.Limits, cpuAndMemory[i], OneOf(s, amounts[step:]...))
			}
		}
		pod.Spec.Resources = own
	}
	return pod
}

// EdgyLimitRanges returns the specs of up to three, with ratios and default requests.
// Their bounds are wide enough for some pods to pass. Only the first is for containers
// and has defaults: LimitRanger picks among several at random.
func (s Source) EdgyLimitRanges() []corev1.LimitRangeSpec {
	specs := make([]corev1.LimitRangeSpec, OneOf(s, 0, 1, 1, 1, 2, 2, 3))
	for i := range specs {
		item := corev1.LimitRangeItem{Type: corev1.LimitTypePod}
		if i == 0 && s.Chance(70) {
			item.Type = corev1.LimitTypeContainer
		}
		for kind, name := range cpuAndMemory {
			small := [][]string{{"1m", "25m", "100m", "333m"}, {"1Mi", "50M", "128Mi", "300000000001m"}}[kind]
			middle := [][]string{{"333m", "500m", "1"}, {"0.5Gi", "1e9", "1Gi"}}[kind]
			large := [][]string{{"1500m", "4", "7"}, {"1500M", "8Gi", "10Gi"}}[kind]
			if s.Chance(35) {
				put(&item.Min, name, OneOf(s, small...))
			}
			if s.Chance(40) {
				put(&item.Max, name, OneOf(s, large...))
			}
			if item.Type == corev1.LimitTypeContainer && s.Chance(50) {
				put(&item.Default, name, OneOf(s, middle...))
				if s.Chance(50) {
					put(&item.DefaultRequest, name, small[len(small)-1])
				}
			}
			if s.Chance(35) {
				put(&item.MaxLimitRequestRatio, name, OneOf(s, "1", "1.1", "2", "4", "4", "4.5"))
			}
		}
		specs[i].Limits = []corev1.LimitRangeItem{item}
	}
	return specs
}

// EdgyRecommendation is Recommendation with targets of zero, and for other resources. It is never nil.
func (s Source) EdgyRecommendation() *vpav1.RecommendedPodResources {
	all := s.Recommendation()
	for all == nil {
		all = s.Recommendation()
	}
	for i := range all.ContainerRecommendations {
		if target := &all.ContainerRecommendations[i].Target; s.Chance(12) {
			OneOf(s,
				func() { put(target, OneOf(s, cpuAndMemory...), OneOf(s, "0", "0", "-1")) },
				func() { put(target, corev1.ResourceEphemeralStorage, "2Gi") },
				func() { put(target, gpu, "2") },
			)()
		}
	}
	return all
}

// EdgySpec is Spec in a mode that sizes pods, and more often with RequestsOnly.
func (s Source) EdgySpec() vpav1.VerticalPodAutoscalerSpec {
	spec := s.Spec()
	if s.Chance(90) {
		spec.UpdatePolicy = nil
	}
	if spec.ResourcePolicy == nil && s.Chance(60) {
		spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{{
			ContainerName: vpav1.DefaultContainerResourcePolicy, ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly),
		}}}
	}
	return spec
}

// Approved returns a size for most containers.
func (s Source) Approved() v1alpha1.Size {
	size := v1alpha1.Size{}
	for _, name := range containers {
		if requests := s.rising(85)[0]; s.Chance(85) {
			size = append(size, v1alpha1.ContainerSize{Name: name, Requests: v1alpha1.Resources{
				CPU: v1alpha1.MillicoresOf(*requests.Cpu()), Memory: v1alpha1.BytesOf(*requests.Memory()),
			}})
		}
	}
	return size
}
