package sizing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Container finds one container of a size.
func Container(size v1alpha1.Size, name string) (v1alpha1.ContainerSize, bool) {
	for _, c := range size {
		if c.Name == name {
			return c, true
		}
	}
	return v1alpha1.ContainerSize{}, false
}

// ResourcesOf takes CPU and memory from a list.
func ResourcesOf(list corev1.ResourceList) v1alpha1.Resources {
	return v1alpha1.Resources{
		CPU:    v1alpha1.MillicoresOf(list[corev1.ResourceCPU]),
		Memory: v1alpha1.BytesOf(list[corev1.ResourceMemory]),
	}
}

// List is the reverse of ResourcesOf. It leaves out what is unset.
func List(r v1alpha1.Resources) corev1.ResourceList {
	list := corev1.ResourceList{}
	if r.CPU > 0 {
		list[corev1.ResourceCPU] = r.CPU.Quantity()
	}
	if r.Memory > 0 {
		list[corev1.ResourceMemory] = r.Memory.Quantity()
	}
	return list
}

// Of returns the size of a pod with these containers. A limit stands in for a missing request, as in a pod.
func Of(containers []corev1.Container) v1alpha1.Size {
	size := make(v1alpha1.Size, len(containers))
	for i, c := range containers {
		limits := ResourcesOf(c.Resources.Limits)
		size[i] = v1alpha1.ContainerSize{Name: c.Name, Requests: orElse(ResourcesOf(c.Resources.Requests), limits), Limits: limits}
	}
	return size
}

func orElse(r, other v1alpha1.Resources) v1alpha1.Resources {
	return v1alpha1.Resources{CPU: cmp.Or(r.CPU, other.CPU), Memory: cmp.Or(r.Memory, other.Memory)}
}

// Defaulted returns a template's size as LimitRanger completes it.
func (l Limits) Defaulted(size v1alpha1.Size) v1alpha1.Size {
	if l.Container == nil && l.Further == nil {
		return size
	}
	size = slices.Clone(size)
	for i := range size {
		size[i].Requests = orElse(size[i].Requests, ResourcesOf(ptr.Deref(l.Further, Further{}).DefaultRequest))
		size[i].Limits = orElse(size[i].Limits, ResourcesOf(ptr.Deref(l.Container, corev1.LimitRangeItem{}).Default))
	}
	return size
}

// BoundNode returns a DaemonSet pod's node, which its affinity names from birth.
func BoundNode(a *corev1.Affinity) string {
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
