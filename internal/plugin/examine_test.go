package plugin

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
)

func TestDoctorStakesNoLastPodOnAnAutoscaler(t *testing.T) {
	for _, tc := range []struct {
		replicas        int
		nodesGrow, fail bool
	}{{2, false, true}, {2, true, false}, {1, true, true}} {
		vpa := &vpav1.VerticalPodAutoscaler{}
		w := model.Workload{VPA: vpa, Judge: due.NewJudge(vpa, sizing.Limits{})}
		for i := range tc.replicas {
			w.Pods = append(w.Pods, &pods.Pod{UID: types.UID(fmt.Sprint(i)), Ready: true})
		}
		var d diagnosis
		d.weigh(model.NewFacts(new(model.Defaults()), &model.Snapshot{Workload: w}, model.State{}, time.Now()),
			model.Proof{Change: model.Change{Pod: w.Pods[0]}, Trial: &pods.Pod{Sized: true}, Misfit: "no node is that large", NodesGrow: tc.nodesGrow})
		if d.has(unsafe) != tc.fail {
			t.Errorf("%+v: got %v", tc, d.Findings)
		}
	}
}
