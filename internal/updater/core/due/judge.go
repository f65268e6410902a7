// Package due says which pods need a new size, and in what order. It makes
// upstream's choice, less the updates that would change nothing.
package due

import (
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
	in       sizing.Inputs
	terms    Terms
	verdicts byShape[Verdict]
	// drafts are the verdicts before the terms. They are the costly part, so judges of the same inputs share them.
	drafts *byShape[draft]
	// exact and bounded are the last that were made of it.
	exact, bounded *Judge
}

// draft is a verdict before the terms. One that is final is subject to none.
type draft struct {
	Verdict
	final bool
}

// byShape remembers one answer for each shape.
type byShape[T any] []answer[T]

type answer[T any] struct {
	shape pods.Shape
	value T
}

func (known *byShape[T]) get(shape pods.Shape, work func(pods.Shape) T) T {
	if i := slices.IndexFunc(*known, func(a answer[T]) bool { return shape.Equal(a.shape) }); i >= 0 {
		return (*known)[i].value
	}
	value := work(shape)
	*known = append(*known, answer[T]{shape, value})
	return value
}

// Terms is what makes a proposal of a recommendation.
type Terms struct {
	sizing.Leeway
	// Template gives each limit its ratio to its request. OutOfRatio is Approved's.
	Template   v1alpha1.Size
	OutOfRatio bool
	// Floor has the least that each limit may be. Floored is Approved's.
	Floor   v1alpha1.Size
	Floored bool
}

// NewJudge returns a judge for a VPA and its namespace's LimitRanges.
func NewJudge(vpa *vpav1.VerticalPodAutoscaler, limits sizing.Limits) *Judge {
	return newJudge(sizing.Inputs{VPA: vpa, Limits: limits})
}

func newJudge(in sizing.Inputs) *Judge { return &Judge{in: in, drafts: new(byShape[draft])} }

// Exactly returns a judge that expects a size in place of the recommendation. Any pod at another is due.
func (j *Judge) Exactly(size v1alpha1.Size) *Judge {
	if j.exact == nil || !slices.Equal(j.exact.in.Approved.Size, size) {
		j.exact = newJudge(sizing.Inputs{VPA: j.in.VPA, Limits: j.in.Limits, Approved: &v1alpha1.Approved{Size: size}})
	}
	return j.exact
}

// Within returns a judge that expects the proposal.
func (j *Judge) Within(terms Terms) *Judge {
	if j.bounded == nil || !j.bounded.terms.equal(terms) {
		j.bounded = NewJudge(terms.Apply(j.in.VPA), j.in.Limits)
		if j.bounded.terms = terms; j.bounded.in == j.in {
			j.bounded.drafts = j.drafts
		}
	}
	return j.bounded
}

func (t Terms) equal(o Terms) bool {
	return t.Floored == o.Floored && slices.Equal(t.Floor, o.Floor) && t.Unfinished == o.Unfinished && t.OutOfRatio == o.OutOfRatio && slices.Equal(t.Least, o.Least) && slices.Equal(t.Kept, o.Kept) && slices.Equal(t.Template, o.Template)
}

