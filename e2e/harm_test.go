package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A smaller size does harm, and seldom says OOMKilled.

// shrinkable returns four large pods with a memory limit.
func shrinkable(s *scenario.Scenario, opts ...scenario.Option) *scenario.Workload {
	s.T.Helper()
	return s.Deployment("web", append([]scenario.Option{scenario.Replicas(4), scenario.Requests(large), scenario.MemoryLimit()}, opts...)...)
}

// failsWhenSmall makes pods fail after some time at the small size.
func failsWhenSmall(failure kubelet.Failure, after time.Duration) scenario.Option {
	return scenario.Acting(kubelet.Behaviour{Failure: failure, FailBelow: "256Mi", FailAfter: after})
}

// withProbes puts the probes into the spec that explain a kill. The simulated kubelet runs none.
var withProbes = scenario.Pod(func(p *corev1.PodTemplateSpec) {
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}}
	c := &p.Spec.Containers[0]
	c.StartupProbe, c.LivenessProbe, c.ReadinessProbe = probe, probe, probe
})

func TestHarmThatShowsAfterTheSoakIsRolledBack(t *testing.T) {
	t.Parallel()
	const container, count = `\bapp\b`, `\b[3-9]\b`
	for name, c := range map[string]struct {
		failure  kubelet.Failure
		options  []scenario.Option
		reason   v1alpha1.Reason
		evidence []string
	}{
		"Exit1":          {kubelet.CrashLoop, nil, v1alpha1.ReasonCrashLoop, []string{container, `\b1\b`, count}},
		"Exit137":        {kubelet.Killed, nil, v1alpha1.ReasonOOMKilled, []string{container, `\b137\b`}},
		"Liveness":       {kubelet.Hangs, []scenario.Option{withProbes}, v1alpha1.ReasonCrashLoop, []string{container, `\b137\b`, count}},
		"Flapping":       {kubelet.Flaps, []scenario.Option{withProbes}, v1alpha1.ReasonReadinessFlapping, []string{count}},
		"EvictedCleanly": {kubelet.EvictedCleanly, nil, v1alpha1.ReasonMemoryPressure, []string{"memory"}},
		"Evicted":        {kubelet.EvictedForMemory, nil, v1alpha1.ReasonMemoryPressure, []string{"memory"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, c.options...)
			s.Start(noProbe...)
			// A pod that the update has not reached would rightly keep its CPU too.
			web.Recommend(small)
			web.Reaches(small, web.Replicas)

			web.Act(kubelet.Behaviour{Failure: c.failure, FailBelow: "256Mi", FailAfter: 4 * time.Second})

			back := large
			if c.reason == v1alpha1.ReasonOOMKilled || c.reason == v1alpha1.ReasonMemoryPressure {
				back = memoryBack
			}
			web.Harmed(c.reason, back, c.evidence...)
		})
	}
}

func TestHarmOfARefusedShrinkCostsNoPod(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, inPlaceOrRecreate, scenario.Acting(kubelet.Behaviour{Uses: "300Mi"}))
	s.Start(noProbe...)

	web.Recommend(small)

	web.Harmed(v1alpha1.ReasonResizeRefused, large, "uses more memory")
	s.Throughout(scenario.Glance, resizedAtMost(web, 2))
}

func TestHarmOfAContainerThatCannotStartIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	// If all containers have limits, the sandbox fails, and only an event on the pod tells of it.
	for name, options := range map[string][]scenario.Option{"Sandbox": nil, "Container": {scenario.InitContainer("helper")}} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := shrinkable(s, append(options, scenario.Acting(kubelet.Behaviour{Failure: kubelet.StartError, FailBelow: "4Mi"}))...)
			s.Start(append([]string{"--replacement-timeout=1h"}, noProbe...)...)

			web.Recommend(size("500m", "1M"))

			web.Harmed(v1alpha1.ReasonStartFailed, large, "OCI runtime create failed")
			s.Must(web.EvictedAtMost(2)())
		})
	}
}

func TestHarmOfAPodThatCannotStartAgainIsRolledBack(t *testing.T) {
	s := begin(t)
	web := shrinkable(s, scenario.Limits(large), inPlaceOrRecreate, withProbes,
		scenario.Acting(kubelet.Behaviour{Failure: kubelet.StartsTooSlowly, FailBelowCPU: "200m", FailAfter: 4 * time.Second}))
	s.Start(noProbe...)

	web.Recommend(size("100m", large.Memory))

	web.Harmed(v1alpha1.ReasonCrashLoop, large, `\bapp\b`)
}

func TestHarmIsSuspectedOfACanaryThatRestarts(t *testing.T) {
	const soak = 6 * time.Second
	s := begin(t)
	web := shrinkable(s)
	s.Start("--canary-soak=" + soak.String())
	web.Recommend(small)
	canary := web.Canary(small)

	web.ActOn(canary, kubelet.Behaviour{Failure: kubelet.CrashOnce})

	s.Throughout(soak*3/2, web.EvictedAtMost(1))
	web.EventuallyBlameless(web.AllAt(small))
}

// onProbation returns a workload whose pods have all just been shrunk.
func onProbation(s *scenario.Scenario, opts ...scenario.Option) *scenario.Workload {
	s.T.Helper()
	web := shrinkable(s, opts...)
	s.Start(noProbe...)
	web.Recommend(small)
	web.Updated(small)
	return web
}

func TestHarmInProbationIsRolledBackDuringADeploy(t *testing.T) {
	s := begin(t)
	web := onProbation(s)
	web.NewPodsAct(kubelet.Behaviour{ReadyAfter: kubelet.Forever})
	web.Patch(`{"spec":{"template":{"metadata":{"annotations":{"example.test/release":"2"}}}}}`)
	s.Eventually(func() error { return expect(len(web.Pods()) > web.Replicas, "the deploy has not begun") })

	killed := kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"}
	web.Act(killed)
	for _, pod := range web.Pods() {
		web.ActOn(pod, killed)
	}

	web.Harmed(v1alpha1.ReasonOOMKilled, memoryBack)
}

func TestHarmInProbationIsRolledBackInPlaceUnderABudget(t *testing.T) {
	s := begin(t)
	web := onProbation(s)
	incident.SetBudget(s, "web", "maxUnavailable: 1")

	web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"})

	web.Harmed(v1alpha1.ReasonOOMKilled, memoryBack)
	s.Must(expect(web.Resizes() > 0, "no pod was resized"))
}
