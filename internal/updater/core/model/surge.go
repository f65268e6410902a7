package model

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// SurgeMemory is what a workload's surges have taught.
type SurgeMemory struct {
	// BarredUntil is how long the stored NoSurge is believed.
	BarredUntil time.Time
	// NoQuotaForBoth means that the last dry run found no room for an extra pod, with none under way.
	NoQuotaForBoth bool
	// Stalled paces surges after one that came to nothing.
	Stalled Wait
}

// Retirement is what is known of the eviction that ends a surge.
type Retirement struct {
	// Since is when the replacement first passed.
	Since time.Time
	// Calls paces the eviction, and Sent means that the last may have been made.
	Calls Wait
	Sent  bool
}

// Surges reports whether the flags and the VPA ask for replacements to start first.
func (f Facts) Surges() bool {
	asked := f.Asked.Surge || f.Config.Surge && !f.Asked.NoSurge
	return asked && f.Config.On(GuardVerification) && f.Updates() && f.Mode != vpav1.UpdateModeInPlace
}

// WhyNoSurge says why a pod cannot surge, if so.
func (f Facts) WhyNoSurge(p *pods.Pod) string {
	switch g := f.Groups[p.Owner.UID]; {
	case !g.Deployment.NamesReplicaSet(p.Owner.Name, p.Labels):
		return "it is not of a ReplicaSet that a Deployment has made"
	case g.MaxSurge == 0:
		return "its Deployment has the strategy Recreate, or a maxSurge of 0"
	case f.Now.Before(f.Memory.Surge.BarredUntil):
		return f.Stored.NoSurge
	default:
		return ""
	}
}

// BarSurge has evictions stand in for a while.
func (f *Facts) BarSurge(why string, wait time.Duration) {
	f.Stored.NoSurge, f.Memory.Surge.BarredUntil = fmt.Sprintf("%.*s", maxMessage, why), f.Now.Add(wait)
}

// Serving counts a controller's available pods, detached ones too, less those that are on their way out by our doing.
func (f Facts) Serving(owner types.UID) (n int) {
	for _, p := range f.Pods {
		d := f.DisruptionOf(p.UID)
		leaving := d != nil && (d.Method == v1alpha1.MethodEvict || f.Memory.Tracks[p.UID].Retirement.Sent)
		if p.Owner.UID == owner && f.Available(p) && !leaving {
			n++
		}
	}
	return n
}

// ExtraPods counts a controller's pods that are detached, or about to be.
func (f Facts) ExtraPods(owner types.UID) (n int) {
	for _, p := range f.Pods {
		if d := f.DisruptionOf(p.UID); p.Owner.UID == owner && p.Live() && (p.Detached() || d != nil && d.Method == v1alpha1.MethodSurge) {
			n++
		}
	}
	return n
}
