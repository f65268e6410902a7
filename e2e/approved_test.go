package e2e

import (
	"cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// New pods get the approved size, and only a canary tries another.

func TestUntriedSizeReachesTheCanaryAlone(t *testing.T) {
	t.Parallel()
	for name, road := range map[string]func(*scenario.Scenario, *scenario.Workload){
		"ScaleUp": func(_ *scenario.Scenario, w *scenario.Workload) { w.Scale(20) },
		"NodeLost": func(s *scenario.Scenario, w *scenario.Workload) {
			for _, p := range w.Pods() {
				if large.Is(p.Spec.Containers[0].Resources.Requests) {
					s.Must(s.Cluster.Client.CoreV1().Pods(p.Namespace).Delete(s.T.Context(), p.Name, metav1.DeleteOptions{}))
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, scenario.Replicas(6))
			web.NewPodsAct(kubelet.Behaviour{ReadyAfter: 4 * time.Second, Failure: kubelet.OOMKilled, FailBelow: "256Mi", FailAfter: 3 * time.Second})
			s.Start(noProbe...)
			web.AwaitRecord()
			tried := web.Exposed(scenario.Container, requestBelow(512))
			web.Recommend(starving)
			s.Eventually(tried.Any)

			road(s, web)

			settles(s, func() error { return cmp.Or(isNamed(web, v1alpha1.ReasonOOMKilled)(), web.AllAt(large)()) }, tried.AtMost(1))
		})
	}
}

func TestApprovedSizeNeedsNoUpdater(t *testing.T) {
	t.Parallel()
	for name, keep := range map[string]func(*scenario.Scenario, *scenario.Workload){
		"Rollback": starveAndRollBack,
		"Hold": func(_ *scenario.Scenario, w *scenario.Workload) {
			w.Annotate(v1alpha1.AnnotationHold, "true")
			w.Recommend(starving)
			w.Told(v1alpha1.ReasonHeld)
		},
		"Freeze": func(s *scenario.Scenario, w *scenario.Workload) {
			govern(s, "sale", `freezes: [{until: "2999-01-01 0:00"}]`)
			w.Recommend(starving)
			w.Told(v1alpha1.ReasonFrozen)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			// The template's size kills too, so a webhook that does nothing fails.
			web := s.Deployment("web", scenario.Replicas(3), scenario.MemoryLimit())
			s.Start(shortProbation...)
			approve(s, web, large)
			s.Eventually(historyIsSettled(s, web))
			web.Act(diesBelow256)
			keep(s, web)
			s.Eventually(web.Admits(large))

			s.Updater.Kill()
			s.Webhook.Kill()
			s.Webhook.Start()
			s.AwaitRoute(s.Namespace, true)

			s.Throughout(scenario.Glance, web.AllAt(large))
			comesBackWhole(s, web, large, web.Exposed(scenario.Container, requestBelow(512)).AtMost(0))
		})
	}
}

func TestApprovedSizeOutlivesEveryPod(t *testing.T) {
	t.Parallel()
	tooLittle := size(large.CPU, "200Mi")
	for name, lose := range map[string]func(*scenario.Scenario, *scenario.Workload){
		"RestartedWithTheUpdater": func(s *scenario.Scenario, w *scenario.Workload) {
			s.Updater.Kill()
			w.Recommend(tooLittle)
			replaced := replacedSinceNow(w)
			w.DeletePods()
			s.Eventually(func() error { return cmp.Or(replaced(), expect(len(w.Pods()) == w.Replicas, "pods are missing")) })
			s.Updater.Start(shortProbation...)
		},
		"SleptAtZero": func(s *scenario.Scenario, w *scenario.Workload) {
			w.Scale(0)
			s.Eventually(w.AllAt(large))
			s.Updater.Kill()
			w.Recommend(tooLittle)
			s.Updater.Start(shortProbation...)
			w.Scale(2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(2), scenario.MemoryLimit())
			s.Start(shortProbation...)
			approve(s, web, large)
			s.Eventually(historyIsSettled(s, web))
			web.Act(diesBelow256)
			tried := web.Exposed(scenario.Container, requestBelow(512))

			lose(s, web)

			s.Eventually(func() error { return cmp.Or(web.AllAt(large)(), isNamed(web, v1alpha1.ReasonOOMKilled)()) })
			s.Must(tried.AtMost(1)())
		})
	}
}

