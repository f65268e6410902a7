package updater

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// idle is a cluster whose workloads need nothing. It counts the looks at them.
type idle struct{ looks int }

func (c *idle) Workload(types.NamespacedName) (model.Workload, bool) {
	c.looks++
	vpa := &vpav1.VerticalPodAutoscaler{}
	vpa.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeOff)}
	return model.Workload{VPA: vpa, Judge: due.NewJudge(vpa, sizing.Limits{})}, true
}

func (*idle) Conditions() engine.Conditions { return engine.Conditions{} }
func (*idle) Detached() []engine.Detached   { return nil }

type silent struct{}

func (silent) Workload(*vpav1.VerticalPodAutoscaler, *v1alpha1.Status, *decide.Decision) {}
func (silent) Removed(types.NamespacedName)                                              {}
func (silent) Cluster(_, _ *v1alpha1.Status)                                             {}

func TestTheEchoOfAWriteHidesNoOtherNews(t *testing.T) {
	web, cluster, u := types.NamespacedName{Name: "web"}, &idle{}, &updater{inbox: newInbox()}
	echo := engine.Record{Key: web, Status: v1alpha1.Status{Format: v1alpha1.Format, State: v1alpha1.StateClosed}}
	cfg := engine.Config{Policy: model.Defaults(), Cluster: types.NamespacedName{Name: v1alpha1.ClusterName}, Noise: func() float64 { return 0 }}
	e := engine.New(cfg, cluster, silent{}, []engine.Record{echo}, []types.NamespacedName{web}, time.Now())
	looks := func() int {
		cluster.looks = 0
		u.deliver(e)
		for stepped := true; stepped; {
			var job *engine.Job
			if job, stepped = e.Next(time.Now()); job != nil {
				e.Finish(engine.Receipt{Job: job, Saved: job.Save != nil}, time.Now())
			}
		}
		return cluster.looks
	}
	looks()

	if u.inbox.notice(&echo); looks() != 0 {
		t.Error("the echo alone costs a look")
	}
	u.inbox.wake(web)
	if u.inbox.notice(&echo); looks() == 0 {
		t.Error("a change that came with the echo is lost")
	}
}
