package scenario

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Record returns the workload's EvictionBreaker as it is stored, or nil. Unlike Breaker, it reads one of any format.
func (w *Workload) Record() *unstructured.Unstructured {
	s := w.s
	s.T.Helper()
	record, err := s.Cluster.Dynamic.Resource(v1alpha1.Resource).Namespace(w.Namespace).Get(s.T.Context(), w.vpa.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Must(err)
	return record
}

// Recorded checks that the workload has a record in the format that holds an approved size.
func (w *Workload) Recorded() error {
	record := w.Record()
	if record == nil {
		return Expect(false, "%s has no record", w.Name)
	}
	format, _, _ := unstructured.NestedInt64(record.Object, "status", "format")
	return Expect(format == 2, "the record of %s has the format %d", w.Name, format)
}

// AwaitRecord creates the VPA, and waits until the updater has recorded the workload.
func (w *Workload) AwaitRecord() {
	w.s.T.Helper()
	w.CreateVPA()
	w.s.Eventually(w.Recorded)
}
