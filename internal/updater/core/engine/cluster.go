package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/breaker"
)

// stepCluster keeps the cluster's EvictionBreaker in line with the ledger and the world.
func (e *Engine) stepCluster(now time.Time) *Job {
	w := &e.cluster
	if e.sweep.underWay {
		e.sweep.finish(w.result.Failure, now, e.cfg.Noise())
	} else if f := w.result.Failure; f != nil && !f.Shared {
		e.clusterRetry = e.clusterRetry.Trip(now, breaker.API, e.cfg.Noise())
	}
	w.result = model.Result{}

	reset := e.source.Conditions().Controls.Reset
	wake := e.ledger.Tend(reset, now)
	for _, t := range []time.Time{e.shrinks.Tend(reset, now), e.api.deadline(now), e.clusterRetry.RetryAt, e.caughtUpAt, e.sweep.wait.RetryAt} {
		if t.After(now) && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
	}
	e.agenda.wakeAt(e.cfg.Cluster, wake)

	before := w.state.Stored
	w.state.Stored = *before.DeepCopy()
	status := &w.state.Stored
	if !e.firsts.announced && e.firsts.done() && !e.world.API.Set() || e.firsts.announced && status.ApprovingSince.IsZero() {
		e.firsts.announced, status.ApprovingSince = true, metav1.NewTime(now)
	}
	e.ledger.Store(status)
	e.shrinks.StoreShrinking(status)
	// When the API server is down all of these hold, and the first is the cause.
	hold := cmp.Or(e.world.Fault, e.api.lasting(), e.world.Stale, e.world.Lease)
	if b := ledger.Shrinking(*status).Breaker; !b.RetryAt.IsZero() && !hold.Fault() {
		hold = model.ShrinkingStopped(b.Message, true)
	}
	hold.Cluster = false
	model.Summarize(status, hold, now)
	e.report.Cluster(&before, status)
	shrinkingChanged := !slices.Equal(openScopes(*ledger.Shrinking(before)), openScopes(*ledger.Shrinking(*status)))
	if shrinkingChanged || !slices.Equal(openScopes(before), openScopes(*status)) {
		e.wakeActive()
	}
	if shrinkingChanged {
		e.wakeIdle()
	}

	if save := e.unsaved(w); save != nil && e.clusterRetry.State(now) != breaker.Open {
		return &Job{Key: e.cfg.Cluster, Save: save}
	}
	if e.clusterRetry.State(now) == breaker.HalfOpen {
		e.clusterRetry = e.clusterRetry.Close(now)
	}
	return e.giveBackStrays(now)
}

// endProbedWaits ends the wait of the shared breakers for which a workload's
// stored disruption is the probe. By a clock that is behind the last leader's they
// would still be open, and the probe's failure would not count.
func endProbedWaits(cluster *v1alpha1.Status, namespace string, began []metav1.Time, now time.Time) {
	end := func(b *v1alpha1.Breaker) {
		if b.RetryAt.After(now) && slices.ContainsFunc(began, func(at metav1.Time) bool { return !at.Before(&b.RetryAt) }) {
			b.RetryAt.Time = now
		}
	}
	end(&cluster.Breaker)
	if b, known := cluster.Namespaces[namespace]; known {
		end(&b)
		cluster.Namespaces[namespace] = b
	}
}

// openScopes lists the namespaces whose breakers are open, and "" for the cluster's.
func openScopes(s v1alpha1.Status) []string {
	var open []string
	if !s.Breaker.RetryAt.IsZero() {
		open = append(open, "")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Namespaces)) {
		if b := s.Namespaces[name]; !b.RetryAt.IsZero() {
			open = append(open, name)
		}
	}
	return open
}

// wakeActive wakes the workloads that have something to do, in turn.
func (e *Engine) wakeActive() {
	var keys []types.NamespacedName
	for key, w := range e.workloads {
		if w.active {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, compareKeys)
	next, found := slices.BinarySearchFunc(keys, e.api.failed, compareKeys)
	if found {
		next++
	}
	for _, key := range slices.Concat(keys[next:], keys[:next]) {
		e.Wake(key)
	}
}

// wakeIdle wakes the other workloads, whose offers may have to change.
func (e *Engine) wakeIdle() {
	keys := slices.Collect(maps.Keys(e.resting))
	for key, w := range e.workloads {
		if !w.active {
			keys = append(keys, key)
		}
	}
	for _, key := range slices.SortedFunc(slices.Values(keys), compareKeys) {
		e.Wake(key)
	}
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
