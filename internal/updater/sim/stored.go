package sim

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/store"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// stored is an EvictionBreaker as the API server has it. It is decoded once for
// each write, since the webhook and the checks read it far more often.
type stored struct {
	store.Object
	json document
}

// save writes a status as the real store does, and applies that as the API server does.
func (s *Sim) save(key types.NamespacedName, vpa *vpav1.VerticalPodAutoscaler, status *v1alpha1.Status) {
	if status.Format == 0 {
		delete(s.store, key)
		return
	}
	old := s.store[key]
	old.Key = key
	body, err := old.Encode(vpa, status)
	if err != nil {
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
	s.store[key] = s.decode(key, patched)
	return s.store[key].Record
}

func (s *Sim) decode(key types.NamespacedName, d document) stored {
	var meta metav1.ObjectMeta
	if err := json.Unmarshal(d.fields["metadata"].appendTo(nil), &meta); err != nil {
		s.failf("the state of %s has no metadata: %v", key, err)
	}
	// The model has no conflicts, so one version will do.
	meta.Namespace, meta.ResourceVersion = key.Namespace, "1"
	return stored{*store.Decode(&meta, d.appendTo(make([]byte, 0, 2048))), d}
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
func (s *Sim) notice(record engine.Record) {
	if p := s.updater; p != nil {
		p.engine.Notice(&record, p.now())
	}
}
