// Package heartbeat is the one Lease on which the life of every pin hangs. The
// updater that leads renews it, and each webhook that follows it says so on its own Lease.
package heartbeat

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Annotation on the webhook's Lease repeats the identity of a holder that follows
// the heartbeat. An older webhook leaves it as it is, and so gives itself away.
const Annotation = v1alpha1.AnnotationPrefix + "follows-heartbeat"

// Name returns the heartbeat's name, from that of the webhook's Lease beside it.
func Name(webhookLease string) string { return webhookLease + "-pins" }

func lifeOf(l *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// Pulse is the webhook's view of the heartbeat. Feed it from a watch.
type Pulse struct{ until atomic.Pointer[time.Time] }

// Observe takes a change of the heartbeat. Only old news is dated by the writer's clock.
func (p *Pulse) Observe(before, after *coordinationv1.Lease, live bool, now time.Time) {
	if after == nil || after.Spec.RenewTime == nil || before != nil && after.Spec.RenewTime.Equal(before.Spec.RenewTime) {
		return
	}
	if !live && after.Spec.RenewTime.Time.Before(now) {
		now = after.Spec.RenewTime.Time
	}
	p.until.Store(new(now.Add(lifeOf(after))))
}

// Beats reports whether an updater has renewed the heartbeat within its duration.
func (p *Pulse) Beats(now time.Time) bool {
	until := p.until.Load()
	return until != nil && now.Before(*until)
}

// Audience is the updater's view of who follows the heartbeat. It is safe for concurrent use.
type Audience struct {
	mu    sync.Mutex
	heard bool
	// others holds the webhooks that do not follow it, and when each counts as gone.
	others map[string]time.Time
}

// Observe takes a change of the webhook's Lease.
func (a *Audience) Observe(l *coordinationv1.Lease, now time.Time) {
	if l == nil || l.Spec.HolderIdentity == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	holder := *l.Spec.HolderIdentity
	if a.heard = true; l.Annotations[Annotation] == holder {
		delete(a.others, holder)
		return
	}
	if a.others == nil {
		a.others = map[string]time.Time{}
	}
	// Of replicas that renew at the same moment, only one is seen.
	const rounds = 6
	a.others[holder] = now.Add(rounds * max(lifeOf(l), time.Second))
}

// Follows reports whether every webhook that was heard of lately follows the
// heartbeat, and whether any was ever heard of.
func (a *Audience) Follows(now time.Time) (all, known bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.others, func(_ string, gone time.Time) bool { return now.After(gone) })
	return len(a.others) == 0, a.heard
}
