package e2e

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A person changes the template's containers or their size.

// limitedContainer has a memory limit that equals its request.
func limitedContainer(name string, requests scenario.Size) corev1.Container {
	c := scenario.NewContainer(name, requests)
	c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: *c.Resources.Requests.Memory()}
	return c
}

// deployAllAtOnce leaves no old pod to serve if the new ones fail.
func deployAllAtOnce(w *scenario.Workload, containers ...corev1.Container) {
	w.Patch(`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
	w.SetContainers(containers...)
}

func TestUnknownContainerRunsAsItsTemplateHasIt(t *testing.T) {
	t.Parallel()
	const unknown = "proxy"
	added := []corev1.Container{limitedContainer(scenario.Container, large), limitedContainer(unknown, large)}
	for name, c := range map[string]struct {
		containers []corev1.Container
		rolledBack bool
	}{
		"Added": {added, false}, "Renamed": {added[1:], false}, "AddedAfterARollback": {added, true}, "RenamedAfterARollback": {added[1:], true},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, scenario.Replicas(3), scenario.Acting(diesBelow256))
			s.Start(noProbe...)
			web.AwaitRecord()
			targets := map[string]scenario.Size{scenario.Container: large, unknown: starving}
			if c.rolledBack {
				starveAndRollBack(s, web)
				targets[scenario.Container] = starving
			}
			web.RecommendEach(targets)
			tried := web.Exposed(unknown, requestBelow(512))

			deployAllAtOnce(web, c.containers...)

			whole := web.AllHave(unknown, scenario.Mi(512))
			s.Eventually(whole)
			if !c.rolledBack {
				s.Eventually(tried.Any)
				s.Eventually(isNamed(web, v1alpha1.ReasonOOMKilled))
			}
			settles(s, whole, tried.AtMost(1))
		})
	}
}

func TestLimitThatADeployAddsIsNotCut(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(3), scenario.Requests(large), scenario.Acting(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "300Mi"}))
	s.Start(noProbe...)
	approve(s, web, starving)
	cut := web.Exposed(scenario.Container, func(m scenario.Memory) bool { return m.Limit != 0 && m.Limit < 512 })
	unlimited := replacedSinceNow(web)

	deployAllAtOnce(web, limitedContainer(scenario.Container, large))

	settles(s, func() error { return cmp.Or(unlimited(), web.Whole()) }, cut.AtMost(0))
	for _, p := range web.Pods() {
		memory, _ := scenario.MemoryOf(p, scenario.Container)
		s.Must(expect(memory.Limit == 512, "pod %s has %v", p.Name, memory))
	}
}

func TestRaisedTemplateReachesNewPodsAtOnce(t *testing.T) {
	s := begin(t)
	tight := size(large.CPU, "256Mi")
	web := s.Deployment("web", scenario.Replicas(3), scenario.Requests(tight), scenario.MemoryLimit())
	s.Start(noProbe...)
	web.AwaitRecord()
	web.Recommend(tight)
	firstPodsOnly := web.Exposed(scenario.Container, requestBelow(257)).AtMost(web.Replicas)
	web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "1Gi"})
	s.Eventually(func() error { return expect(web.Ready() == 0, "%d pods are Ready", web.Ready()) })

	web.SetContainers(limitedContainer(scenario.Container, size(large.CPU, "1Gi")))

	raised := web.AllHave(scenario.Container, scenario.Mi(1024))
	settles(s, raised, firstPodsOnly)
	s.Must(raised())
}
