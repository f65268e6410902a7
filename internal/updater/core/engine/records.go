package engine

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// mostFirstWrites keeps a fleet's first records from standing in the way of a write that is urgent.
const mostFirstWrites = 2

// firstWrites paces those. Each gives a workload its first approved size.
type firstWrites struct {
	underWay int
	waiting  agenda
	// unread holds the workloads whose target has yet to be read.
	unread map[types.NamespacedName]bool
	// announced means that the cluster's record says that all have had their turn.
	announced bool
}

// begin reports whether a write may begin now. If not, the workload is woken in its turn.
func (f *firstWrites) begin(key types.NamespacedName) bool {
	if f.underWay >= mostFirstWrites {
		f.waiting.add(key)
		return false
	}
	f.underWay++
	return true
}

// due returns the workload whose turn it is, if any.
func (f *firstWrites) due() []types.NamespacedName {
	if f.underWay < mostFirstWrites {
		if key, ok := f.waiting.next(time.Time{}); ok {
			return []types.NamespacedName{key}
		}
	}
	return nil
}

func (f *firstWrites) noteUnread(key types.NamespacedName, unread bool) {
	if delete(f.unread, key); unread && !f.announced {
		model.Put(&f.unread, key, true)
	}
}

func (f *firstWrites) done() bool {
	return f.underWay == 0 && len(f.waiting.ready) == 0 && len(f.unread) == 0
}

// orphanRetry paces the writes of such a record that are refused, as in a namespace that is being deleted.
const orphanRetry = 30 * time.Second

// stepOrphan keeps a record whose VPA has gone for a while, in case that comes back.
func (e *Engine) stepOrphan(key types.NamespacedName, w *workload, now time.Time) *Job {
	e.ledger.Remove(key, now)
	e.shrinks.Remove(key, now)
	e.report.Removed(key)
	s, retryAt := *w.state.Stored.DeepCopy(), w.state.Memory.Calls.RetryAt
	if w.result.Failure != nil {
		retryAt = now.Add(orphanRetry)
	}
	s.Disruptions, s.Seen, s.Offer, s.Trial = nil, v1alpha1.Watermark{}, nil, nil
	if s.UnmanagedSince.IsZero() {
		s.UnmanagedSince = metav1.NewTime(now)
	}
	end := s.UnmanagedSince.Add(decide.KeptFor)
	// The cluster's record of another installation has no VPA either.
	foreign := key.Name == v1alpha1.ClusterName
	if s.Format = v1alpha1.Format; w.saved.Format == 0 || !now.Before(end) {
		s, end = v1alpha1.Status{}, time.Time{}
	}
	w.state, w.result, w.active = model.State{Stored: s}, model.Result{}, false
	w.state.Memory.Calls.RetryAt = retryAt
	switch save := e.unsaved(w); {
	case foreign, save == nil && s.Format == 0 && w.damage == "" && !w.unsure && w.saved.Format == 0, e.cfg.Policy.Shadow:
		delete(e.workloads, key)
		e.agenda.wakeAt(key, time.Time{})
	case save == nil:
		e.agenda.wakeAt(key, end)
	case now.Before(retryAt):
		e.agenda.wakeAt(key, retryAt)
	default:
		return &Job{Key: key, Save: save}
	}
	return nil
}
