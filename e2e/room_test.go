package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A quota, a LimitRange or the pod's own limits leave no room for the recommendation.

// limitMemoryTo sets a quota on memory limits, and waits until it is enforced.
func limitMemoryTo(s *scenario.Scenario, amount string) {
	s.T.Helper()
	s.Apply(fmt.Sprintf(quotaOnLimits, s.Namespace, amount))
	s.Eventually(func() error {
		quota, err := s.Cluster.Client.CoreV1().ResourceQuotas(s.Namespace).Get(s.T.Context(), "limits", metav1.GetOptions{})
		s.Must(err)
		return expect(quota.Status.Hard.Name(corev1.ResourceLimitsMemory, "").Equal(quota.Spec.Hard[corev1.ResourceLimitsMemory]), "the quota is not counted yet")
	})
}

func TestPodComesBackUnderAQuotaWhileItsBreakerIsOpen(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(3), scenario.MemoryLimit())
	limitMemoryTo(s, "2Gi")
	s.Start(noProbe...)
	web.AwaitRecord()
	// This opens the breaker with no size to take back.
	s.Route.Inject(fault.RealAdmission, fault.Fail(http.StatusInternalServerError))
	web.Recommend(large)
	s.Eventually(func() error { return cmp.Or(isNamed(web, v1alpha1.ReasonResourcesNotApplied)(), web.AllAt(small)()) })
	web.Recommend(size(large.CPU, "4Gi"))
	s.Route.Clear()
	s.Throughout(scenario.Glance, web.AllAt(small))
	gone := web.Pods()[0]

	s.Must(s.Cluster.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), gone.Name, metav1.DeleteOptions{}))

	s.Eventually(func() error {
		_, err := s.Cluster.Pods.Pods(s.Namespace).Get(gone.Name)
		return cmp.Or(expect(err != nil, "the pod is still there"), web.AllAt(small)())
	})
}

func TestChangeStartsOnlyIfTheQuotaHoldsTheWholeWorkload(t *testing.T) {
	t.Parallel()
	// Six pods have 768Mi, 1152Mi with a canary, and 3Gi in the end.
	for name, quota := range map[string]string{"NoRoomForACanary": "1Gi", "RoomForACanary": "2Gi"} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.MemoryLimit())
			limitMemoryTo(s, quota)
			s.Start()
			web.AwaitRecord()
			grown := web.Exposed(scenario.Container, requestAbove(128))
			web.Recommend(large)
			web.Held(0, v1alpha1.ReasonQuotaExceeded)
			// As on a busy machine, the updater's every move lags behind the ReplicaSet's.
			s.Updater.API.Inject(func(r fault.Request) bool { return !r.Watch }, fault.Delay(300*time.Millisecond))

			comesBackWhole(s, web, small, grown.AtMost(0))

			s.Updater.API.Clear()
			limitMemoryTo(s, "4Gi")
			web.Reaches(large, 6)
		})
	}
}

func TestLimitRangeMovesNoContainerAwayFromItsTarget(t *testing.T) {
	const sidecar = "sidecar"
	s := begin(t)
	s.Apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: pods, namespace: $NS}, spec: {limits: [{type: Pod, max: {memory: 10Gi}}]}}`)
	db := s.Deployment("db", scenario.Replicas(2), scenario.Requests(size("100m", "4Gi")), scenario.MemoryLimit(), scenario.Pod(func(p *corev1.PodTemplateSpec) {
		c := limitedContainer(sidecar, size("100m", "1Gi"))
		c.Resources.Requests = size("100m", "16Mi").List()
		p.Spec.Containers = append(p.Spec.Containers, c)
	}))
	s.Start()
	db.AwaitRecord()
	outside := func(from, to int64) func(scenario.Memory) bool {
		return func(m scenario.Memory) bool { return m.Request < from || m.Request > to }
	}
	main, side := db.Exposed(scenario.Container, outside(4096, 5120)), db.Exposed(sidecar, outside(16, 250))
	onCourse := func() error { return cmp.Or(main.AtMost(0)(), side.AtMost(0)(), db.EvictedAtMost(2)()) }

	db.RecommendEach(map[string]scenario.Size{scenario.Container: size("100m", "5Gi"), sidecar: size("100m", "250Mi")})

	s.Throughout(2*scenario.Glance, onCourse)
	s.Eventually(db.Whole)
	replaced := replacedSinceNow(db)
	db.Deploy()
	settles(s, func() error { return cmp.Or(replaced(), db.Whole()) }, onCourse)
}

func TestInPlaceRequestsStopJustShortOfAnotherQoSClass(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2), scenario.Limits(size("200m", "256Mi")), inPlaceOrRecreate,
		scenario.Policy(vpav1.ContainerResourcePolicy{ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)}))
	s.Start()
	web.AwaitRecord()

	web.Recommend(large)

	settles(s, func() error {
		for _, p := range web.Pods() {
			got := p.Spec.Containers[0].Resources.Requests
			if got.Cpu().MilliValue() < 190 || got.Memory().Value() < 250<<20 {
				return fmt.Errorf("pod %s asks for %v", p.Name, scenario.SizeOf(got))
			}
		}
		return web.Whole()
	}, func() error { return cmp.Or(web.EvictedAtMost(0)(), resizedAtMost(web, 2)()) })
	s.Eventually(web.Closed)
}
