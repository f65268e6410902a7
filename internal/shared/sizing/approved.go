package sizing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// ForTemplate returns the size that new pods of a template get. The webhook, the updater and
// the plugin all go by it. A container that it leaves out runs as the template has it.
func ForTemplate(vpa *vpav1.VerticalPodAutoscaler, approved v1alpha1.Approved, template v1alpha1.Size) v1alpha1.Size {
	return Map(approved.Size, func(container string, name corev1.ResourceName, a Amount) Amount {
		if Only(template, container) == nil {
			return a
		}
		now := AmountOf(template, container, name)
		if !Controls(policyOf(vpa, container), name) {
			return now
		}
		then := now
		if Only(approved.Declared, container) != nil {
			then = AmountOf(approved.Declared, container, name)
		}
		// What the VPA does not size is the team's to change, both ways.
		theirs := a.Request == 0 || a == then && !Recommends(vpa, container, name) ||
			slices.Contains(approved.Scaled, ScaledName(container, name)) && now.Request != then.Request
		if theirs && now != then {
			return now
		}
		if a = a.raised(then, now); a.Request > 0 && now.Limit > 0 && !SetsLimit(vpa, container, name) {
			return Amount{min(a.Request, now.Limit), now.Limit}
		}
		return a
	})
}

// raised returns an approved amount with what a template has raised between then and now.
func (a Amount) raised(then, now Amount) Amount {
	switch {
	case a.Request == 0:
		return a
	case then.Limit > 0 && now.Limit == 0:
		a.Limit = 0
	case then.Limit > 0 && a.Limit == 0:
		a.Limit = now.LimitFor(a.Request)
	}
	request := now.Request > then.Request && now.Request > a.Request
	limit := now.Limit > then.Limit && now.Limit > a.Limit && (then.Limit > 0 || a.Limit == 0)
	if !request && !limit {
		return a
	}
	if request {
		a.Request = now.Request
	}
	if now.Limit > 0 {
		a.Limit = max(a.Limit, now.Limit)
	}
	switch {
	case now.Request == now.Limit:
		// The pod keeps the QoS class of its template.
		a.Request = max(a.Request, a.Limit)
		a.Limit = a.Request
	case a.Limit > 0 && a.Limit < a.Request:
		a.Limit = now.LimitFor(a.Request)
	}
	return a
}

// ScaledName names a request in Approved.Scaled.
func ScaledName(container string, name corev1.ResourceName) string {
	return container + "/" + string(name)
}

// TargetOf names a VPA's target in Approved.Target.
func TargetOf(vpa *vpav1.VerticalPodAutoscaler) string {
	if ref := vpa.Spec.TargetRef; ref != nil {
		return ref.Kind + "/" + ref.Name
	}
	return ""
}

// Recommends reports whether a VPA has a target for one resource of a container.
func Recommends(vpa *vpav1.VerticalPodAutoscaler, container string, name corev1.ResourceName) bool {
	rec := vpautil.GetRecommendationForContainer(container, vpa.Status.Recommendation)
	return rec != nil && !new(rec.Target[name]).IsZero()
}

// SetsLimit reports whether a VPA may change a container's limit of a resource.
func SetsLimit(vpa *vpav1.VerticalPodAutoscaler, container string, name corev1.ResourceName) bool {
	policy := policyOf(vpa, container)
	return Controls(policy, name) && vpautil.GetContainerControlledValues(container, vpa.Spec.ResourcePolicy) != vpav1.ContainerControlledValuesRequestsOnly
}

func policyOf(vpa *vpav1.VerticalPodAutoscaler, container string) *vpav1.ContainerResourcePolicy {
	return vpautil.GetContainerResourcePolicy(container, vpa.Spec.ResourcePolicy)
}

// approvedFor returns what to set on a pod for the approved size. The VPA's minAllowed and
// maxAllowed play no part: a change of those is a proposal like any other.
func (in Inputs) approvedFor(pod *corev1.Pod) []vpautil.ContainerResources {
	came := in.Limits.Defaulted(Of(pod.Spec.Containers))
	// A request that the template leaves out is an earlier webhook's default, which nobody has raised.
	size := ForTemplate(in.VPA, *in.Approved, Map(came, func(container string, name corev1.ResourceName, a Amount) Amount {
		if Only(in.Approved.Declared, container) != nil && AmountOf(in.Approved.Declared, container, name).Request == 0 && a.Request != a.Limit {
			a.Request = 0
		}
		return a
	}))
	containers := make([]vpautil.ContainerResources, len(came))
	for i, c := range came {
		for _, name := range Resources {
			has, gets := AmountOf(came[i:], c.Name, name), AmountOf(size, c.Name, name)
			if gets.Request == 0 || !Controls(policyOf(in.VPA, c.Name), name) {
				continue
			}
			switch {
			case has.Limit == 0:
				gets.Limit = 0
			case !SetsLimit(in.VPA, c.Name, name):
				gets = Amount{Request: min(gets.Request, has.Limit)}
			case gets.Limit == 0:
				gets.Limit = has.LimitFor(gets.Request)
			}
			set := gets.Size(c.Name, name)[0]
			containers[i].Requests, containers[i].Limits = joined(containers[i].Requests, set.Requests), joined(containers[i].Limits, set.Limits)
		}
	}
	return containers
}

func joined(list corev1.ResourceList, more v1alpha1.Resources) corev1.ResourceList {
	all := List(more)
	maps.Copy(all, list)
	return all
}

// Raises reports whether a template has raised a request or a limit, and whether it has added a request.
func Raises(then, now v1alpha1.Size) (raised, added bool) {
	for _, c := range then {
		for _, name := range Resources {
			was, is := AmountOf(then, c.Name, name), AmountOf(now, c.Name, name)
			raised, added = raised || is.Request > was.Request || is.Limit > was.Limit, added || was.Request == 0 && is.Request > 0
		}
	}
	return raised, added
}

// ChangesRatio reports whether a template has added a limit, or changed the ratio of one to its request.
func ChangesRatio(then, now v1alpha1.Size) bool {
	return Any(now, func(container string, name corev1.ResourceName, is Amount) bool {
		was := AmountOf(then, container, name)
		return is.Limit > 0 && Only(then, container) != nil && was.LimitFor(is.Request) != is.Limit
	})
}
