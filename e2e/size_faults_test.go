package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// The new size cannot run.

// needsMemory makes pods fail at the small size, and work from 256Mi up.
func needsMemory(failure kubelet.Failure) scenario.Option {
	return scenario.Acting(kubelet.Behaviour{Failure: failure, FailBelow: "256Mi"})
}

// noProbe keeps an open breaker open for the rest of the test.
var noProbe = []string{"--breaker-backoff-initial=1h", "--breaker-backoff-max=1h"}

// setQuota sets a ResourceQuota on CPU requests, and waits until it is enforced.
func setQuota(s *scenario.Scenario, cpu, scopes string) {
	s.T.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu, namespace: $NS},
		spec: {hard: {requests.cpu: %q}, scopes: [%s]}}`, cpu, scopes))
	s.Eventually(func() error {
		quota, err := s.Cluster.Client.CoreV1().ResourceQuotas(s.Namespace).Get(s.T.Context(), "cpu", metav1.GetOptions{})
		s.Must(err)
		return expect(quota.Status.Hard[corev1.ResourceRequestsCPU].Equal(resource.MustParse(cpu)), "the quota has no status yet")
	})
}

func TestQuotaWithNoRoomCostsNoPod(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	setQuota(s, "900m", "NotTerminating")
	s.Start()

	web.Recommend(large)

	web.Held(0, v1alpha1.ReasonQuotaExceeded)
	setQuota(s, "10", "NotTerminating")
	web.Updated(large)
}

func TestQuotaWithRoomOnlyOnceTheOldPodIsGone(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	setQuota(s, "3", "") // exactly six large pods
	s.Start()

	web.Recommend(large)

	web.Updated(large)
}

func TestQuotaWithRoomForSomePodsLeavesNoneDown(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	setQuota(s, "1500m", "") // two large pods and four small
	s.Start()

	web.Recommend(large)

	s.Eventually(web.EvictedAtLeast(2))
	web.Held(2, v1alpha1.ReasonQuotaExceeded)
	s.Eventually(func() error { return expect(web.Ready() == 6, "%d pods are Ready", web.Ready()) })
}

func TestRecommendationThatFitsNoNodeCostsNoPod(t *testing.T) {
	s := begin(t)
	s.AddNodes(2, size("400m", "8Gi"))
	web := s.Deployment("web", scenario.OnOwnNodes())
	s.Start()

	web.Recommend(large)

	web.Held(0, v1alpha1.ReasonNoNodeFits)
	s.AddNodes(1, size("8", "8Gi"))
	web.Updated(large)
}

func TestRollbackWhenNoNodeHasRoom(t *testing.T) {
	s := begin(t)
	s.AddNodes(1, size("700m", "8Gi"))
	web := s.Deployment("web", scenario.OnOwnNodes())
	s.Start("--replacement-timeout=10s")

	web.Recommend(large)

	web.RolledBack(v1alpha1.ReasonUnschedulable, small)
	s.AddNodes(1, size("8", "8Gi"))
	web.Reaches(large, 2+6)
}

func TestRollbackWhenTheSmallerPodFails(t *testing.T) {
	t.Parallel()
	for reason, failure := range map[v1alpha1.Reason]kubelet.Failure{
		v1alpha1.ReasonOOMKilled:  kubelet.OOMKilled,
		v1alpha1.ReasonCrashLoop:  kubelet.CrashLoop,
		v1alpha1.ReasonNeverReady: kubelet.NeverReady,
	} {
		t.Run(string(reason), func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Requests(large), needsMemory(failure))
			s.Start("--replacement-timeout=10s")

			web.Recommend(small)

			web.RolledBack(reason, large)
			web.Act(kubelet.Behaviour{})
			web.Reaches(small, 2+6)
		})
	}
}

func TestRollbackPassesABudgetAndABetterRecommendationEarnsAnEarlyProbe(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Requests(large), needsMemory(kubelet.OOMKilled))
	setBudget(s, "web", "maxUnavailable: 1") // the broken canary uses it up
	s.Start(noProbe...)
	web.Recommend(small)
	web.RolledBack(v1alpha1.ReasonOOMKilled, large)

	enough := size("100m", "300Mi")
	web.Recommend(enough)

	web.Reaches(enough, 2+6)
}

func TestRollbackWhenOOMKillsStartAfterTheUpdate(t *testing.T) {
	s := begin(t)
	old, lean := size("500m", "2Gi"), size("500m", "250Mi")
	web := s.Deployment("web", scenario.Requests(old))
	s.Start(noProbe...)
	web.Recommend(lean)
	web.Updated(lean)

	web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "1Gi"})

	s.Eventually(web.AllAt(old))
	web.Held(2*6, v1alpha1.ReasonOOMKilled)
}

func TestPinLastsOnlyWhileOurUpdaterRuns(t *testing.T) {
	const ttl = 8 * time.Second
	s := begin(t)
	web := s.Deployment("web", scenario.Requests(large), needsMemory(kubelet.OOMKilled))
	s.Start(append([]string{"--pin-ttl=" + ttl.String()}, noProbe...)...)
	web.Recommend(small)
	web.RolledBack(v1alpha1.ReasonOOMKilled, large)
	s.Throughout(ttl+scenario.Glance, web.Admits(large))

	s.Updater.Kill()

	s.Eventually(web.Admits(small))
}

func TestWithoutRollbackTheBreakerStillOpens(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Requests(large), needsMemory(kubelet.OOMKilled))
	s.Start(append([]string{"--rollback=false"}, noProbe...)...)

	web.Recommend(small)

	web.Held(1, v1alpha1.ReasonOOMKilled)
	s.Must(web.Admits(small)())
}

func TestRecommendationAbovePodLevelResourcesLeavesThePodValid(t *testing.T) {
	s := begin(t)
	ceiling := size("300m", "300Mi")
	web := s.Deployment("web", scenario.Pod(func(p *corev1.PodTemplateSpec) {
		p.Spec.Resources = &corev1.ResourceRequirements{Requests: ceiling.List(), Limits: ceiling.List()}
	}))
	s.Start()

	web.Recommend(large)

	s.AwaitRenewals()
	s.Throughout(4*scenario.Glance, func() error {
		_, err := web.TryPod()
		return cmp.Or(err, web.EvictedAtMost(6)())
	})
	s.Eventually(func() error { return expect(web.Ready() == 6, "%d pods are Ready", web.Ready()) })
	s.Must(web.EvictedAtMost(6)())
}

// starved returns a workload whose pods are all OOM-killed at their small size.
func starved(s *scenario.Scenario) *scenario.Workload {
	web := s.Deployment("web")
	web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"})
	s.Eventually(func() error { return expect(web.Ready() == 0, "%d pods are Ready", web.Ready()) })
	return web
}

func TestPodsThatAreAllOOMKilledAreRescued(t *testing.T) {
	s := begin(t)
	web := starved(s)
	s.Start()

	web.Recommend(large)

	web.Updated(large)
}

func TestBudgetThatForbidsARescueIsNamedWithTheRemedy(t *testing.T) {
	const remedy = "unhealthyPodEvictionPolicy: AlwaysAllow"
	s := begin(t)
	web := starved(s)
	setBudget(s, "web", "maxUnavailable: 1")
	s.Start()

	web.Recommend(large)

	event := web.Held(0, v1alpha1.ReasonBudgetBlocksRescue)
	s.Must(expect(strings.Contains(event.Message, remedy), "the remedy is not named: %s", event.Message))
	setBudget(s, "web", "maxUnavailable: 1, "+remedy)
	web.Updated(large)
}
