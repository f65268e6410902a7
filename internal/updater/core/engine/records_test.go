package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var cluster = types.NamespacedName{Namespace: "home", Name: v1alpha1.ClusterName}

// rig is a cluster whose workloads have no pods, and whose writes land when a test says so.
type rig struct {
	*Engine
	now      time.Time
	vpas     []types.NamespacedName
	template v1alpha1.Size
	unread   bool
	stored   map[types.NamespacedName]v1alpha1.Status
	pending  []*Job
}

type silent struct{}

func (silent) Workload(*vpav1.VerticalPodAutoscaler, *v1alpha1.Status, *decide.Decision) {}
func (silent) Removed(types.NamespacedName)                                              {}
func (silent) Cluster(_, _ *v1alpha1.Status)                                             {}

func (r *rig) Workload(key types.NamespacedName) (model.Workload, bool) {
	vpa := &vpav1.VerticalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	w := model.Workload{VPA: vpa, Judge: due.NewJudge(vpa, sizing.Limits{}), Declared: r.template}
	if r.unread {
		w.Target.Reason = v1alpha1.ReasonStarting
	}
	return w, slices.Contains(r.vpas, key)
}
func (*rig) Conditions() Conditions { return Conditions{} }
func (*rig) Detached() []Detached   { return nil }

func sizeOf(cpu v1alpha1.Millicores) v1alpha1.Size {
	return v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: cpu}}}
}

func newRig(vpas int) *rig {
	r := &rig{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), template: sizeOf(500), stored: map[types.NamespacedName]v1alpha1.Status{}}
	for i := range vpas {
		r.vpas = append(r.vpas, types.NamespacedName{Namespace: "shop", Name: fmt.Sprint("web-", i)})
	}
	r.lead()
	return r
}

func (r *rig) lead() {
	var records []Record
	for key, status := range r.stored {
		records = append(records, Record{Key: key, Status: status})
	}
	r.Engine = New(Config{Policy: model.Defaults(), MaxUnverified: 10, Cluster: cluster, Noise: func() float64 { return 0 }}, r, silent{}, records, r.vpas, r.now)
}

// run takes every step that is due after a time, and returns how many writes have landed.
// It shows each of them to a watcher first.
func (r *rig) run(after time.Duration, watcher func(*Job)) (writes int) {
	for r.now = r.now.Add(after); ; writes++ {
		for job, ok := r.Next(r.now); ok; job, ok = r.Next(r.now) {
			if job != nil {
				r.pending = append(r.pending, job)
			}
		}
		if len(r.pending) == 0 {
			return writes
		}
		job := r.pending[0]
		if watcher != nil {
			watcher(job)
		}
		if r.stored[job.Key] = *job.Save; job.Save.Format == 0 {
			delete(r.stored, job.Key)
		}
		r.pending = r.pending[1:]
		r.Finish(Receipt{Job: job, Saved: true}, r.now)
	}
}

func TestFirstWritesArePacedAndTheMarkerComesLast(t *testing.T) {
	r := newRig(20)
	writes := r.run(0, func(job *Job) {
		if len(r.pending) > mostFirstWrites || job.Key == cluster && len(r.stored) < len(r.vpas) {
			t.Errorf("%s is written with %d under way, and %d done", job.Key, len(r.pending), len(r.stored))
		}
	})
	if writes != 21 || r.stored[cluster].ApprovingSince.Time.IsZero() {
		t.Errorf("%d writes, and the cluster has %+v", writes, r.stored[cluster])
	}
	if writes := r.run(48*time.Hour, nil); writes != 0 || len(r.workloads) != 0 {
		t.Errorf("at rest: %d writes, and %d workloads in memory", writes, len(r.workloads))
	}
	if r.lead(); r.run(0, nil) > 1 {
		t.Error("a new leader writes more than the marker")
	}
}

func TestTheMarkerWaitsForTargetsThatAreNotReadYet(t *testing.T) {
	r := newRig(1)
	r.unread = true
	if r.run(0, nil); !r.stored[cluster].ApprovingSince.Time.IsZero() {
		t.Error("it is set before the first record")
	}
	r.unread = false
	r.Wake(r.vpas[0])
	if r.run(0, nil); r.stored[cluster].ApprovingSince.Time.IsZero() {
		t.Error("it is never set")
	}
}

func TestARecordOutlivesItsVPAByADay(t *testing.T) {
	for name, tc := range map[string]struct{ restarts, returns bool }{
		"it stays away": {}, "over a restart": {restarts: true}, "it comes back": {returns: true}, "it comes back to a new leader": {true, true},
	} {
		r := newRig(1)
		key := r.vpas[0]
		r.run(0, nil)
		// It is a size that the template would not give again.
		r.stored[key].Approved.Size = sizeOf(300)
		r.lead()
		r.run(0, nil)
		r.vpas = nil
		r.Wake(key)
		r.run(0, nil)
		if r.run(decide.KeptFor-time.Second, nil); r.stored[key].Approved == nil || !r.Deadline().Equal(r.now.Add(time.Second)) {
			t.Fatalf("%s: within the day it is %+v, and the next step is at %v", name, r.stored[key], r.Deadline())
		}
		if tc.returns {
			r.vpas = append(r.vpas, key)
			r.Wake(key)
		}
		if tc.restarts {
			r.lead()
		}
		r.run(0, nil)
		r.run(time.Second, nil)
		if s, kept := r.stored[key]; kept != tc.returns || kept && (!slices.Equal(s.Approved.Size, sizeOf(300)) || !s.UnmanagedSince.IsZero()) || len(r.workloads) != 0 {
			t.Errorf("%s: after the day it is %+v", name, s)
		}
	}
}