func TestRollbackOutlivesItsVPA(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rollBack func(*scenario.Scenario, *scenario.Workload)
		reported func(*scenario.Workload) error
	}{
		"Automatic": {starveAndRollBack, func(w *scenario.Workload) error { return isNamed(w, v1alpha1.ReasonOOMKilled)() }},
		"ByAPerson": {func(s *scenario.Scenario, w *scenario.Workload) {
			approve(s, w, starving)
			s.Eventually(historyIsSettled(s, w))
			w.Annotate(v1alpha1.AnnotationRollback, "true")
			s.Eventually(func() error { return cmp.Or(w.AllAt(large)(), w.Admits(large)()) })
		}, (*scenario.Workload).Closed},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, scenario.Replicas(2))
			s.Start(shortProbation...)
			web.AwaitRecord()
			c.rollBack(s, web)
			web.DeleteVPA()
			s.Throughout(scenario.Glance, web.AllAt(large))
			tried, spared := web.Exposed(scenario.Container, requestBelow(512)), web.EvictedAtMost(web.Evictions())

			web.Recommend(starving)

			bound := func() error { return cmp.Or(tried.AtMost(0)(), spared()) }
			s.Throughout(scenario.Glance, bound)
			s.Eventually(func() error { return c.reported(web) })
			comesBackWhole(s, web, large, bound)
			s.Must(expect(len(listedChanges(s, "", web)) > 0, "the history is lost"))
		})
	}
}

func TestWhatIsNotUnderstoodChangesNoSize(t *testing.T) {
	t.Parallel()
	for name, mistake := range map[string]func(*scenario.Scenario, *scenario.Workload){
		"HoldWithAPolicysTime": func(_ *scenario.Scenario, w *scenario.Workload) {
			w.Annotate(v1alpha1.AnnotationHold, time.Now().AddDate(0, 0, 7).Format("2006-01-02 15:04"))
		},
		"Policy": func(s *scenario.Scenario, _ *scenario.Workload) { govern(s, "typed", "timeZone: Europe/Brelin") },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(3))
			s.Start()
			web.AwaitRecord()
			changed := web.Exposed(scenario.Container, requestAbove(128))
			mistake(s, web)
			web.Recommend(large)
			web.Undisturbed()
			replaced := replacedSinceNow(web)

			web.Deploy()

			settles(s, func() error { return cmp.Or(replaced(), web.AllAt(small)()) }, changed.AtMost(0))
		})
	}
}

func TestCutsInPlaceFinishForPodsThatCameAfterTheirVPA(t *testing.T) {
	s := begin(t)
	before, after := size("50m", small.Memory), size("15m", small.Memory)
	all := fleet(s, 10, []string{s.Namespace}, scenario.Replicas(0), scenario.Requests(before), inPlaceOrRecreate)
	s.Start()
	for _, w := range all {
		w.CreateVPA()
		w.Scale(2)
	}
	allAt := func(z scenario.Size) func() error {
		return func() error {
			var behind []string
			for _, w := range all {
				if w.AllAt(z)() != nil {
					behind = append(behind, w.Name)
				}
			}
			return expect(len(behind) == 0, "%v are not at %v", behind, z)
		}
	}
	s.Eventually(allAt(before))

	recommendAll(all, after)

	s.Eventually(allAt(after))
	s.Must(expect(len(s.Evictions()) == 0, "a pod was evicted"))
	s.NeverTripped()
}

func TestCronJobsCanaryPassesOnlyBySucceeding(t *testing.T) {
	s := begin(t)
	nightly := s.CronJob("nightly", scenario.Requests(large), scenario.MemoryLimit())
	nightly.Patch(`{"spec":{"schedule":"0 0 29 2 *","successfulJobsHistoryLimit":10}}`)
	runsAt := func(want scenario.Size) *corev1.Pod {
		t.Helper()
		pod := nightly.RunNow()
		got := pod.Spec.Containers[0].Resources.Requests
		s.Must(expect(want.Is(got), "a run got %v, not %v", scenario.SizeOf(got), want))
		return pod
	}
	succeed := func(pod *corev1.Pod) { nightly.ActOn(pod, kubelet.Behaviour{CompleteAfter: time.Millisecond}) }
	succeed(runsAt(large))
	s.Eventually(nightly.AllAt(large)) // it has no replicas, so this waits for the run to end
	s.Start()
	nightly.AwaitRecord()
	nightly.Recommend(starving)
	s.Eventually(nightly.Admits(starving))

	canary := runsAt(starving)

	// It stays Ready for several soaks, which proves nothing of a Job.
	s.Throughout(scenario.Glance, nightly.EvictedAtMost(0))
	runsAt(large)
	succeed(canary)
	s.Eventually(nightly.Admits(starving))
	runsAt(starving)
	runsAt(starving)
	s.Must(nightly.EvictedAtMost(0)())
}
