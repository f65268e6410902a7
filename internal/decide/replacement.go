package decide

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// followEviction finds an evicted pod's replacement and checks its size.
func (r *round) followEviction(d *v1alpha1.Disruption, t *track) verdict {
	// Deleting a replacement that has not come up is no cure: follow the next one.
	if p := r.byUID[d.Replacement]; (p == nil || p.Terminating) && !t.landed && !r.RollingOut && r.stored.Breaker.RetryAt.IsZero() {
		d.Replacement = ""
	}
	if unsized := d.Replacement == "" || d.Doubted; unsized && d.Role != v1alpha1.RoleRollback {
		expect(d, r.Judge.Verdict(pods.Shape{Size: d.From}).Expected)
	}
	if d.Replacement == "" {
		p := r.findReplacement(d)
		if p == nil {
			return r.awaitReplacement(d, t)
		}
		d.Replacement, d.Doubted = p.UID, true
	}
	p := r.byUID[d.Replacement]
	if d.Doubted && p != nil {
		if d.Doubted = !r.rightSize(d, p); d.Doubted {
			return r.wrongSize(d, t, p)
		}
	}
	if p == nil || p.Terminating {
		return verdict{outcome: Abandoned}
	}
	r.setDeadline(d, !p.Scheduled && r.outstays(d))
	return r.excuse(d, p, r.checkHealth(d, t, p))
}

// grace is capped so that adding to it cannot overflow.
func grace(d *v1alpha1.Disruption) time.Duration {
	const month = 30 * 24 * 60 * 60
	return time.Duration(min(max(d.GraceSeconds, 0), month)) * time.Second
}

// outstays reports whether the old pod is still there after its grace period. It
// may hold the name, the quota or the room that its replacement needs.
func (r *round) outstays(d *v1alpha1.Disruption) bool {
	old := r.byUID[d.UID]
	return old != nil && old.Terminating && r.reached(d.At.Add(grace(d)))
}

// stuck reports whether the old pod has outstayed the replacement's time as well.
func (r *round) stuck(d *v1alpha1.Disruption) bool {
	return d.Replacement == "" && r.outstays(d) && r.reached(d.At.Add(grace(d)+r.cfg.ReplacementTimeout))
}

// setDeadline stops the replacement's clock while something is in its way, and
// starts it afresh once that has gone.
func (r *round) setDeadline(d *v1alpha1.Disruption, hindered bool) {
	switch {
	case hindered:
		d.Deadline = metav1.Time{}
	case d.Deadline.IsZero():
		d.Deadline = metav1.NewTime(r.now.Add(r.cfg.ReplacementTimeout))
	}
}

func (r *round) awaitReplacement(d *v1alpha1.Disruption, t *track) verdict {
	if !r.owed(d) && r.askedSince(d, t, d.At.Time) {
		return verdict{outcome: Abandoned}
	}
	if !d.WasReady && r.stuck(d) {
		// Its node is likely dead, and there is nothing to learn from it.
		return verdict{outcome: Abandoned}
	}
	// A custom target's /scale is not watched: read it before laying blame.
	if r.setDeadline(d, r.outstays(d)); !r.overdue(d.Deadline.Time) || !r.askedSince(d, t, d.Deadline.Time) {
		return verdict{}
	}
	if r.RollingOut {
		return verdict{outcome: Abandoned}
	}
	return failure(v1alpha1.ReasonNoReplacement, "pod %s was evicted, and no replacement appeared within %v", d.Pod, r.cfg.ReplacementTimeout)
}

// owed reports whether the controller still wants a pod in the evicted one's place.
// A StatefulSet keeps the lowest ordinals, however many pods it has.
func (r *round) owed(d *v1alpha1.Disruption) bool {
	before := 0
	for _, p := range r.Pods {
		if stateful := d.Seat == d.Pod; p.Owner.UID == d.OwnerUID && (stateful && lower(p.Name, d.Pod) || !stateful && p.Live()) {
			before++
		}
	}
	return before < r.Groups[d.OwnerUID].Desired
}

// askedSince reports whether the API server was asked about d since the given
// time. If not, it will be.
func (r *round) askedSince(d *v1alpha1.Disruption, t *track, since time.Time) bool {
	if !t.askedAt.IsZero() && !t.askedAt.Before(since) {
		return true
	}
	r.check(d)
	return false
}

// findReplacement returns the next new pod of the same owner, in the same seat.
func (r *round) findReplacement(d *v1alpha1.Disruption) *pods.Pod {
	var first *pods.Pod
	for _, p := range r.Pods {
		taken := func(other v1alpha1.Disruption) bool { return other.Replacement == p.UID }
		if p.Owner.UID == d.OwnerUID && p.Seat == d.Seat && p.UID != d.UID && r.isNew(p) &&
			!slices.ContainsFunc(r.stored.Disruptions, taken) && (first == nil || p.Created.Before(first.Created)) {
			first = p
		}
	}
	return first
}