// Verdict judges a shape.
func (j *Judge) Verdict(shape pods.Shape) Verdict {
	if d := j.drafts.get(shape, j.draft); d.final {
		return d.Verdict
	}
	return j.verdicts.get(shape, j.onTerms)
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
		if killed.RanFor < t.QuickOOM && sizing.GainsMemory(sizing.Only(p.Size, killed.Container), v.Expected, sizing.Rounding) {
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

func (j *Judge) draft(shape pods.Shape) draft {
	unchanged, vpa := draft{Verdict: Verdict{Expected: shape.Size, Permitted: true}, final: true}, j.in.VPA
	switch exact := j.in.Approved; {
	case exact == nil && vpa.Status.Recommendation == nil:
		return unchanged
	// Nearly every pod has the approved size, and nothing that could make that invalid.
	case exact != nil && slices.Equal(exact.Size, shape.Size) && j.in.Limits == sizing.Limits{} && shape.Own == nil && shape.Frame == nil:
		return unchanged
	}
	pod := skeleton(shape)
	// The webhook admits a pod that it cannot size unchanged, so expect just that.
	expected, sized, err := apply(pod, shape.Size, j.in)
	if err != nil {
		return unchanged
	}
	if j.in.Approved != nil {
		v := Verdict{Expected: j.unsetToo(expected), Permitted: true}
		v.Changes = !sizing.Same(shape.Size, v.Expected)
		v.Priority.OutsideRecommendedRange = v.Changes
		return draft{Verdict: v, final: true}
	}
	capped, _, err := j.in.Processor().Apply(vpa, pod)
	if err != nil {
		return unchanged
	}
	sized.Amend(capped)
	// A pod's LimitRange scales all containers alike, even one that should go the other way.
	if free, valid := j.in, j.validFor(shape); free.Limits.Pod != nil {
		free.Limits.Pod = nil
		if wanted, _, err := apply(pod, shape.Size, free); err == nil && sizing.Strays(shape.Size, wanted, expected) && valid(shape.Size) {
			expected = sizing.Partway(shape.Size, wanted, valid)
		}
	}
	return draft{Verdict: Verdict{Expected: expected, Permitted: permitted(vpa, pod, capped), Stuck: sized.Stuck, Priority: priority.NewProcessor().GetUpdatePriority(pod, vpa, capped)}}
}

func (j *Judge) onTerms(shape pods.Shape) Verdict {
	v, valid := j.drafts.get(shape, j.draft).Verdict, j.validFor(shape)
	expected := v.Expected
	if size := sizing.InRatio(j.in.VPA, shape.Size, expected, j.terms.Template, j.terms.OutOfRatio); !slices.Equal(size, expected) && valid(size) {
		v.Expected = size
	}
	outOfRatio := !sizing.Near(expected, v.Expected, sizing.Significant)
	v.Expected = j.terms.hold(shape.Size, v.Expected, valid)
	if j.resizes() {
		v.Expected = sizing.InClass(shape.Size, v.Expected)
	}
	v.Changes = !sizing.Same(shape.Size, v.Expected)
	// The recommendation's bounds know nothing of limits.
	v.Priority.OutsideRecommendedRange = v.Priority.OutsideRecommendedRange || outOfRatio && !sizing.Near(expected, v.Expected, sizing.Significant)
	return v
}

// validFor returns the test of whether the API server would accept a pod of a shape at another size.
func (j *Judge) validFor(shape pods.Shape) func(v1alpha1.Size) bool {
	return func(size v1alpha1.Size) bool {
		shape.Size = size
		return sizing.Valid(skeleton(shape), j.in.Limits)
	}
}

// hold keeps a size's limits to their floors. Where a LimitRange forbids that, the resource stays as it was.
func (t Terms) hold(was, size v1alpha1.Size, valid func(v1alpha1.Size) bool) v1alpha1.Size {
	if lower := sizing.DownToRatio(size, t.Template); t.Floored && valid(lower) {
		size = lower
	}
	if t.Floor == nil {
		return size
	}
	for _, keep := range []bool{false, true} {
		held := sizing.Map(size, func(container string, name corev1.ResourceName, a sizing.Amount) sizing.Amount {
			switch least := sizing.AmountOf(t.Floor, container, name).Limit; {
			case a.Limit == 0 || a.Limit >= least:
				return a
			case keep:
				return sizing.AmountOf(was, container, name)
			default:
				return sizing.Amount{Request: a.Request, Limit: least}
			}
		})
		if slices.Equal(held, size) || valid(held) {
			return held
		}
	}
	return size
}

// apply returns what the webhook would make of a pod of a size.
func apply(pod *corev1.Pod, has v1alpha1.Size, in sizing.Inputs) (v1alpha1.Size, sizing.Result, error) {
	size := slices.Clone(has)
	sized, err := sizing.Apply(pod, in)
	for i, c := range sized.Containers {
		own := &sizing.Only(size, pod.Spec.Containers[i].Name)[0]
		overlay(&own.Requests, c.Requests)
		overlay(&own.Limits, c.Limits)
	}
	return size, sized, err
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

// unsetToo expects no request where the exact size has none: a new pod keeps those as its template has them.
func (j *Judge) unsetToo(size v1alpha1.Size) v1alpha1.Size {
	exact := j.in.Approved.Size
	return sizing.Map(size, func(container string, name corev1.ResourceName, a sizing.Amount) sizing.Amount {
		if wanted := sizing.AmountOf(exact, container, name); wanted.Request == 0 && sizing.Only(exact, container) != nil {
			return wanted
		}
		return a
	})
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

// Granted returns what becomes of a container's memory if that request is recommended: the VPA's
// bounds, the LimitRanges and the pod's own resources all have their say.
func (j *Judge) Granted(shape pods.Shape, container string, request v1alpha1.Bytes) sizing.Amount {
	in := j.in
	in.VPA = new(*in.VPA)
	in.VPA.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
		{ContainerName: container, Target: sizing.List(v1alpha1.Resources{Memory: request})},
	}}
	return sizing.AmountOf(newJudge(in).Verdict(shape).Expected, container, corev1.ResourceMemory)
}
