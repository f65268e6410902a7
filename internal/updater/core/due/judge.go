// Package due says which pods need a new size, and in what order. It makes
// upstream's choice, less the updates that would change nothing.
package due

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/priority"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Thresholds say when a pod within the recommended range is due all the same.
type Thresholds struct {
	// MinChange is the least relative change worth making, once a pod has lived
	// for Lifetime.
	MinChange float64
	Lifetime  time.Duration
	// QuickOOM is how soon after its start, and how recently, an OOM kill counts.
	QuickOOM time.Duration
}

// Verdict is what one VPA makes of one shape of pod.
type Verdict struct {
	Expected v1alpha1.Size
	Priority priority.PodPriority
	// Changes means that the expected size differs by more than rounding.
	Changes bool
	// Permitted means that the VPA's evictionRequirements are met.
	Permitted bool
	// Stuck, if set, says why no valid size is nearer to the recommendation.
	Stuck string
}

// Judge applies one version of a VPA. A workload's pods come in few shapes, so
// it works each out once. It is not safe for concurrent use.
type Judge struct {
	in     sizing.Inputs
	shapes []pods.Shape
	known  []Verdict
	// pinned and steered are the last that were made of it.
	pinned, steered *Judge
}

// NewJudge returns a judge for a VPA and its namespace's LimitRanges.
func NewJudge(vpa *vpav1.VerticalPodAutoscaler, limits sizing.Limits) *Judge {
	return &Judge{in: sizing.Inputs{VPA: vpa, Limits: limits}}
}

// Pinned returns a judge that expects the pin in place of the recommendation.
// Any pod at another size is due.
func (j *Judge) Pinned(pin v1alpha1.Size) *Judge {
	if j.pinned == nil || !slices.Equal(j.pinned.in.Pin, pin) {
		j.pinned = &Judge{in: sizing.Inputs{VPA: j.in.VPA, Limits: j.in.Limits, Pin: pin}}
	}
	return j.pinned
}

// Steered returns the judge for pods of a template under the pin of policies and people.
func (j *Judge) Steered(pin *v1alpha1.Pin, template v1alpha1.Size) *Judge {
	if pin == nil {
		return j
	}
	in := j.in.With(pin).Under(template)
	if s := j.steered; s == nil || !slices.Equal(s.in.Pin, in.Pin) || !reflect.DeepEqual(s.in.Leeway, in.Leeway) {
		j.steered = &Judge{in: in}
	}
	return j.steered
}

// Verdict judges a shape.
func (j *Judge) Verdict(shape pods.Shape) Verdict {
	if i := slices.IndexFunc(j.shapes, shape.Equal); i >= 0 {
		return j.known[i]
	}
	v := j.judge(shape)
	j.shapes, j.known = append(j.shapes, shape), append(j.known, v)
	return v
}

// When returns the time from which a pod is due, or false if time alone will
// not make it so.
func (j *Judge) When(p *pods.Pod, t Thresholds, now time.Time) (time.Time, bool) {
	v := j.Verdict(p.Shape)
	switch {
	case !v.Changes || !v.Permitted && !j.resizes():
		return time.Time{}, false
	case v.Priority.OutsideRecommendedRange:
		return now, true
	}
	for _, killed := range p.OOMKilledSince(now.Add(-t.QuickOOM)) {
		// Until the recommendation has risen, the replacement would be killed too.
		if killed.OOMAfter < t.QuickOOM && sizing.GainsMemory(sizing.Only(p.Size, killed.Container), v.Expected, sizing.Rounding) {
			return now, true
		}
	}
	return p.Started.Add(t.Lifetime), !p.Started.IsZero() && v.Priority.ResourceDiff >= t.MinChange
}

// resizes reports whether the mode can change a pod with no eviction, which evictionRequirements have no say in.
func (j *Judge) resizes() bool {
	mode := vpautil.GetUpdateMode(j.in.VPA)
	return mode == vpav1.UpdateModeInPlace || mode == vpav1.UpdateModeInPlaceOrRecreate
}

func (j *Judge) judge(shape pods.Shape) Verdict {
	unchanged := Verdict{Expected: shape.Size}
	vpa, pod := j.in.Limited(), skeleton(shape)
	if vpa.Status.Recommendation == nil {
		return unchanged
	}
	// The webhook admits a pod that it cannot size unchanged, so expect just that.
	in := j.in
	if in.Leeway != nil && sizing.CheckUnits(in.VPA) == nil {
		// The leeway is applied already.
		in.VPA, in.Leeway = vpa, nil
	}
	sized, err := sizing.Apply(pod, in)
	if err != nil {
		return unchanged
	}
	capped, _, err := j.in.Processor().Apply(vpa, pod)
	if err != nil {
		return unchanged
	}
	sized.Amend(capped)

	v := Verdict{Expected: slices.Clone(shape.Size), Permitted: permitted(vpa, pod, capped), Stuck: sized.Stuck}
	for i, c := range pod.Spec.Containers {
		size := &sizing.Only(v.Expected, c.Name)[0]
		overlay(&size.Requests, sized.Containers[i].Requests)
		overlay(&size.Limits, sized.Containers[i].Limits)
		if pin, ok := sizing.Container(j.in.Pin, c.Name); ok {
			clearUnpinned(size, pin)
		}
	}
	v.Changes = !sizing.Same(shape.Size, v.Expected)
	v.Priority = priority.NewProcessor().GetUpdatePriority(pod, vpa, capped)
	if j.in.Pin != nil {
		v.Permitted, v.Priority.OutsideRecommendedRange = true, v.Changes
	}
	return v
}

func permitted(vpa *vpav1.VerticalPodAutoscaler, pod *corev1.Pod, capped *vpav1.RecommendedPodResources) bool {
	requirements := priority.NewScalingDirectionPodEvictionAdmission()
	requirements.LoopInit(nil, map[*vpav1.VerticalPodAutoscaler][]*corev1.Pod{vpa: {pod}})
	return requirements.Admit(pod, capped)
}

func overlay(r *v1alpha1.Resources, set corev1.ResourceList) {
	if q, ok := set[corev1.ResourceCPU]; ok {
		r.CPU = v1alpha1.MillicoresOf(q)
	}
	if q, ok := set[corev1.ResourceMemory]; ok {
		r.Memory = v1alpha1.BytesOf(q)
	}
}

// clearUnpinned expects no request where the pinned pod had none: the webhook
// leaves those as the template has them.
func clearUnpinned(size *v1alpha1.ContainerSize, pin v1alpha1.ContainerSize) {
	if pin.Requests.CPU == 0 {
		size.Requests.CPU, size.Limits.CPU = 0, pin.Limits.CPU
	}
	if pin.Requests.Memory == 0 {
		size.Requests.Memory, size.Limits.Memory = 0, pin.Limits.Memory
	}
}

// skeleton rebuilds the pod that the webhook saw, for upstream's logic to read.
func skeleton(shape pods.Shape) *corev1.Pod {
	pod := &corev1.Pod{}
	for _, c := range shape.Size {
		if !slices.Contains(shape.Unobserved, c.Name) {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
				Name:      c.Name,
				Resources: corev1.ResourceRequirements{Requests: sizing.List(c.Requests), Limits: sizing.List(c.Limits)},
			})
		}
	}
	if own := shape.Own; own != nil {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: sizing.List(own.Requests), Limits: sizing.List(own.Limits)}
	}
	shape.Frame.Restore(pod)
	return pod
}
