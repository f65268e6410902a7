package verify

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// sharedFor is how long after its last stumble a pod still counts as suffering.
const sharedFor = 30 * time.Second

// Usual returns how often the pods of a size restart and lose their readiness, on
// average. A stumble long ago says little, so a rate falls with the time since the last.
func Usual(f model.Facts, size v1alpha1.Size) v1alpha1.Usual {
	var restarts, drops, n float64
	perDay := func(count int32, first, last time.Time) float64 {
		if count <= 0 {
			return 0
		}
		return float64(24*time.Hour) / float64(max(f.Now.Sub(first)/time.Duration(count), f.Now.Sub(last), time.Second))
	}
	for _, p := range f.Pods {
		// A pod that was rolled back in place has the counts of the size that failed.
		if !p.Live() || !sizing.Same(p.Size, size) || f.Tripped() && p.Generation > 1 {
			continue
		}
		most := 0.0
		for _, t := range p.Troubles {
			// A start that had to wait for a dependency is no habit.
			atStart := t.Restarts < repeats && t.ExitAt.Sub(p.Created) < sharedFor && f.Now.Sub(t.ExitAt) > sharedFor
			if !atStart && sizing.Only(size, t.Container) != nil && !slices.Contains(p.Unobserved, t.Container) {
				most = max(most, perDay(t.Restarts, p.Created, cmp.Or(t.ExitAt, p.Drops().Last, p.Created)))
			}
		}
		restarts, drops, n = restarts+most, drops+perDay(flaps(p), p.Drops().First.Add(-sharedFor), p.Drops().Last), n+1
	}
	return v1alpha1.Usual{RestartsPerDay: int32(restarts / max(n, 1)), DropsPerDay: int32(drops / max(n, 1))}
}

// peers counts the other running pods that are not smaller than the old size, and
// reports whether half of them are suffering too, as in a database's outage.
func peers(f model.Facts, p *pods.Pod, old v1alpha1.Size, clock *model.Clock) (n int, suffer bool) {
	suffering := 0
	for _, peer := range f.Pods {
		if peer == p || !peer.Live() || peer.Phase != corev1.PodRunning || sizing.Shrinks(old, peer.Spec, sizing.Rounding) || f.Unreachable(peer) {
			continue
		}
		last := peer.Drops().Last
		if n++; !peer.Ready && (peer.Troubles != nil || !last.IsZero()) || !clock.Reached(last.Add(sharedFor)) {
			suffering++
		}
	}
	return n, suffering > 0 && 2*suffering >= n
}

// killedToo reports whether another pod was just OOM-killed that has the old size's memory.
func killedToo(f model.Facts, p *pods.Pod, old v1alpha1.Size) bool {
	return slices.ContainsFunc(f.Pods, func(peer *pods.Pod) bool {
		return peer != p && peer.Generation <= 1 && !lowersMemory(old, peer.Spec, sizing.Rounding) && len(f.RecentOOMKills(peer)) > 0
	})
}

// examine compares a suspect with its past and its peers, and returns what it shows.
// shared means that its peers suffer too, so that its counts begin afresh.
func examine(f *model.Facts, s *suspect, clock *model.Clock) (found *finding, shared bool) {
	counts, known := f.Memory.Counts[s.UID]
	// A pod that was resized took its room at another size.
	if s.Generation <= 1 {
		s.victims = f.Preempted(s.Pod)
	}
	if s.Ready && s.Live() && s.Troubles == nil && s.Dropped == nil && !s.Resizing() && s.victims == nil && s.check == "" {
		if known {
			f.Memory.Counts[s.UID] = model.Counts{Base: counts.Base}
		}
		return nil, false
	}
	n, shared := peers(*f, s.Pod, s.earlier[0], clock)
	switch since := cmp.Or(counts.SharedAt, f.Now); {
	case !shared:
		counts.SharedAt = time.Time{}
	case s.patience == 0 || !clock.Reached(since.Add(s.patience)):
		counts = model.Counts{Base: s.Pod, SharedAt: since}
	default:
		shared = false
	}
	s.base, s.comparable = cmp.Or(counts.Base, &pods.Pod{}), s.comparable && !shared
	found = s.examine()
	if found != nil && found.reason == v1alpha1.ReasonOOMKilled && !lowersMemory(found.good, s.Spec, sizing.Significant) && killedToo(*f, s.Pod, found.good) {
		found.good = nil
	}
	if found == nil {
		counts.SuspectAt = time.Time{}
	} else if found.good != nil && found.common && n > 0 {
		// The peers' statuses may be a moment behind.
		if counts.SuspectAt = cmp.Or(counts.SuspectAt, f.Now); !clock.Overdue(counts.SuspectAt.Add(model.SecondTry)) {
			found = nil
		}
	}
	if known || counts != (model.Counts{}) {
		model.Put(&f.Memory.Counts, s.UID, counts)
	}
	return found, shared
}
