//go:build slow

package node

import (
	"cmp"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// These run alone, since they are timed and a busy node reports an exit late.

func TestRescueOfAProgramWhoseNeedTriples(t *testing.T) {
	for name, replicas := range map[string]int{"SingleReplica": 1, "TwoReplicas": 2} {
		t.Run(name, func(t *testing.T) {
			s := scenario.WithRealNode(t)
			// The first start builds the programs, which must not count toward the peak.
			s.Start("--probation=3s", "--canary-soak=2s", "--admission-controller-status-lease-timeout=1m", "--in-place-skip-disruption-budget")
			// It holds 48Mi, and from that moment on three times as much.
			peak := time.Now().Add(75 * time.Second)
			web := s.Deployment("web", scenario.OnRealNode(), scenario.Replicas(replicas), scenario.Requests(scenario.Size{CPU: roomy.CPU, Memory: "96Mi"}),
				scenario.MemoryLimit(), inPlace, scenario.Acting(kubelet.Behaviour{Uses: "48Mi", TriplesAt: peak}))
			web.Recommend(roomy)
			web.Reaches(roomy, 0)
			s.Eventually(func() error { return expect(web.Breaker().Probation == nil, "it is on probation") })
			if replicas == 1 {
				web.SetMode(vpav1.UpdateModeRecreate)
			}
			s.Must(expect(time.Now().Before(peak), "the peak came before probation had ended"))

			web.Told(v1alpha1.ReasonRescued)

			var wellSince time.Time
			s.Within(2*time.Minute, func() error {
				for _, pod := range web.Pods() {
					has, _ := scenario.MemoryOf(pod, scenario.Container)
					if has.Limit <= 144 || web.Ready() < replicas {
						wellSince = time.Time{}
						return expect(false, "pod %s has %v, and %d are Ready", pod.Name, has, web.Ready())
					}
				}
				wellSince = cmp.Or(wellSince, time.Now())
				return expect(len(web.Pods()) == replicas && time.Since(wellSince) > 10*time.Second, "it has yet to stay up")
			})
			t.Logf("Ready again %v after the peak began", wellSince.Sub(peak).Round(time.Second))
			s.Must(cmp.Or(expect(wellSince.Sub(peak) < time.Minute, "that took over a minute"), web.Quiet()))
		})
	}
}

func TestRescueOfAProgramThatLeaksStopsAndPages(t *testing.T) {
	s := scenario.WithRealNode(t)
	web := deploy(s, scenario.Requests(roomy), scenario.MemoryLimit(), scenario.Acting(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "1Ti", FailAfter: 3 * time.Second}))

	web.CreateVPA()

	web.Pages(v1alpha1.ReasonMemoryLeak)
	rescues := s.Updater.Metric("vpa_breaker_rescues_total")
	s.Must(cmp.Or(expect(rescues == 3, "it was raised %v times", rescues), web.Admits(scenario.Size{CPU: roomy.CPU, Memory: "216Mi"})()))
}

func TestACanaryThatExitsOnceHasNotPassed(t *testing.T) {
	s := scenario.WithRealNode(t)
	web := s.Deployment("web", scenario.OnRealNode(), scenario.Replicas(3), scenario.Requests(roomy), scenario.MemoryLimit(),
		scenario.Acting(kubelet.Behaviour{Failure: kubelet.CrashOnce, FailBelow: need, FailAfter: 2 * time.Second}))
	s.Start("--canary-soak=10s", "--breaker-backoff-initial=1h", "--breaker-backoff-max=1h", "--admission-controller-status-lease-timeout=1m")

	web.Recommend(tight)

	s.Eventually(func() error { return expect(web.Breaker().Doubt != nil, "the canary has no verdict") })
	s.Throughout(30*time.Second, func() error { return cmp.Or(web.EvictedAtMost(1)(), web.Admits(roomy)()) })
}
