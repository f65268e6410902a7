package plugin

import (
	"context"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/owner"
)

// byTarget groups the VPAs that change pods, the winner first.
func byTarget(vpas []*vpav1.VerticalPodAutoscaler) map[owner.Ref][]*vpav1.VerticalPodAutoscaler {
	groups := map[owner.Ref][]*vpav1.VerticalPodAutoscaler{}
	for _, vpa := range vpas {
		if target := vpa.Spec.TargetRef; target != nil && vpautil.GetUpdateMode(vpa) != vpav1.UpdateModeOff {
			ref := owner.NewRef(vpa.Namespace, target.APIVersion, target.Kind, target.Name)
			groups[ref] = append(groups[ref], vpa)
			group := groups[ref]
			if last := len(group) - 1; last > 0 && vpautil.Stronger(vpa, group[0]) {
				group[0], group[last] = group[last], group[0]
			}
		}
	}
	return groups
}

func (d *diagnosis) rivalVPAs(vpas []*vpav1.VerticalPodAutoscaler) {
	for target, group := range byTarget(vpas) {
		for _, loser := range group[1:] {
			d.add(warning, "TwoVPAs", nameOf(loser), "it has no effect: VPA %s targets %s %s too, and wins", group[0].Name, target.Kind, target.Name)
		}
	}
}

func (s *invocation) rivalHPAs(ctx context.Context, d *diagnosis, vpas []*vpav1.VerticalPodAutoscaler) error {
	hpas, err := s.client.AutoscalingV2().HorizontalPodAutoscalers(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return d.unchecked("HPAConflict", err)
	}
	groups := byTarget(vpas)
	for _, hpa := range hpas.Items {
		target := hpa.Spec.ScaleTargetRef
		group := groups[owner.NewRef(hpa.Namespace, target.APIVersion, target.Kind, target.Name)]
		for _, metric := range hpa.Spec.Metrics {
			if resource, containers := measured(metric, group); slices.ContainsFunc(containers, func(c string) bool { return controlled(group[0], c, resource) }) {
				d.add(warning, "HPAConflict", nameOf(group[0]), "HPA %s scales on %s, which the VPA controls; leave it out of controlledResources", hpa.Name, resource)
			}
		}
	}
	return nil
}

// measured returns the resource and the containers that an HPA's metric is about.
func measured(metric autoscalingv2.MetricSpec, group []*vpav1.VerticalPodAutoscaler) (corev1.ResourceName, []string) {
	switch {
	case len(group) == 0:
		return "", nil
	case metric.ContainerResource != nil:
		return metric.ContainerResource.Name, []string{metric.ContainerResource.Container}
	case metric.Resource == nil:
		return "", nil
	case group[0].Status.Recommendation == nil:
		return metric.Resource.Name, []string{vpav1.DefaultContainerResourcePolicy}
	}
	var containers []string
	for _, c := range group[0].Status.Recommendation.ContainerRecommendations {
		containers = append(containers, c.ContainerName)
	}
	return metric.Resource.Name, containers
}

func controlled(vpa *vpav1.VerticalPodAutoscaler, container string, resource corev1.ResourceName) bool {
	switch policy := vpautil.GetContainerResourcePolicy(container, vpa.Spec.ResourcePolicy); {
	case policy == nil:
		return true
	case policy.Mode != nil && *policy.Mode == vpav1.ContainerScalingModeOff:
		return false
	default:
		return policy.ControlledResources == nil || slices.Contains(*policy.ControlledResources, resource)
	}
}

func (s *invocation) rivalUpdaters(ctx context.Context, d *diagnosis) error {
	var names []string
	active := 0
	for options := (metav1.ListOptions{Limit: 500}); ; {
		deployments, err := s.client.AppsV1().Deployments("").List(ctx, options)
		if err != nil {
			return d.unchecked("TwoUpdaters", err)
		}
		for i := range deployments.Items {
			if one := &deployments.Items[i]; activeUpdaters(one) > 0 {
				active, names = active+activeUpdaters(one), append(names, one.Namespace+"/"+one.Name)
			}
		}
		if options.Continue = deployments.Continue; options.Continue == "" {
			break
		}
	}
	if active > 1 {
		d.add(warning, "TwoUpdaters", "cluster", "%d updaters may evict at once, each unaware of the others: %s", active, strings.Join(names, ", "))
	}
	return nil
}

// unchecked turns a missing right into a finding.
func (d *diagnosis) unchecked(check string, err error) error {
	if !hidden(err) {
		return err
	}
	d.add(warning, check, "cluster", "not checked: %v", err)
	return nil
}
