package sizing

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
)

// podLevelProcessor keeps the containers' requests within the pod's own
// resources. The API server refuses a pod whose containers ask for more.
type podLevelProcessor struct {
	vpautil.RecommendationProcessor
}

func (p podLevelProcessor) Apply(vpa *vpav1.VerticalPodAutoscaler, pod *corev1.Pod) (rec *vpav1.RecommendedPodResources, notes vpautil.ContainerToAnnotationsMap, err error) {
	defer CatchOverflow(&err)
	rec, notes, err = p.RecommendationProcessor.Apply(vpa, pod)
	if err != nil || rec == nil || pod.Spec.Resources == nil {
		return rec, notes, err
	}
	for _, name := range Resources {
		room, ok := pod.Spec.Resources.Requests[name]
		if !ok {
			room, ok = pod.Spec.Resources.Limits[name]
		}
		if ok {
			shareOut(pod, rec, name, room, notes)
		}
	}
	return rec, notes, nil
}

// shareOut scales the targets down in proportion until the pod's room holds them.
func shareOut(pod *corev1.Pod, rec *vpav1.RecommendedPodResources, name corev1.ResourceName, total resource.Quantity, notes vpautil.ContainerToAnnotationsMap) {
	scale := resource.Scale(0)
	if name == corev1.ResourceCPU {
		scale = resource.Milli
	}
	amount := func(list corev1.ResourceList) int64 { return new(list[name]).ScaledValue(scale) }

	room, wanted := total.ScaledValue(scale), int64(0)
	for _, c := range pod.Spec.InitContainers {
		if isSidecar(&c) {
			room -= amount(c.Resources.Requests)
		}
	}
	for _, c := range pod.Spec.Containers {
		if r := vpautil.GetRecommendationForContainer(c.Name, rec); r != nil && amount(r.Target) > 0 {
			wanted += amount(r.Target)
		} else {
			room -= amount(c.Resources.Requests)
		}
	}
	if wanted <= room {
		return
	}
	for _, r := range rec.ContainerRecommendations {
		if amount(r.Target) == 0 {
			continue
		}
		share := int64(float64(amount(r.Target)) / float64(wanted) * float64(room))
		if share <= 0 {
			delete(r.Target, name)
			continue
		}
		capped := *resource.NewScaledQuantity(share, scale)
		capped.Format = r.Target[name].Format
		r.Target[name] = capped
		if amount(r.LowerBound) > share {
			r.LowerBound[name] = capped
		}
		notes[r.ContainerName] = append(notes[r.ContainerName], string(name)+" capped to the pod's resources")
	}
}

// clampToPodLimits keeps each container's limits within the pod's.
func clampToPodLimits(pod *corev1.Pod, containers []vpautil.ContainerResources) {
	if pod.Spec.Resources == nil {
		return
	}
	for _, c := range containers {
		for name, limit := range c.Limits {
			if most, ok := pod.Spec.Resources.Limits[name]; ok && limit.Cmp(most) > 0 {
				c.Limits[name] = most
			}
		}
	}
}
