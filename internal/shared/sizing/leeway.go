package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// With returns the inputs under a pin, which may be nil.
func (in Inputs) With(pin *v1alpha1.Pin) Inputs {
	in.Pin, in.Leeway, in.Declared = nil, nil, nil
	if pin.Exact() {
		in.Pin, in.Declared = pin.Size, pin.Declared
	} else if pin != nil {
		in.Leeway, in.Declared = pin.Leeway, pin.Declared
	}
	return in
}

// Under returns the inputs for pods of a template, with what that has changed since the pin was made.
func (in Inputs) Under(template v1alpha1.Size) Inputs {
	if in.Declared != nil && in.Leeway != nil {
		leeway := *in.Leeway
		leeway.Kept = Followed(leeway.Kept, in.Declared, template)
		in.Leeway = &leeway
	} else if in.Declared != nil {
		in.Pin = Raised(in.Pin, in.Declared, template)
	}
	in.Declared = nil
	return in
}

// Followed returns kept requests, with each that a template has changed between then and
// now as the template has it. That is how a team retunes its HPA.
func Followed(kept, then, now v1alpha1.Size) v1alpha1.Size {
	kept = slices.Clone(kept)
	for i := range kept {
		k := &kept[i].Requests
		was, known := Container(then, kept[i].Name)
		is, _ := Container(now, kept[i].Name)
		if known && k.CPU != 0 && is.Requests.CPU != 0 && is.Requests.CPU != was.Requests.CPU {
			k.CPU = is.Requests.CPU
		}
		if known && k.Memory != 0 && is.Requests.Memory != 0 && is.Requests.Memory != was.Requests.Memory {
			k.Memory = is.Requests.Memory
		}
	}
	return kept
}

// Limited returns a VPA whose recommendation is within the leeway. The VPA's own
// bounds are applied first and then dropped, or a lower maxAllowed would pass a step limit.
func (in Inputs) Limited() *vpav1.VerticalPodAutoscaler {
	if in.Leeway == nil || in.VPA.Status.Recommendation == nil {
		return in.VPA
	}
	capped, err := vpautil.ApplyVPAPolicy(in.VPA.Status.Recommendation, in.VPA.Spec.ResourcePolicy, nil)
	if err != nil {
		return in.VPA
	}
	vpa := unbounded(in.VPA, capped)
	for i := range capped.ContainerRecommendations {
		rec := &capped.ContainerRecommendations[i]
		least, _ := Container(in.Leeway.Least, rec.ContainerName)
		for name, floor := range List(least.Requests) {
			raise(rec, name, floor, in.Leeway.Unfinished)
		}
		kept, _ := Container(in.Leeway.Kept, rec.ContainerName)
		for name, amount := range List(kept.Requests) {
			if _, controlled := rec.Target[name]; controlled {
				rec.Target[name] = amount
				delete(rec.LowerBound, name)
				delete(rec.UpperBound, name)
			}
		}
	}
	return vpa
}

// raise lifts a target to a floor. While a shrink is unfinished, any pod above the
// target is due, or the steps would stop at the recommendation's upper bound.
func raise(rec *vpav1.RecommendedContainerResources, name corev1.ResourceName, floor resource.Quantity, unfinished bool) {
	target, controlled := rec.Target[name]
	if !controlled {
		return
	}
	if target.Cmp(floor) < 0 {
		rec.Target[name], target = floor, floor
	}
	if upper, bounded := rec.UpperBound[name]; bounded && (unfinished || upper.Cmp(target) < 0) {
		rec.UpperBound[name] = target
	}
}

// unbounded returns a VPA with another recommendation, and no minAllowed or maxAllowed.
func unbounded(vpa *vpav1.VerticalPodAutoscaler, rec *vpav1.RecommendedPodResources) *vpav1.VerticalPodAutoscaler {
	vpa = new(*vpa)
	vpa.Spec.ResourcePolicy, vpa.Status.Recommendation = vpa.Spec.ResourcePolicy.DeepCopy(), rec
	if policy := vpa.Spec.ResourcePolicy; policy != nil {
		for i := range policy.ContainerPolicies {
			policy.ContainerPolicies[i].MinAllowed, policy.ContainerPolicies[i].MaxAllowed = nil, nil
		}
	}
	return vpa
}
