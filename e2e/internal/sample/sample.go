// Package sample draws pods, VPAs and LimitRanges from a seed, with the odd values that real ones have.
package sample

import (
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
)

var (
	containers = []string{"app", "proxy", "logs"}
	// Both are in rising order.
	cpus     = []string{"1m", "25m", "100m", "0.25", "333m", "500m", "1", "1500m", "4"}
	memories = []string{"1Mi", "50M", "128Mi", "262144k", "300000000001m", "0.5Gi", "1e9", "1Gi", "8Gi"}
)

// Source draws samples. The same seed gives the same sequence.
type Source struct{ *rand.Rand }

// New returns the Source of a seed.
func New(seed uint64) Source { return Source{rand.New(rand.NewPCG(seed, 0))} }

// Chance is true in percent cases out of a hundred.
func (s Source) Chance(percent int) bool { return s.IntN(100) < percent }

// OneOf picks one of the values.
func OneOf[T any](s Source, values ...T) T { return values[s.IntN(len(values))] }

func maybe[T any](s Source, percent int, value T) *T {
	if s.Chance(percent) {
		return &value
	}
	return nil
}

// rising returns one list for each percentage, which is the chance of each
// resource being in it. No list is smaller than the one before.
func (s Source) rising(percents ...int) []corev1.ResourceList {
	lists := make([]corev1.ResourceList, len(percents))
	for _, kind := range []struct {
		name    corev1.ResourceName
		amounts []string
	}{{corev1.ResourceCPU, cpus}, {corev1.ResourceMemory, memories}} {
		step := 0
		for i, percent := range percents {
			step += s.IntN(min(6, len(kind.amounts)-step))
			if s.Chance(percent) {
				if lists[i] == nil {
					lists[i] = corev1.ResourceList{}
				}
				lists[i][kind.name] = resource.MustParse(kind.amounts[step])
			}
		}
	}
	return lists
}

func (s Source) container(name string) corev1.Container {
	lists := s.rising(80, 50)
	c := corev1.Container{Name: name, Image: "example.test/app", Resources: corev1.ResourceRequirements{Requests: lists[0], Limits: lists[1]}}
	if c.Resources.Requests != nil && s.Chance(15) {
		c.Resources.Requests[corev1.ResourceEphemeralStorage] = resource.MustParse("1Gi")
	}
	return c
}

// Pod returns a pod with no name, labels or owner.
func (s Source) Pod() *corev1.Pod {
	pod := &corev1.Pod{}
	for _, i := range s.Perm(len(containers))[:1+s.IntN(len(containers))] {
		pod.Spec.Containers = append(pod.Spec.Containers, s.container(containers[i]))
	}
	if s.Chance(30) {
		init := s.container("init")
		init.RestartPolicy = maybe(s, 50, corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, init)
	}
	if s.Chance(50) {
		pod.Annotations = map[string]string{"example.test/note": "kept"}
	}
	return pod
}

// LimitRanges returns the specs of up to two. Only the first has defaults:
// upstream picks among several at random.
func (s Source) LimitRanges() []corev1.LimitRangeSpec {
	specs := make([]corev1.LimitRangeSpec, s.IntN(3))
	for i := range specs {
		if lists := s.rising(50, 50, 60); i == 0 && s.Chance(75) {
			specs[i].Limits = append(specs[i].Limits, corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Min: lists[0], Default: lists[1], Max: lists[2]})
		}
		if lists := s.rising(40, 70); s.Chance(50) {
			specs[i].Limits = append(specs[i].Limits, corev1.LimitRangeItem{Type: corev1.LimitTypePod, Min: lists[0], Max: lists[1]})
		}
	}
	return specs
}

// Recommendation returns one for most containers, or nil.
func (s Source) Recommendation() *vpav1.RecommendedPodResources {
	if s.Chance(5) {
		return nil
	}
	all := &vpav1.RecommendedPodResources{}
	for _, name := range append([]string{"init"}, containers...) {
		if lists := s.rising(100, 92, 100); s.Chance(85) && lists[1] != nil {
			all.ContainerRecommendations = append(all.ContainerRecommendations,
				vpav1.RecommendedContainerResources{ContainerName: name, LowerBound: lists[0], Target: lists[1], UpperBound: lists[2]})
		}
	}
	return all
}

