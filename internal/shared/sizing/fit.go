package sizing

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
)

// move is a request that differs from the recommended one, to keep the pod valid.
type move struct {
	container string
	name      corev1.ResourceName
	to        resource.Quantity
}

// fitAllButCPU changes what the API server would refuse, and nothing else.
func (r *Result) fitAllButCPU(pod *corev1.Pod, limits Limits) {
	storage := false
	for _, c := range r.Containers {
		for name := range c.Requests {
			switch {
			case slices.Contains(Resources, name), strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix):
			case name == corev1.ResourceEphemeralStorage:
				storage = true
			default:
				r.dropChanges(pod, name)
			}
		}
	}
	r.fit(pod, rulesFor(pod, limits, corev1.ResourceMemory))
	if storage {
		r.fit(pod, rulesFor(pod, limits, corev1.ResourceEphemeralStorage))
	}
}

// dropChanges leaves alone a resource such as GPUs or huge pages. Its request must
// equal its limit, which a VPA never sets.
func (r *Result) dropChanges(pod *corev1.Pod, name corev1.ResourceName) {
	for i, c := range r.Containers {
		if milliOf(c.Requests, name) != milliOf(pod.Spec.Containers[i].Resources.Limits, name) {
			delete(c.Requests, name)
		}
	}
}

// fit moves the requests of one resource to the nearest valid ones.
func (r *Result) fit(pod *corev1.Pod, rules rules) {
	wanted := make([]pair, 0, 8)
	for i, c := range r.Containers {
		wanted = append(wanted, rules.read(&pod.Spec.Containers[i].Resources, c.Requests, c.Limits))
	}
	broken := rules.breaks(wanted)
	if broken == "" {
		return
	}
	s := search{rules: rules}
	for i, c := range r.Containers {
		_, movable := c.Requests[s.name]
		_, scales := c.Limits[s.name]
		s.dials = append(s.dials, dial{given: s.read(&pod.Spec.Containers[i].Resources, nil, nil), wanted: wanted[i], movable: movable, scales: scales})
	}
	found, ok := s.nearest()
	if !ok && s.own.request != unset {
		// A pod that only a newer API server accepts must come from one.
		s.liftsLimit = true
		found, ok = s.nearest()
	}
	if !ok {
		// The pod is invalid as it came, so it has nothing to lose. A later webhook may mend it.
		return
	}
	for i, d := range s.dials {
		if found[i] == d.wanted {
			continue
		}
		container := pod.Spec.Containers[i].Name
		r.set(i, container, s.name, d, found[i])
		if far := rises(d.given.request, d.wanted.request, Rounding) || falls(d.given.request, d.wanted.request, Rounding); far && found[i] == d.given && r.Stuck == "" {
			r.Stuck = fmt.Sprintf("no valid size is nearer to the %s recommended for container %s: %s", s.name, container, broken)
		}
	}
}

func (r *Result) set(i int, container string, name corev1.ResourceName, d dial, to pair) {
	c := r.Containers[i]
	format := resource.BinarySI
	if name == corev1.ResourceCPU {
		format = resource.DecimalSI
	}
	request := *resource.NewMilliQuantity(int64(to.request), format)
	r.moves = append(r.moves, move{container, name, request})
	if to == d.given {
		delete(c.Requests, name)
		delete(c.Limits, name)
		return
	}
	if c.Requests[name] = request; d.scales {
		c.Limits[name] = *resource.NewMilliQuantity(int64(to.limit), format)
	}
	if r.Notes == nil {
		r.Notes = vpautil.ContainerToAnnotationsMap{}
	}
	r.Notes[container] = append(r.Notes[container], string(name)+" adjusted to keep the pod valid")
}

// Amend moves the targets of a capped recommendation to the valid size, and widens
// its bounds to hold them. A pod at the nearest valid size is then not out of range.
func (r *Result) Amend(capped *vpav1.RecommendedPodResources) {
	for _, m := range r.moves {
		rec := vpautil.GetRecommendationForContainer(m.container, capped)
		if rec == nil || rec.Target == nil {
			continue
		}
		if rec.Target[m.name] = m.to; m.to.IsZero() {
			delete(rec.Target, m.name)
		}
		if lower, ok := rec.LowerBound[m.name]; ok && lower.Cmp(m.to) > 0 {
			rec.LowerBound[m.name] = m.to
		}
		if upper, ok := rec.UpperBound[m.name]; ok && upper.Cmp(m.to) < 0 {
			rec.UpperBound[m.name] = m.to
		}
	}
}
