package due

import (
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/priority"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var (
	now        = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	thresholds = Thresholds{MinChange: 0.1, Lifetime: 12 * time.Hour, QuickOOM: 10 * time.Minute}
)

func list(cpu, mi int) corev1.ResourceList {
	return sizing.List(v1alpha1.Resources{CPU: v1alpha1.Millicores(cpu), Memory: v1alpha1.Bytes(mi) << 20})
}

func vpaOf(cpu, mi int) *vpav1.VerticalPodAutoscaler {
	return &vpav1.VerticalPodAutoscaler{Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: &vpav1.RecommendedPodResources{
		ContainerRecommendations: []vpav1.RecommendedContainerResources{
			{ContainerName: "app", Target: list(cpu, mi), LowerBound: list(cpu/2, mi/2), UpperBound: list(cpu*2, mi*2)},
		},
	}}}
}

func podOf(cpu, mi int, age time.Duration, oom bool) *corev1.Pod {
	pod := &corev1.Pod{
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: list(cpu, mi)}}}},
		Status: corev1.PodStatus{StartTime: new(metav1.NewTime(now.Add(-age)))},
	}
	if oom {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", LastTerminationState: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{
				Reason: "OOMKilled", StartedAt: metav1.NewTime(now.Add(-2 * time.Minute)), FinishedAt: metav1.NewTime(now.Add(-time.Minute)),
			},
		}}}
	}
	return pod
}

func isDue(vpa *vpav1.VerticalPodAutoscaler, pod *corev1.Pod) bool {
	from, due := NewJudge(vpa, sizing.Limits{}).When(pods.Trim(pod), thresholds, now)
	return due && !from.After(now)
}

func TestTheChoiceIsUpstreams(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	amount := func() int { return []int{100, 105, 150, 300, 1000}[rng.IntN(5)] }
	verdicts := map[bool]int{}
	for range 3000 {
		cpu, mi, podMi := amount(), amount(), amount()*rng.IntN(2)
		vpa := vpaOf(cpu, mi)
		// A kill that more memory would not cure is the intended difference, below.
		pod := podOf(amount(), podMi, time.Duration(rng.IntN(24))*time.Hour, mi > podMi && rng.IntN(3) == 0)
		if rng.IntN(2) == 0 {
			vpa.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{EvictionRequirements: []*vpav1.EvictionRequirement{{
				Resources:         []corev1.ResourceName{corev1.ResourceCPU},
				ChangeRequirement: []vpav1.EvictionChangeRequirement{vpav1.TargetHigherThanRequests, vpav1.TargetLowerThanRequests}[rng.IntN(2)],
			}}}
		}
		upstream := priority.NewUpdatePriorityCalculator(vpa,
			priority.UpdateConfig{MinChangePriority: thresholds.MinChange, PodLifetimeUpdateThreshold: thresholds.Lifetime, EvictAfterOOMThreshold: thresholds.QuickOOM},
			vpautil.NewCappingRecommendationProcessor(sizing.Limits{}), priority.NewProcessor())
		upstream.AddPod(pod, now, nil)
		requirements := priority.NewScalingDirectionPodEvictionAdmission()
		requirements.LoopInit(nil, map[*vpav1.VerticalPodAutoscaler][]*corev1.Pod{vpa: {pod}})

		want := len(upstream.GetSortedPods(requirements)) == 1
		if verdicts[want]++; isDue(vpa, pod) != want {
			t.Fatalf("upstream says %v for\n%+v\nunder\n%+v", want, pod, vpa)
		}
	}
	if verdicts[true] < 300 || verdicts[false] < 300 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func TestAnOOMKillCountsOnceMemoryHasRisen(t *testing.T) {
	killed := podOf(100, 200, time.Hour, true)
	if isDue(vpaOf(150, 200), killed) {
		t.Error("due although the replacement would be killed too")
	}
	if !isDue(vpaOf(100, 240), killed) {
		t.Error("not due although there is more memory to be had")
	}
}

func TestAnExactSizeStandsInForTheRecommendationAndItsBounds(t *testing.T) {
	vpa := vpaOf(500, 512)
	vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{{ContainerName: "*", MinAllowed: list(500, 512)}}}
	for _, old := range []*corev1.Pod{podOf(100, 128, 0, false), podOf(100, 0, 0, false)} {
		exact := pods.Trim(old).Size
		got := NewJudge(vpa, sizing.Limits{}).Exactly(exact).Verdict(pods.Trim(podOf(500, 512, 0, false)).Shape)
		if !got.Changes || !sizing.Same(got.Expected, exact) {
			t.Errorf("expects %v in place of %v", got.Expected, exact)
		}
	}
}