// Spec returns a VPA's spec, with no target, that the CRD's schema accepts.
func (s Source) Spec() vpav1.VerticalPodAutoscalerSpec {
	spec := vpav1.VerticalPodAutoscalerSpec{StartupBoost: s.boost()}
	if s.Chance(85) {
		spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(OneOf[vpav1.UpdateMode](s, "Off", "Initial", "Recreate", "Recreate", "Auto", "InPlaceOrRecreate", "InPlace"))}
	}
	for _, name := range append([]string{vpav1.DefaultContainerResourcePolicy}, containers...) {
		if s.Chance(65) {
			continue
		}
		if spec.ResourcePolicy == nil {
			spec.ResourcePolicy = &vpav1.PodResourcePolicy{}
		}
		bounds := s.rising(40, 40)
		spec.ResourcePolicy.ContainerPolicies = append(spec.ResourcePolicy.ContainerPolicies, vpav1.ContainerResourcePolicy{
			ContainerName: name, MinAllowed: bounds[0], MaxAllowed: bounds[1], StartupBoost: s.boost(),
			Mode:                maybe(s, 30, OneOf(s, vpav1.ContainerScalingModeAuto, vpav1.ContainerScalingModeOff)),
			ControlledValues:    maybe(s, 60, OneOf(s, vpav1.ContainerControlledValuesRequestsOnly, vpav1.ContainerControlledValuesRequestsAndLimits)),
			ControlledResources: maybe(s, 30, []corev1.ResourceName{OneOf(s, corev1.ResourceCPU, corev1.ResourceMemory)}),
		})
	}
	return spec
}

func (s Source) boost() *vpav1.StartupBoost {
	boost := &vpav1.GenericStartupBoost{Type: vpav1.FactorStartupBoostType, Factor: new(OneOf[int32](s, 1, 2, 5))}
	if s.Chance(50) {
		boost = &vpav1.GenericStartupBoost{Type: vpav1.QuantityStartupBoostType, Quantity: new(resource.MustParse(OneOf(s, cpus...)))}
	}
	return maybe(s, 15, vpav1.StartupBoost{CPU: boost})
}

// Spoil makes one change to a spec, of a kind that validation has a rule for.
func (s Source) Spoil(spec *vpav1.VerticalPodAutoscalerSpec) {
	policy := vpav1.ContainerResourcePolicy{ContainerName: "extra"}
	update := &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeRecreate)}
	OneOf(s,
		func() { spec.TargetRef = nil },
		func() {
			spec.Recommenders = []*vpav1.VerticalPodAutoscalerRecommenderSelector{{Name: "a"}, {Name: "b"}}
		},
		func() {
			spec.StartupBoost = &vpav1.StartupBoost{CPU: maybe(s, 80, vpav1.GenericStartupBoost{Type: OneOf[vpav1.StartupBoostType](s, "", "Factor", "Quantity", "Turbo")})}
		},
		func() { update.UpdateMode = OneOf(s, nil, new(vpav1.UpdateMode("Sometimes"))) },
		func() { update.MinReplicas = new(OneOf[int32](s, -1, 0, 1)) },
		func() { update.EvictAfterOOMSeconds = new(OneOf[int32](s, 0, 60)) },
		func() { policy.ContainerName = "" },
		func() { policy.Mode = new(vpav1.ContainerScalingMode("Maybe")) },
		func() { bounds := s.rising(100, 100); policy.MinAllowed, policy.MaxAllowed = bounds[1], bounds[0] },
		func() { policy.MinAllowed = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100u")} },
		func() { policy.ControlledResources = &[]corev1.ResourceName{"example.test/gpu"} },
		func() { policy.OOMBumpUpRatio = new(resource.MustParse(OneOf(s, "0.5", "2"))) },
	)()
	spec.UpdatePolicy = update
	if spec.ResourcePolicy == nil {
		spec.ResourcePolicy = &vpav1.PodResourcePolicy{}
	}
	spec.ResourcePolicy.ContainerPolicies = append(spec.ResourcePolicy.ContainerPolicies, policy)
}
