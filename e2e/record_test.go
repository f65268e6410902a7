package e2e

import (
	"cmp"
	"testing"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// A record that cannot be read, or that no updater of ours looks after.

func TestUnreadableRecordIsLeftAloneAndLetsNoSizeThrough(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]string{
		"Damaged": `{format: 1, breaker: {retryAt: "2026-01-01T00:00:00Z"}}`, // open, with no start and no cause
		"Newer":   `{format: 99, later: {field: true}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(2))
			web.CreateVPA()
			remove := s.Apply(`{apiVersion: vpa-breaker.io/v1alpha1, kind: EvictionBreaker, metadata: {name: web, namespace: $NS}, status: ` + status + `}`)
			version := web.Record().GetResourceVersion()
			s.Start()
			changed := web.Exposed(scenario.Container, requestAbove(128))

			web.Recommend(large)

			web.Told(v1alpha1.ReasonStateDamaged)
			comesBackWhole(s, web, small, func() error { return cmp.Or(changed.AtMost(0)(), web.EvictedAtMost(0)()) })
			s.Must(expect(s.Updater.Metric(scenario.OpenMetric, "vpa=web", "reason="+string(v1alpha1.ReasonStateDamaged)) == 1, "no metric names the damage"))
			record := web.Record()
			s.Must(expect(record != nil && record.GetResourceVersion() == version, "the record is now %v", record))
			remove()
			web.Reaches(large, 2)
		})
	}
}

func TestSwitchingOffNeedsNoUpdater(t *testing.T) {
	t.Parallel()
	for name, switchOff := range map[string]func(*scenario.Workload){
		"ModeOff":    func(w *scenario.Workload) { w.SetMode(vpav1.UpdateModeOff) },
		"VPADeleted": (*scenario.Workload).DeleteVPA,
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(2))
			s.Start()
			approve(s, web, large)
			s.Updater.Kill()
			s.Must(web.Admits(large)())

			switchOff(web)

			s.Eventually(web.Admits(small))
			comesBackWhole(s, web, small, web.Admits(small))
		})
	}
}

func TestRecordLeftBehindMakesNoLoopWithUpstreamsUpdater(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]bool{"Approved": false, "Held": true} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(2))
			s.Start()
			approve(s, web, midsize)
			if held {
				web.Annotate(v1alpha1.AnnotationHold, "true")
				web.Recommend(large)
				web.Told(v1alpha1.ReasonHeld)
			}
			s.Updater.Stop()
			web.Recommend(large)
			twoRounds := web.EvictedAtMost(web.Evictions() + 2*web.Replicas)

			s.StartUpdater(tools.UpstreamUpdater)

			settles(s, web.AllAt(large), twoRounds)
			s.Must(web.AllAt(large)())
		})
	}
}
