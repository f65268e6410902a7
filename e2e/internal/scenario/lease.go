package scenario

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AwaitRenewals waits until the webhook has renewed its lease twice, so that an updater
// that is running now has seen it change.
func (s *Scenario) AwaitRenewals() {
	s.T.Helper()
	for range 2 {
		since := time.Now()
		s.Eventually(func() error { return Expect(s.LastRenewal().After(since), "the lease is not renewed") })
	}
}

// LastRenewal returns when the webhook last renewed its lease, or the zero time.
func (s *Scenario) LastRenewal() time.Time {
	s.T.Helper()
	if renewed := s.Lease("vpa-admission-controller").RenewTime; renewed != nil {
		return renewed.Time
	}
	return time.Time{}
}

// LeaseAge returns the time since LastRenewal.
func (s *Scenario) LeaseAge() time.Duration { return time.Since(s.LastRenewal()) }

// Lease returns a Lease of the servers' namespace, which is empty if there is none.
func (s *Scenario) Lease(name string) coordinationv1.LeaseSpec {
	s.T.Helper()
	lease, err := s.Cluster.Client.CoordinationV1().Leases(s.System).Get(s.T.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return coordinationv1.LeaseSpec{}
	}
	s.Must(err)
	return lease.Spec
}
