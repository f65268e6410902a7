package decide

import (
	"testing"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
)

// A new leader takes this step for every workload at once, so its garbage sets the updater's peak memory.
func BenchmarkStepOfAnIdleWorkload(b *testing.B) {
	f := newFixture(5)
	f.Declared = middle
	f.recommend(sizeOf(103))
	bounds := &f.VPA.Status.Recommendation.ContainerRecommendations[0]
	bounds.LowerBound, bounds.UpperBound = sizing.List(tiny[0].Requests), sizing.List(large[0].Requests)
	state := f.step(time.Hour, model.Result{}).State
	b.ReportAllocs()
	for b.Loop() {
		f.Judge = due.NewJudge(f.VPA, sizing.Limits{})
		CalmAfter(f.Snapshot, Step(&f.cfg, &f.Snapshot, state, model.Result{}, f.now))
	}
}
