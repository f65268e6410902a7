package method

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

const (
	// How long a kubelet gets, as upstream has it. An error gets as long as a
	// deferral, since most pass.
	deferredTimeout   = 5 * time.Minute
	inProgressTimeout = time.Hour
	// longestResize is how long a resize in progress holds its slot.
	longestResize = 30 * time.Second
	// deferredRescue is how long a rescue waits for room on the pod's node.
	deferredRescue = 5 * time.Second
)

// resize changes a running pod in place.
type resize struct{}

func (resize) Feasible(f model.Facts, p *pods.Pod, size v1alpha1.Size) (bool, model.Hold) {
	placed := p.Created.Add(f.Config.ReplacementTimeout)
	switch refused, wasRefused := Refusal(f, p, size); {
	case f.Mode != vpav1.UpdateModeInPlace && f.Mode != vpav1.UpdateModeInPlaceOrRecreate && !f.Purpose.Rescues() && !trapped(f, p):
		return false, model.Hold{}
	case f.Purpose == model.Rollback && sizing.Same(p.Spec, size) && !p.Resizing():
		return false, model.Hold{}
	case f.Unmended(p) && (sizing.Same(p.Spec, size) || MayReplace(f, p)):
		return false, Infeasible(p, size, "a resize has not mended it")
	case p.Ready && !f.Purpose.Rescues() && f.Surges() && f.WhyNoSurge(p) == "" && neverSpared(f, p, size) && mayEvict(f, p):
		return false, model.Hold{}
	case f.NeedsRestart(p, size) != "" && !trapped(f, p):
		return false, Infeasible(p, size, f.NeedsRestart(p, size))
	case wasRefused && (refused.Until.IsZero() || f.Now.Before(refused.Until)):
		return false, Infeasible(p, size, refused.Message)
	case p.Phase == corev1.PodPending && (f.Purpose != model.Update || !p.Scheduled && (f.Mode != vpav1.UpdateModeInPlace || !f.Now.Before(placed))):
		return false, Infeasible(p, size, "it is not running")
	case p.Phase == corev1.PodPending:
		return false, model.Holdf(v1alpha1.ReasonResizePending, "pod %s is not running yet", p.Name).Till(placed)
	case !p.Resizing(), (f.Purpose == model.Rollback || f.Purpose.Rescues()) && !sizing.Same(p.Spec, size), sizing.Shrinks(p.Spec, size, sizing.Rounding):
		return true, model.Hold{}
	case p.Resize != pods.ResizeNone && !f.Now.Before(givenUpAt(p, p.ResizeSince, f.Purpose.Rescues())):
		return false, Infeasible(p, size, "its node has no room, or its kubelet did not finish")
	default:
		return false, model.Holdf(v1alpha1.ReasonResizePending, "the kubelet has not finished resizing pod %s", p.Name).Till(givenUpAt(p, p.ResizeSince, f.Purpose.Rescues()))
	}
}

// neverSpared reports whether the limits on availability would hold a pod's resize for good.
func neverSpared(f model.Facts, p *pods.Pod, size v1alpha1.Size) bool {
	g, restarts := f.Groups[p.Owner.UID], p.RestartsOnResize()
	return g.Desired < f.MinReplicas() && (restarts || !f.Config.FreeResizes) && !model.GrowsLive(p, size) ||
		restarts && slices.ContainsFunc(f.BudgetsOf(p), func(b *model.Budget) bool { return b.NeverAllows(g) })
}

// trapped reports whether a budget keeps a rollback from evicting a pod that is
// down. A resize can free it, whatever the VPA's mode.
func trapped(f model.Facts, p *pods.Pod) bool {
	return f.Purpose == model.Rollback && !p.Ready && p.Phase == corev1.PodRunning && guarded(f, p)
}

func guarded(f model.Facts, p *pods.Pod) bool {
	budgets := f.BudgetsOf(p)
	return len(budgets) > 1 || len(budgets) == 1 && budgets[0].Allowed == 0 && !budgets[0].SparesUnready()
}

// MayReplace reports whether nothing is known to stand against the eviction of a pod that is down.
func MayReplace(f model.Facts, p *pods.Pod) bool {
	return f.Mode != vpav1.UpdateModeInPlace && !guarded(f, p) && !f.Groups[p.Owner.UID].Fragile && !f.AwaitsLowerPod(p.Owner.UID, p.Name) && f.Unplaced() == nil &&
		!f.AdmissionFailed() && f.Grant.Reason.State() != v1alpha1.StateOpen && !f.Memory.Failed[model.TrialKey{Purpose: model.RescueByEviction}].Hold.Set()
}

// Refusal returns a pod's last refused resize, if that was to about this size or
// asked for less growth.
func Refusal(f model.Facts, p *pods.Pod, size v1alpha1.Size) (model.RefusedResize, bool) {
	r, ok := f.Memory.NoResize[p.UID]
	further := sizing.Grows(p.Size, r.Size, sizing.Rounding) && !sizing.Shrinks(r.Size, size, sizing.Rounding)
	return r, ok && (further || sizing.Near(r.Size, size, sizing.Significant))
}

// Infeasible is the hold of a pod that cannot be resized in place.
func Infeasible(p *pods.Pod, size v1alpha1.Size, why string) model.Hold {
	return model.Holdf(v1alpha1.ReasonResizeInfeasible, "pod %s cannot be resized to %s: %s", p.Name, sizing.Describe(size), why)
}

