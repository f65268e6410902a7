package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Frame is what decides a pod's valid sizes, and is lost when its resources are kept
// as plain numbers: what its init containers take, and which amounts are a written 0.
type Frame struct {
	// By resource, in the order of Resources.
	sidecars, peak [2]pair
	zeros          []zero
}

// zero is an amount of "0". With no container, it is of the pod's own resources.
type zero struct {
	container string
	name      corev1.ResourceName
	limit     bool
}

// FrameOf returns nil for most pods.
func FrameOf(pod *corev1.Pod) *Frame {
	var f Frame
	inits := false
	for i, name := range Resources {
		r := rulesFor(pod, Limits{}, name)
		f.sidecars[i], f.peak[i], inits = r.sidecars, r.peak, inits || r.peak != nothing
		eachResources(pod, func(container string, c *corev1.ResourceRequirements) {
			if milliOf(c.Requests, name) == 0 {
				f.zeros = append(f.zeros, zero{container, name, false})
			}
			if milliOf(c.Limits, name) == 0 {
				f.zeros = append(f.zeros, zero{container, name, true})
			}
		})
	}
	if !inits && f.zeros == nil {
		return nil
	}
	return new(f)
}

// Equal reports whether two frames are alike. Either may be nil.
func (f *Frame) Equal(o *Frame) bool {
	return f == o || f != nil && o != nil && f.sidecars == o.sidecars && f.peak == o.peak && slices.Equal(f.zeros, o.zeros)
}

// Restore adds the frame, if there is one, to a pod that was rebuilt from numbers.
// The pod's lists of resources must not be nil.
func (f *Frame) Restore(pod *corev1.Pod) {
	if f == nil {
		return
	}
	// One init container stands for all, and one sidecar. Each would get LimitRanger's defaults, so none is added in vain.
	if f.peak != f.sidecars {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Resources: requirements(f.peak)})
	}
	if f.sidecars != [2]pair{nothing, nothing} {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers,
			corev1.Container{Resources: requirements(f.sidecars), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)})
	}
	eachResources(pod, func(container string, c *corev1.ResourceRequirements) {
		for _, z := range f.zeros {
			list := c.Requests
			if z.limit {
				list = c.Limits
			}
			if _, set := list[z.name]; z.container == container && !set {
				list[z.name] = resource.Quantity{}
			}
		}
	})
}

func requirements(amounts [2]pair) corev1.ResourceRequirements {
	c := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for i, name := range Resources {
		c.Requests[name] = *resource.NewMilliQuantity(int64(amounts[i].request), resource.DecimalSI)
		if amounts[i].limit != unset {
			c.Limits[name] = *resource.NewMilliQuantity(int64(amounts[i].limit), resource.DecimalSI)
		}
	}
	return c
}

func eachResources(pod *corev1.Pod, visit func(container string, c *corev1.ResourceRequirements)) {
	if pod.Spec.Resources != nil {
		visit("", pod.Spec.Resources)
	}
	for i := range pod.Spec.Containers {
		visit(pod.Spec.Containers[i].Name, &pod.Spec.Containers[i].Resources)
	}
}
