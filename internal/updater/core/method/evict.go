package method

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// evict removes a pod, and has the webhook size the one that its controller creates.
type evict struct{}

func (evict) Feasible(f model.Facts, p *pods.Pod, _ v1alpha1.Size) (bool, model.Hold) {
	if f.Purpose.Rescues() && p.Ready {
		return false, model.Hold{}
	}
	if f.Mode != vpav1.UpdateModeInPlace && !mayEvict(f, p) {
		return false, NotPermitted(p)
	}
	return f.Mode != vpav1.UpdateModeInPlace, model.Hold{}
}

// mayEvict applies the VPA's evictionRequirements. They do not keep a pod at a size that has failed it.
func mayEvict(f model.Facts, p *pods.Pod) bool {
	return f.Purpose == model.Rollback || f.Purpose.Rescues() || f.Unmended(p) || !p.Scheduled || f.Purpose == model.Probe && !f.Healthy(p) || f.Judge.Verdict(p.Shape).Permitted
}

// NotPermitted is the hold of a pod that only an eviction could change, and may not.
func NotPermitted(p *pods.Pod) model.Hold {
	return model.Holdf(v1alpha1.ReasonDoNotDisrupt, "the VPA's evictionRequirements do not allow an eviction of pod %s for this change", p.Name)
}

func (evict) Replaces() bool                            { return true }
func (evict) Restarts(*pods.Pod) bool                   { return true }
func (evict) Shown(v1alpha1.Disruption, *pods.Pod) bool { return false }
func (evict) Adds() bool                                { return false }
func (evict) Conclude(*model.Facts, *model.Progress)    {}

func (evict) Undo(model.Facts, model.Progress, *pods.Pod, *model.Clock) (*model.Change, bool) {
	return nil, true
}

func (evict) Begin(f model.Facts, d *v1alpha1.Disruption, _ *pods.Pod) {
	d.Deadline = metav1.NewTime(f.Now.Add(model.Grace(*d) + f.Config.ReplacementTimeout))
	// The room of the evictions under way is still theirs.
	d.Placed = placed(f, d.OwnerUID)
	for _, other := range f.Stored.Disruptions {
		if other.OwnerUID == d.OwnerUID {
			d.Placed = max(d.Placed, other.Placed)
		}
	}
}

func (evict) Follow(f model.Facts, d *model.Progress) {
	// Deleting a replacement that has not come up is no cure: follow the next one.
	// If the cluster has ended it, the next gets its full time, unless it is bound
	// to meet the same end on the same node.
	handsOn := d.Phase != v1alpha1.PhaseSoaking && !f.RollingOut && !f.Tripped()
	switch p := f.Pod(d.Replacement); {
	case d.Replacement == "":
	case handsOn && d.Attempt != 0 && !d.Doubted && (p == nil || p.Deleted() || p.Down().End == pods.EndedByCluster):
		// The next gets the approved size.
		lose(f, d)
		return
	case handsOn && p != nil && p.Down().End == pods.EndedByCluster && d.Seat == "":
		d.Replacement, d.Deadline = "", metav1.Time{}
	case handsOn && (p == nil || p.Deleted()):
		d.Replacement = ""
	case d.Doubted:
		// A pod of a scale-up may have come before the canary.
		if canary := findReplacement(f, d.Disruption); canary != nil && d.Attempt != 0 && canary.Attempt == d.Attempt {
			d.Replacement = canary.UID
		}
	case p != nil && !p.Scheduled:
		d.Replacement = cmp.Or(tookTheRoom(f, d.Disruption), p).UID
	}
	if d.Replacement == "" {
		p := findReplacement(f, d.Disruption)
		if p == nil || handsOn && d.Attempt == 0 && p.Deleted() && rightSize(f, &d.Disruption, p) {
			awaitReplacement(f, d)
			return
		}
		d.Replacement, d.Doubted = p.UID, true
	}
	p := f.Pod(d.Replacement)
	// Upstream's webhook gives what is recommended at the moment.
	if d.Doubted && p != nil && d.Role != v1alpha1.RoleRollback && d.Role != v1alpha1.RoleRescue && !p.GivenApproved && p.Attempt == 0 {
		expect(&d.Disruption, f.Judge.Verdict(pods.Shape{Size: d.From}).Expected)
	}
	if d.Doubted && p != nil {
		if d.Doubted = !rightSize(f, &d.Disruption, p); d.Doubted {
			wrongSize(f, d, p)
			return
		}
	}
	if p == nil || p.Deleted() {
		if d.Outcome = model.Abandoned; handsOn && d.Attempt != 0 {
			lose(f, d)
		}
		return
	}
	setDeadline(f, d, !p.Scheduled && outstays(f, d))
	d.Subject = p
}