// givenUpAt returns when the kubelet has had its time, counted from the given start. A rescue cannot wait long.
func givenUpAt(p *pods.Pod, since time.Time, rescue bool) time.Time {
	switch {
	case p.Resize == pods.ResizeInfeasible:
		return time.Time{}
	case rescue && p.Resize == pods.ResizeDeferred:
		return since.Add(deferredRescue)
	case rescue:
		return since.Add(longestResize)
	case p.Resize == pods.ResizeNone, p.Resize == pods.ResizeInProgress:
		return since.Add(inProgressTimeout)
	default:
		return since.Add(deferredTimeout)
	}
}

func (resize) Replaces() bool            { return false }
func (resize) Adds() bool                { return false }
func (resize) Restarts(p *pods.Pod) bool { return p.RestartsOnResize() }

func (resize) Shown(d v1alpha1.Disruption, p *pods.Pod) bool {
	return sizing.Same(model.Admitted(d), p.Spec)
}

// Conclude remembers a resize that was not made, and begins to take it back.
func (resize) Conclude(f *model.Facts, d *model.Progress) {
	if d.Role == v1alpha1.RoleRescue && d.Evidence != "" {
		model.Put(&f.Memory.NoResize, d.UID, f.RefusedResize(model.Latest(d.Disruption), d.Evidence))
	}
	if d.GivenUp == "" && (d.Evidence == "" || d.Subject == nil || !d.Subject.Resizing()) {
		return
	}
	refused := f.RefusedResize(model.Latest(d.Disruption), d.GivenUp)
	if p := f.Pod(d.UID); f.Mode != vpav1.UpdateModeInPlace && d.Role != v1alpha1.RoleRescue && (p == nil || mayEvict(*f, p)) {
		// Another method stands in, however long that is held.
		refused.Until = time.Time{}
	}
	// Nothing stands in for a size that has failed.
	if d.GivenUp != "" {
		model.Put(&f.Memory.NoResize, d.UID, refused)
	}
	f.Uncount(d.Disruption)
	model.Advance(&d.Disruption, v1alpha1.PhaseUndoing)
}

// Undo keeps the kubelet from making the resize later, when nobody verifies it.
func (resize) Undo(_ model.Facts, d model.Progress, p *pods.Pod, _ *model.Clock) (*model.Change, bool) {
	if sizing.Same(p.Spec, d.From) {
		return nil, true
	}
	return &model.Change{Pod: p, Method: d.Method, Size: d.From}, false
}

func (resize) Begin(_ model.Facts, d *v1alpha1.Disruption, p *pods.Pod) {
	d.Generation, d.Restarts = p.Generation, p.Restarts()
	if p.RestartsOnResize() {
		d.Restarts++
	}
}

func (resize) Follow(f model.Facts, d *model.Progress) {
	p := f.Pod(d.UID)
	if p == nil || p.Deleted() {
		d.Outcome = model.Abandoned
		return
	}
	// A pod that was failing may go on to, until the kubelet has made the resize.
	wasWell := d.WasReady && d.Role != v1alpha1.RoleRollback && d.Role != v1alpha1.RoleRescue
	resizedAt := func() time.Time { return d.Deadline.Add(time.Second - f.Config.ReplacementTimeout) }
	killed := wasWell && p.OOMKilledSince(d.At.Time) != nil || !wasWell && !d.Deadline.IsZero() && p.OOMKilledSince(resizedAt()) != nil
	// Room that was made for it is harm, whether or not the kubelet then uses it.
	preempted := wasWell && f.Preempted(p, d.At.Time) != nil
	if (p.Resizing() || p.Unmeasured && p.Ready) && p.Live() && !preempted {
		since := d.At.Time
		if p.Resize != pods.ResizeInProgress && !p.ResizeSince.IsZero() {
			since = p.ResizeSince
		}
		if !f.World.Stale.Set() && d.Reached(givenUpAt(p, since, d.Role == v1alpha1.RoleRescue)) {
			d.Outcome, d.GivenUp = model.Abandoned, "the kubelet did not make the resize"
			return
		}
		// The kubelet counts page cache as use, and a new pod has none.
		if p.Resize == pods.ResizeBelowUsage && !killed && f.WorkingSetFits(p.Spec) {
			d.Outcome, d.GivenUp = model.Abandoned, "its page cache is above the new limit"
			return
		}
		// Less memory can do harm before the status shows it.
		if harmed := killed || p.Resize == pods.ResizeBelowUsage; !harmed || !sizing.GainsMemory(p.Spec, d.From, sizing.Rounding) {
			return
		}
	}
	if d.Deadline.IsZero() && !d.WasReady {
		d.Restarts = max(d.Restarts, p.Restarts())
	}
	setDeadline(f, d, false)
	d.Subject, d.Since = p, d.At.Time
	if !wasWell {
		d.Since = resizedAt()
	}
}

func (resize) Claim(f model.Facts, d v1alpha1.Disruption, clock *model.Clock) ledger.Claim {
	var claim ledger.Claim
	p := f.Pod(d.UID)
	if p != nil && p.RestartsOnResize() {
		claim.Restarting = 1
	}
	if p == nil || !p.Resizing() {
		claim.Slots, claim.Slow = slot(f, d, clock, d.Phase == v1alpha1.PhaseStarting)
	} else if p.Resize != pods.ResizeDeferred && !clock.Reached(d.At.Add(min(longestResize, f.Config.ReplacementTimeout))) {
		claim.Slots, claim.Slow = slot(f, d, clock, true)
	}
	return claim
}
