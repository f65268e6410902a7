package sizing

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// milli is thousandths of a core or a byte, the precision at which the API server compares.
type milli int64

const (
	unset milli = math.MinInt64
	// huge stands for every amount from about 9 PB up.
	huge milli = math.MaxInt64
)

// milliOf reads one resource of a list. Every negative amount is -1.
func milliOf(list corev1.ResourceList, name corev1.ResourceName) milli {
	switch q, ok := list[name]; {
	case !ok:
		return unset
	case q.Sign() < 0:
		return -1
	case q.AsApproximateFloat64() >= float64(resource.MaxMilliValue):
		return huge
	default:
		return milli(q.MilliValue())
	}
}

// or returns the first of the two that is set.
func (m milli) or(other milli) milli {
	if m == unset {
		return other
	}
	return m
}

func (m milli) plus(other milli) milli {
	switch {
	case m == unset || other == unset:
		return m.or(other)
	case other > 0 && m > huge-other:
		return huge
	default:
		return m + other
	}
}

// pair is a request and a limit of one resource. Only the limit can be unset: no
// rule tells a missing request from zero, but a limit of zero allows no request.
type pair struct{ request, limit milli }

var nothing = pair{0, unset}

func (p pair) plus(o pair) pair { return pair{p.request.plus(o.request), p.limit.plus(o.limit)} }
func (p pair) max(o pair) pair  { return pair{max(p.request, o.request), max(p.limit, o.limit)} }

// rule names, for people, a check of the API server that fails. It is empty if none does.
type rule string

const belowMin rule = "a LimitRange's min allows no less"

// span is what LimitRanges allow of one resource, for a container or for a pod.
type span struct{ least, most, ratio milli }

func spanOf(item *corev1.LimitRangeItem, ratios corev1.ResourceList, name corev1.ResourceName) span {
	s := span{unset, unset, milliOf(ratios, name)}
	if item != nil {
		s.least, s.most = milliOf(item.Min, name), milliOf(item.Max, name)
	}
	return s
}

// short returns a rule that asks for more.
func (s span) short(p pair) rule {
	switch {
	case p.request < 0:
		return "a request cannot be negative"
	case p.request < s.least, p.limit != unset && p.limit < s.least:
		return belowMin
	// LimitRanger divides in floating point, and so refuses some ratios that are exactly the maximum.
	case s.ratio != unset && (p.request == 0 || p.limit <= 0 || float64(p.limit)/float64(p.request)*1000 > float64(s.ratio)):
		return "a LimitRange's maxLimitRequestRatio allows no smaller request beside the limit"
	default:
		return ""
	}
}

// over returns a rule that asks for less.
func (s span) over(p pair) rule {
	if s.most != unset && (p.limit == unset || max(p.request, p.limit) > s.most) {
		return "a LimitRange's max allows no more"
	}
	return ""
}

// rules is what validation and LimitRanger ask of one resource of one pod's containers.
type rules struct {
	name           corev1.ResourceName
	container, pod span
	// defaults are LimitRanger's, and own is the pod's own resources. Any part may be unset.
	defaults, own pair
	// The pod needs its sidecars beside its containers, and no less than the peak of its start.
	sidecars, peak pair
	// liftsLimit is the way of Kubernetes 1.37, where a pod's default limit is no less than its own request.
	liftsLimit bool
}

func rulesFor(pod *corev1.Pod, limits Limits, name corev1.ResourceName) rules {
	var further Further
	if limits.Further != nil {
		further = *limits.Further
	}
	r := rules{
		name: name, container: spanOf(limits.Container, further.ContainerRatio, name), pod: spanOf(limits.Pod, further.PodRatio, name),
		defaults: pair{milliOf(further.DefaultRequest, name), unset}, own: pair{unset, unset}, sidecars: nothing, peak: nothing,
	}
	if limits.Container != nil {
		r.defaults.limit = milliOf(limits.Container.Default, name)
	}
	if own := pod.Spec.Resources; own != nil {
		r.own = pair{milliOf(own.Requests, name), milliOf(own.Limits, name)}
	}
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		running := r.sidecars.plus(r.read(&c.Resources, nil, nil))
		if r.peak = r.peak.max(running); isSidecar(c) {
			r.sidecars = running
		}
	}
	return r
}

func isSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// read returns what a container has once requests and limits are set on it. The API
// server fills in defaults again after a patch, as for a container that a webhook injected.
func (r *rules) read(c *corev1.ResourceRequirements, requests, limits corev1.ResourceList) pair {
	limit := milliOf(limits, r.name).or(milliOf(c.Limits, r.name))
	request := milliOf(requests, r.name).or(milliOf(c.Requests, r.name))
	return pair{request.or(limit).or(r.defaults.request).or(0), limit.or(r.defaults.limit)}
}

func (r *rules) containerOver(p pair) rule {
	switch {
	case p.limit == 0 && p.request > 0:
		return "a limit of 0 allows no request"
	case p.limit != unset && (p.request > p.limit || p.request == huge):
		return "a request cannot be above its limit"
	case r.own.limit != unset && p.limit > r.own.limit:
		return "the pod's own limit allows no more"
	default:
		return r.container.over(p)
	}
}

func (r *rules) containerBreaks(p pair) rule { return cmp.Or(r.containerOver(p), r.container.short(p)) }

// podBreaks returns the rules that ask for more, and for less, of the containers together.
func (r *rules) podBreaks(containers []pair) (short, over rule) {
	sum := r.sidecars
	for _, p := range containers {
		sum = sum.plus(p)
	}
	sum = sum.max(r.peak)
	whole := pair{r.own.request.or(sum.request), r.own.limit.or(sum.limit)}
	if r.liftsLimit && whole.limit != unset {
		whole.limit = max(whole.limit, r.own.request)
	}
	room := r.own.request.or(r.own.limit)
	if sum.request == 0 {
		// From Kubernetes 1.37 this default is filled in after the webhook has seen the pod.
		whole.request = room.or(0)
	}
	if room != unset && sum.request > room {
		return r.pod.short(whole), "the pod's own resources allow no more"
	}
	return r.pod.short(whole), r.pod.over(whole)
}

// breaks returns the first rule by which the API server would refuse the containers.
func (r *rules) breaks(containers []pair) rule {
	for _, p := range containers {
		if broken := r.containerBreaks(p); broken != "" {
			return broken
		}
	}
	short, over := r.podBreaks(containers)
	return cmp.Or(over, short)
}

// Valid reports whether the API server's validation and LimitRanger would accept
// the CPU and memory of a pod's containers.
func Valid(pod *corev1.Pod, limits Limits) bool {
	containers := make([]pair, len(pod.Spec.Containers))
	for _, name := range Resources {
		r := rulesFor(pod, limits, name)
		for i := range containers {
			containers[i] = r.read(&pod.Spec.Containers[i].Resources, nil, nil)
		}
		if r.breaks(containers) != "" {
			return false
		}
	}
	return true
}