func (r *round) isNew(p *pods.Pod) bool {
	seen := &r.stored.Seen
	return p.Created.After(seen.Time.Time) || p.Created.Equal(seen.Time.Time) && !slices.Contains(seen.Pods, p.UID)
}

// markSeen makes every pod that the cache shows an old one.
func (r *round) markSeen() {
	seen := &r.stored.Seen
	for _, p := range r.Pods {
		if p.Created.After(seen.Time.Time) {
			*seen = v1alpha1.Watermark{Time: metav1.NewTime(p.Created)}
		}
		if r.isNew(p) {
			seen.Pods = append(seen.Pods, p.UID)
		}
	}
}

// rightSize accepts any size that was expected since the eviction, and one that
// a later webhook has adjusted within the recommended range.
func (r *round) rightSize(d *v1alpha1.Disruption, p *pods.Pod) bool {
	for _, to := range d.To {
		if sizing.Same(to, p.Given(to)) {
			expect(d, to)
			return true
		}
	}
	if d.Admitted != nil && sizing.Same(d.Admitted, p.Given(d.Admitted)) {
		return true
	}
	if d.Role == v1alpha1.RoleRollback {
		return false
	}
	// A follower may be admitted just after a failure beside it has pinned a size.
	if pin := r.stored.Pin; pin != nil && d.Role == v1alpha1.RoleFollower && sizing.Same(pin.Size, p.Given(pin.Size)) {
		return true
	}
	return r.settled(p) && !sizing.Same(d.From, p.Size)
}

// wrongSize blames a replacement at once if no webhook has touched it. Otherwise
// the webhook may know a recommendation that we have not seen yet, or never will.
func (r *round) wrongSize(d *v1alpha1.Disruption, t *track, p *pods.Pod) verdict {
	if r.stored.Proven = nil; t.doubtedAt.IsZero() {
		t.doubtedAt = r.now
	}
	switch {
	case p.Sized && !r.reached(t.doubtedAt.Add(secondTry)):
		return verdict{}
	case p.Sized && len(d.To) > 1 && !sizing.Same(d.From, p.Size) && r.stored.Breaker.RetryAt.IsZero():
		return verdict{outcome: Inconclusive}
	default:
		return failure(v1alpha1.ReasonResourcesNotApplied, "pod %s came up with %s in place of %s",
			p.Name, sizing.Describe(p.Size), sizing.Describe(latest(d)))
	}
}

// settled reports whether a pod that a webhook has sized would not fall due again.
func (r *round) settled(p *pods.Pod) bool {
	v := r.Judge.Verdict(p.Shape)
	return p.Sized && (!v.Changes || !v.Priority.OutsideRecommendedRange)
}

// longestGrace is the most of a grace period for which a slot is held.
const longestGrace = 2 * time.Minute

// countSlots claims a slot and quota for each disruption that awaits a Ready pod.
// Every slot has a deadline, so that no workload can stall the cluster.
func (r *round) countSlots() {
	for i := range r.stored.Disruptions {
		d := &r.stored.Disruptions[i]
		if r.memory.tracks[d.UID].landed {
			continue
		}
		if d.Method == v1alpha1.MethodEvict {
			growth := ledger.FootprintOf(latest(d))
			if d.Replacement != "" {
				growth = growth.Beyond(ledger.FootprintOf(d.From))
			}
			r.out.Claim.Growth = r.out.Claim.Growth.Plus(growth)
		}
		if p := r.byUID[d.UID]; d.Method == v1alpha1.MethodResize && p != nil && p.RestartsOnResize() {
			r.out.Claim.Restarting++
		}
		if !r.slotReleased(d) {
			r.out.Claim.Slots++
		}
	}
}

func (r *round) slotReleased(d *v1alpha1.Disruption) bool {
	old := r.byUID[d.UID]
	switch {
	case !counted(d.Role, d.WasReady):
		return true
	case old != nil && !r.shown(d):
		return false
	case d.Method == v1alpha1.MethodResize && old != nil && resizeWaits(old):
		return old.Resize == pods.ResizeDeferred || r.reached(d.At.Add(min(promptResize, r.cfg.ReplacementTimeout)))
	case old != nil && old.Terminating && d.Replacement == "":
		return r.reached(d.At.Add(min(grace(d), longestGrace) + r.cfg.ReplacementTimeout))
	default:
		// The verdict comes first unless the grace period is a long one.
		return r.overdue(d.At.Add(2 * (longestGrace + r.cfg.ReplacementTimeout)))
	}
}
