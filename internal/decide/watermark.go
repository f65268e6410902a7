package decide

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// The youngest pods are remembered by UID, not by date. An API server's clock
// may go back, and a replacement that is taken for an old pod is never verified.
const (
	youngFor  = 5 * time.Minute
	mostYoung = 64
)

func (r *round) isNew(p *pods.Pod) bool {
	seen := &r.stored.Seen
	return !p.Created.Before(seen.Time.Time) && !slices.Contains(seen.Pods, p.UID)
}

// markSeen makes every pod that the cache shows an old one.
func (r *round) markSeen() {
	if !slices.ContainsFunc(r.Pods, r.isNew) {
		return
	}
	youngest := slices.SortedStableFunc(slices.Values(r.Pods), func(a, b *pods.Pod) int { return b.Created.Compare(a.Created) })
	awaited := r.awaitedSince()
	since := awaited.Add(-youngFor)
	if len(youngest) > mostYoung && youngest[mostYoung-1].Created.After(since) {
		since = youngest[mostYoung-1].Created
	}
	// Either clock may be the one that is ahead.
	since = slices.MinFunc([]time.Time{since, youngest[0].Created, awaited}, time.Time.Compare).Truncate(time.Second)

	r.stored.Seen = v1alpha1.Watermark{Time: metav1.NewTime(since)}
	for _, p := range youngest {
		if p.Created.Before(since) {
			break
		}
		r.stored.Seen.Pods = append(r.stored.Seen.Pods, p.UID)
	}
}

// awaitedSince is the earliest that a replacement which the cache does not show
// yet can have been created.
func (r *round) awaitedSince() time.Time {
	since := r.now
	for _, d := range r.stored.Disruptions {
		if d.Method == v1alpha1.MethodEvict && d.Replacement == "" && d.At.Time.Before(since) {
			since = d.At.Time
		}
	}
	return since
}
