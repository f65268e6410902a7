package sim

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/store"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// stored is an EvictionBreaker as the API server has it.
type stored struct {
	store.Object
	json document
	// unwritten means that Status is ahead of json.
	unwritten bool
	// serving has what each replica of the webhook makes of it.
	serving [2]*record.Serving
}

// save stores a status. Encoding costs as much as the rest of a seed, so most seeds put that off until it is read.
func (s *Sim) save(key types.NamespacedName, status *v1alpha1.Status) {
	s.watch.wrote(s, key)
	if status.Format == 0 {
		delete(s.store, key)
		return
	}
	now := s.store[key]
	if w, o, was := s.workload(key), status.Offer, now.Status.Offer; w != nil && o != nil && (was == nil || was.Attempt != o.Attempt) {
		w.history.sizes.attempts++
	}
	for i, before := range now.serving {
		now.serving[i] = record.Serve(*status, before)
	}
	now.Key, now.Status, now.unwritten = key, *status, true
	if s.store[key] = now; !s.lazy {
		s.flush(key)
	}
}

// flush writes a status as the real store does, and applies that as the API server does.
func (s *Sim) flush(key types.NamespacedName) {
	if now := s.store[key]; !now.unwritten {
		return
	} else if body, err := now.Encode(key.Name, &now.Status); err != nil {
		s.failf("the state of %s cannot be stored: %v", key, err)
	} else if damage := s.patch(key, body).Damage; damage != "" {
		s.failf("the updater cannot read what it wrote: %s", damage)
	}
}

// patch also creates, since a whole object is a patch of none.
func (s *Sim) patch(key types.NamespacedName, body []byte) engine.Record {
	patched, err := s.store[key].json.merged(body)
	if err != nil {
		s.failf("the patch of %s is no JSON: %v", key, err)
	}
	now := s.decode(key, patched)
	for i, before := range s.store[key].serving {
		now.serving[i] = record.Read(patched.appendTo(nil), before)
	}
	s.store[key] = now
	return s.store[key].Record
}

func (s *Sim) decode(key types.NamespacedName, d document) stored {
	var meta metav1.ObjectMeta
	if err := json.Unmarshal(d.fields["metadata"].appendTo(nil), &meta); err != nil {
		s.failf("the state of %s has no metadata: %v", key, err)
	}
	// The model has no conflicts, so one version will do.
	meta.Namespace, meta.ResourceVersion = key.Namespace, "1"
	return stored{Object: *store.Decode(&meta, d.appendTo(make([]byte, 0, 2048))), json: d}
}

// damageState is a person's edit that the updater cannot read.
func (w *workload) damageState() {
	w.s.notice(w.s.patch(w.key, fmt.Appendf(nil, `{"metadata":{"name":%q},"status":{"format":-1}}`, w.key.Name)))
}

func (w *workload) deleteState() {
	delete(w.s.store, w.key)
	w.s.notice(engine.Record{Key: w.key})
}

// notice is the watch of EvictionBreakers.
func (s *Sim) notice(news engine.Record) {
	if p := s.updater; p != nil {
		p.engine.Notice(news, p.now())
	}
}
