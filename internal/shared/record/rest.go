package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Rest is all that a status at rest has, in a fifth of the memory.
type Rest struct {
	format         int
	state          v1alpha1.State
	approved       *v1alpha1.Approved
	offer          *v1alpha1.Offer
	history        []v1alpha1.Change
	conditions     []metav1.Condition
	unmanagedSince metav1.Time
}

// RestOf returns that part of a status.
func RestOf(s v1alpha1.Status) *Rest {
	return &Rest{s.Format, s.State, s.Approved, s.Offer, s.History, s.Conditions, s.UnmanagedSince}
}

// Status is the reverse of RestOf.
func (r Rest) Status() v1alpha1.Status {
	return v1alpha1.Status{Format: r.format, State: r.state, Approved: r.approved, Offer: r.offer, History: r.history, Conditions: r.conditions, UnmanagedSince: r.unmanagedSince}
}
