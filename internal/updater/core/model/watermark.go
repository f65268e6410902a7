package model

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// MostYoung is how many of the youngest pods are remembered by UID, and not by date.
// An API server's clock may go back, and a replacement that is taken for an old
// pod is never verified.
const MostYoung = 64

// IsNew reports whether a pod has appeared since the watermark was set.
func (f Facts) IsNew(p *pods.Pod) bool {
	seen := &f.Stored.Seen
	return !p.Created.Before(seen.Time.Time) && !slices.Contains(seen.Pods, p.UID)
}

// Watermark returns the one by which every pod that the cache shows is an old one.
func (f Facts) Watermark() v1alpha1.Watermark {
	if !slices.ContainsFunc(f.Pods, f.IsNew) {
		return f.Stored.Seen
	}
	seen := v1alpha1.Watermark{Time: metav1.NewTime(f.oldBefore())}
	for _, p := range f.Pods {
		if !p.Created.Before(seen.Time.Time) {
			seen.Pods = append(seen.Pods, p.UID)
		}
	}
	return seen
}

// oldBefore returns the date that keeps a large workload's list of UIDs short. It
// lies before every disruption under way, even if pods are dated in the future.
func (f Facts) oldBefore() time.Time {
	if len(f.Pods) <= MostYoung {
		return time.Time{}
	}
	youngest := slices.SortedFunc(slices.Values(f.Pods), func(a, b *pods.Pod) int { return b.Created.Compare(a.Created) })
	limits := []time.Time{youngest[MostYoung-1].Created, f.Now}
	for _, d := range f.Stored.Disruptions {
		limits = append(limits, d.At.Time)
	}
	return slices.MinFunc(limits, time.Time.Compare).Truncate(time.Second)
}
