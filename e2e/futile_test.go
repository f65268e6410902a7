package e2e

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// The eviction would do no good.

var (
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
)

func TestFlippingRecommendationGrowsThenStaysForTheProbation(t *testing.T) {
	s := begin(t)
	low, high := size("200m", "128Mi"), size("800m", "128Mi")
	web := s.Deployment("web")
	s.Start()
	web.Recommend(low)
	web.Reaches(low, 6)
	web.Recommend(high)
	web.Reaches(high, 12)

	for _, target := range []scenario.Size{low, high, low} {
		web.Recommend(target)
		s.Throughout(scenario.Glance, web.EvictedAtMost(12))
	}

	web.Waits(v1alpha1.ReasonProbation)
	s.Must(web.AllAt(high)())
}

func TestShrinkGoesAheadAfterTheProbation(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2))
	s.Start("--probation=5s")
	web.Recommend(large)
	web.Reaches(large, 2)

	web.Recommend(small)

	web.Reaches(small, 4)
}

func TestHourlyCapBoundsChurn(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start("--max-restarts-per-hour=1")
	web.Recommend(large)
	s.Eventually(web.AllAt(large))

	web.Recommend(size("1", "1Gi"))

	web.Held(6, v1alpha1.ReasonHourlyCapReached)
}

// In each case the pods cannot get exactly what is recommended, and upstream may evict them forever.
func TestEachPodIsEvictedOnce(t *testing.T) {
	t.Parallel()
	limitRange := func(s *scenario.Scenario, kind, cpu string) {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: LimitRange, metadata: {name: cap, namespace: $NS},
			spec: {limits: [{type: %s, max: {cpu: %s, memory: 4Gi}}]}}`, kind, cpu))
	}
	for name, run := range map[string]func(*scenario.Scenario){
		"ContainerLimitRange": func(s *scenario.Scenario) {
			limitRange(s, "Container", "300m")
			web := s.Deployment("web", scenario.Limits(small))
			web.Recommend(large)
			web.Updated(size("300m", "512Mi"))
		},
		"PodLimitRange": func(s *scenario.Scenario) {
			limitRange(s, "Pod", "600m")
			second := scenario.NewContainer("second", small)
			second.Resources.Limits = small.List()
			web := s.Deployment("web", scenario.Limits(small),
				scenario.Pod(func(p *corev1.PodTemplateSpec) { p.Spec.Containers = append(p.Spec.Containers, second) }))
			web.Recommend(large, "second")
			web.Updated(size("300m", "512Mi"))
		},
		"RequestsOnlyBelowALimit": func(s *scenario.Scenario) {
			limit := size("300m", "300Mi")
			web := s.Deployment("web", scenario.Limits(limit), requestsOnly)
			web.Recommend(large)
			web.Updated(limit)
		},
		"Rounding": func(s *scenario.Scenario) {
			same := s.Deployment("same", scenario.Requests(size("0.5", "0.5Gi")))
			same.Recommend(large)
			web := s.Deployment("web", scenario.Limits(size("333m", "200M")))
			web.Recommend(size("501m", "536870912500m"))
			s.Eventually(func() error { return expect(web.Untouched() == 0 && web.Ready() == 6, "not all pods are replaced") })
			s.Throughout(2*scenario.Glance, func() error { return cmp.Or(web.EvictedAtMost(6)(), same.EvictedAtMost(0)()) })
			s.Eventually(web.Closed)
		},
		"LaterWebhookRoundsUp": func(s *scenario.Scenario) {
			web := s.Deployment("web")
			rounded := size("600m", "600Mi")
			s.MutateLater(func(p *corev1.Pod) {
				if resources := &p.Spec.Containers[0].Resources; large.Is(resources.Requests) {
					resources.Requests = rounded.List()
				}
			})
			web.Recommend(large)
			web.Updated(rounded)
		},
		"TwoVPAs": func(s *scenario.Scenario) {
			web := s.Deployment("web")
			web.Recommend(large) // the older one wins
			web.SecondVPA("younger").Recommend(size("900m", "1Gi"))
			web.Updated(large)
		},
		"SidecarInjectedLater": func(s *scenario.Scenario) {
			s.MutateLater(func(p *corev1.Pod) {
				p.Spec.Containers = append(p.Spec.Containers, scenario.NewContainer("proxy", small))
			})
			web := s.Deployment("web")
			web.Recommend(large, "proxy")
			web.Updated(large)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.Start()
			run(s)
			s.NeverTripped()
		})
	}
}

var requestsOnly = scenario.Policy(vpav1.ContainerResourcePolicy{ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)})

func TestOOMKillWaitsForTheMemoryRecommendationToRise(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start()
	s.AwaitRenewals()
	// Both recommendations have the pods within their bounds, so only the OOM kill makes them due.
	web.Recommend(size("105m", "128Mi"))

	web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilledOnce, FailBelow: "140Mi"})

	s.Throughout(2*scenario.Glance, web.EvictedAtMost(0))
	risen := size("105m", "140Mi")
	web.Recommend(risen)
	web.Updated(risen)
}

func TestPodsThatAskNotToBeDisruptedWait(t *testing.T) {
	s := begin(t)
	s.Start()
	asking := map[string]*scenario.Workload{}
	for key, value := range map[string]string{
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "False",
		"karpenter.sh/do-not-disrupt":                    "true",
		v1alpha1.AnnotationDoNotDisrupt:                  " TRUE ",
	} {
		asking[key] = s.Deployment(fmt.Sprint("web", len(asking)), scenario.Replicas(2),
			scenario.Pod(func(p *corev1.PodTemplateSpec) { p.Annotations = map[string]string{key: value} }))
		asking[key].Recommend(large)
	}

	for key, w := range asking {
		w.Waits(v1alpha1.ReasonDoNotDisrupt)
		w.Undisturbed()
		for _, pod := range w.Pods() {
			s.Annotate(pods, pod.Namespace, pod.Name, key, "")
		}
		w.Reaches(large, 2)
	}
}

func TestWorkloadInTheMiddleOfARolloutWaits(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start()
	web.Patch(`{"spec":{"strategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":0}},"template":{"spec":{"nodeSelector":{"no":"node"}}}}}`)
	s.Eventually(func() error { return expect(len(web.Pods()) == 7, "the rollout has not begun") })

	web.Recommend(large)

	web.Waits(v1alpha1.ReasonRolloutInProgress)
	web.Undisturbed()
	web.Patch(`{"spec":{"template":{"spec":{"nodeSelector":null}}}}`)
	web.Updated(large)
}
