package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A bad size reaches pods that the updater has not touched.

// unreachable keeps the updater from trying a size first.
var unreachable = scenario.VPA(func(vpa *vpav1.VerticalPodAutoscaler) {
	vpa.Spec.UpdatePolicy.MinReplicas = new(int32(100))
})

// offer recommends a size, and waits until the next new pod would get it.
func offer(s *scenario.Scenario, w *scenario.Workload, size scenario.Size) {
	s.T.Helper()
	w.Recommend(size)
	s.Eventually(func() error {
		return cmp.Or(expect(w.Breaker().Offer != nil, "%s has no offer", w.Name), w.Admits(size)())
	})
}

func TestRoadsOfASizeThatKills(t *testing.T) {
	t.Parallel()
	recreate := func(w *scenario.Workload) {
		w.Patch(`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
		w.Deploy()
	}
	for name, c := range map[string]struct {
		replicas int
		road     func(*scenario.Workload)
	}{
		"Deploy":           {4, (*scenario.Workload).Deploy},
		"DeployAllAtOnce":  {4, recreate},
		"ScaleUp":          {4, func(w *scenario.Workload) { w.Scale(8) }},
		"SingleDeployed":   {1, recreate},
		"SingleAndDrained": {1, (*scenario.Workload).DeletePods},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, scenario.Replicas(c.replicas), unreachable, failsWhenSmall(kubelet.OOMKilled, 0))
			s.Start(noProbe...)
			offer(s, web, small)

			c.road(web)

			web.Harmed(v1alpha1.ReasonOOMKilled, large)
		})
	}
}

func TestRoadOfASizeThatArrivedWhileNoUpdaterRan(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, scenario.Replicas(1), failsWhenSmall(kubelet.CrashLoop, 0))
	s.Start(noProbe...)
	offer(s, web, small)
	s.Updater.Kill()
	web.DeletePods()

	s.Eventually(web.Restarted(1))
	s.Updater.Start(noProbe...)

	web.Harmed(v1alpha1.ReasonCrashLoop, large)
}

func TestRoadsOnWhichNoPodMayBeTouched(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]scenario.Option{
		"Initial": scenario.Mode(vpav1.UpdateModeInitial),
		"Paused": scenario.VPA(func(vpa *vpav1.VerticalPodAutoscaler) {
			metav1.SetMetaDataAnnotation(&vpa.ObjectMeta, v1alpha1.AnnotationPaused, "true")
		}),
		"DoNotDisrupt": scenario.Pod(func(p *corev1.PodTemplateSpec) {
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.AnnotationDoNotDisrupt, "true")
		}),
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, scenario.Replicas(1), option, failsWhenSmall(kubelet.OOMKilled, 0))
			s.Start("--breaker-backoff-initial=1s")
			offer(s, web, small)

			web.DeletePods()

			told := web.Told(v1alpha1.ReasonRollbackNeedsDeletion)
			s.Must(expect(strings.HasSuffix(told.Message, web.Pods()[0].Name), "the event says: %s", told.Message))
			s.Eventually(web.Admits(large))
			s.Updater.Kill()
			s.Updater.Start("--breaker-backoff-initial=1s")
			web.Undisturbed()
			web.DeletePods()
			web.Harmed(v1alpha1.ReasonOOMKilled, large)
		})
	}
}

func TestRoadOfABadImageBlamesNoSize(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, unreachable)
	s.Start(noProbe...)
	offer(s, web, small)
	web.NewPodsAct(kubelet.Behaviour{Failure: kubelet.CrashLoop})

	web.Deploy()

	web.Told(v1alpha1.ReasonSizeCleared)
	// While the template fails at any size, no canary could tell anything.
	s.Must(web.Admits(large)())
	s.Eventually(func() error { return expect(web.Breaker().History == nil, "the history is %+v", web.Breaker().History) })
	evictions := web.Evictions()
	s.Throughout(2*scenario.Glance, func() error { return cmp.Or(web.Blameless(), web.EvictedAtMost(evictions)()) })
	s.NeverTripped()
}

func TestRollbackHoldsNoPodBelowARaisedTemplate(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, failsWhenSmall(kubelet.OOMKilled, 0))
	s.Start(noProbe...)
	web.Recommend(small)
	web.Harmed(v1alpha1.ReasonOOMKilled, large)
	// The webhook must see to it alone: the first pod comes before the updater could.
	s.Updater.Kill()

	web.Patch(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app","resources":` +
		`{"requests":{"cpu":"200m","memory":"1Gi"},"limits":{"memory":"1Gi"}}}]}}}}`)

	raised := size(large.CPU, "1Gi")
	s.Eventually(web.AllAt(raised))
	s.Updater.Start(noProbe...)
	s.Eventually(func() error {
		approved := web.Breaker().Approved
		return expect(approved.Size[0].Requests.Memory == 1<<30, "the approved size is %+v", approved)
	})
}

func TestRecordsCostNoWritesWhenRecommendationsMove(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, failsWhenSmall(kubelet.OOMKilled, 0))
	idle := s.Deployment("idle", scenario.Replicas(2))
	s.Start(noProbe...)
	idle.AwaitRecord()
	web.Recommend(small)
	web.Harmed(v1alpha1.ReasonOOMKilled, large)
	s.Eventually(func() error {
		b := web.Breaker()
		return expect(b.Disruptions == nil && b.Proven == nil, "not at rest: %+v", b)
	})
	versions := func() string { return web.Record().GetResourceVersion() + " " + idle.Record().GetResourceVersion() }
	before, cpu := versions(), 100

	s.Throughout(scenario.Glance, func() error {
		cpu = 100 + (cpu+1)%5
		recommendAll([]*scenario.Workload{web, idle}, size(fmt.Sprint(cpu, "m"), small.Memory))
		return expect(versions() == before, "a record is written again")
	})
}

func TestARaiseReachesThePodsOfACustomController(t *testing.T) {
	s := begin(t)
	web := s.Widget("web", scenario.Replicas(2))
	s.Start()
	web.Recommend(large)
	s.Eventually(web.AllAt(large))
	declares := func(memory v1alpha1.Bytes) func() error {
		return func() error {
			a := web.Breaker().Approved
			return expect(a.Declared != nil && a.Declared[0].Requests.Memory == memory, "the approved size is %+v", a)
		}
	}
	s.Eventually(declares(128 << 20))

	web.Patch(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app","resources":{"requests":{"cpu":"100m","memory":"1Gi"}}}]}}}}`)
	web.DeletePods()

	s.Eventually(web.AllAt(size(large.CPU, "1Gi")))
	s.Eventually(declares(1 << 30))
}