func (evict) Claim(f model.Facts, d v1alpha1.Disruption, clock *model.Clock) ledger.Claim {
	claim := ledger.Claim{Growth: ledger.FootprintOf(model.Latest(d))}
	if d.Replacement != "" {
		claim.Growth = claim.Growth.Beyond(ledger.FootprintOf(d.From))
	}
	if old, p := f.Pod(d.UID), f.Pod(d.Replacement); old == nil || !old.Terminating || d.Replacement != "" {
		claim.Slots, claim.Slow = slot(f, d, clock, p != nil && p.Scheduled && !d.Doubted || f.AwaitsLowerPod(d.OwnerUID, d.Pod))
	} else if grace := model.Grace(d); !clock.Reached(d.At.Add(min(grace, longestGrace) + f.Config.ReplacementTimeout)) {
		// Nothing is known of admission yet, so a pod that stops in the usual time keeps its slot.
		// A new leader times that itself, since its clock may be ahead.
		long := grace > corev1.DefaultTerminationGracePeriodSeconds*time.Second
		claim.Slots, claim.Slow = slot(f, d, clock, long || clock.Reached(d.At.Add(grace)) && clock.Reached(f.World.FreshSince.Add(grace)))
	}
	return claim
}

func placed(f model.Facts, owner types.UID) (n int) {
	for _, p := range f.Pods {
		if p.Owner.UID == owner && p.Live() && p.Scheduled {
			n++
		}
	}
	return n
}

// tookTheRoom returns the sibling that was waiting for a node, and has got the one
// that the eviction freed. It is the replacement in all but name.
func tookTheRoom(f model.Facts, d v1alpha1.Disruption) (sibling *pods.Pod) {
	if d.Placed == 0 || placed(f, d.OwnerUID) < d.Placed {
		return nil
	}
	for _, p := range f.Pods {
		if p.Owner.UID == d.OwnerUID && p.Live() && p.Scheduled && !f.InFlight(p) && !p.Started.Before(d.At.Truncate(time.Second)) &&
			slices.ContainsFunc(d.To, p.Has) && (sibling == nil || p.Started.After(sibling.Started)) {
			sibling = p
		}
	}
	return sibling
}

// outstays reports whether the old pod is still there after its grace period. It
// may hold the name, the quota or the room that its replacement needs.
func outstays(f model.Facts, d *model.Progress) bool {
	old := f.Pod(d.UID)
	return old != nil && old.Terminating && d.Reached(d.At.Add(model.Grace(d.Disruption)))
}

func awaitReplacement(f model.Facts, d *model.Progress) {
	stuck := outstays(f, d) && d.Reached(d.At.Add(model.Grace(d.Disruption)+f.Config.ReplacementTimeout))
	// If a pod that was not Ready is stuck, its node is likely dead, and there is nothing to learn.
	old := f.Pod(d.UID)
	if !owed(f, d.Disruption) && d.AskedSince(d.At.Time) || stuck && !d.WasReady || old != nil && d.Seat != "" && f.Unreachable(old) {
		d.Outcome = model.Abandoned
		return
	}
	if stuck {
		d.Stall = model.Holdf(v1alpha1.ReasonSlowTermination, "pod %s was evicted, and does not finish terminating", d.Pod)
	}
	setDeadline(f, d, outstays(f, d) || f.AwaitsLowerPod(d.OwnerUID, d.Pod))
	switch {
	// A custom target's /scale is not watched: read it before laying blame.
	case !f.TimedOut(d.Deadline.Time, &d.Clock) || !d.AskedSince(d.Deadline.Time):
	case f.RollingOut:
		d.Outcome = model.Abandoned
	default:
		fate := "evicted"
		if d.Method == v1alpha1.MethodSurge {
			fate = "detached"
		}
		d.Fail(model.Holdf(v1alpha1.ReasonNoReplacement, "pod %s was %s, and no replacement appeared within %v", d.Pod, fate, f.Config.ReplacementTimeout))
		if d.Good = f.Approved(); d.Attempt == 0 && d.WasReady {
			d.Good = d.From
		}
	}
}

// owed reports whether the controller still wants a pod in the evicted one's place.
// A StatefulSet keeps the lowest ordinals, however many pods it has, and a DaemonSet counts no dead node.
func owed(f model.Facts, d v1alpha1.Disruption) bool {
	before := 0
	for _, p := range f.Pods {
		if stateful := d.Seat == d.Pod; p.Owner.UID == d.OwnerUID && (stateful && pods.Lower(p.Name, d.Pod) || !stateful && p.Live() && !p.Detached() && (d.Seat == "" || !f.Unreachable(p))) {
			before++
		}
	}
	return before < f.Groups[d.OwnerUID].Desired
}

// findReplacement returns the next new pod of the same owner and identity. One
// that has taken the offer comes first, and one that is being deleted already last.
func findReplacement(f model.Facts, d v1alpha1.Disruption) *pods.Pod {
	var first *pods.Pod
	for _, p := range f.Pods {
		if p.Owner.UID != d.OwnerUID || p.Identity != d.Seat || !f.IsNew(p) || f.InFlight(p) {
			continue
		}
		if d.Attempt != 0 && p.Attempt == d.Attempt {
			return p
		}
		if first == nil || first.Terminating && !p.Terminating || first.Terminating == p.Terminating && p.Created.Before(first.Created) {
			first = p
		}
	}
	return first
}
