package method

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// surge detaches a pod from its ReplicaSet, which starts a replacement beside it. That
// is followed as after an eviction. If it passes the old pod is evicted, and else given back.
type surge struct{ evict }

// Feasible leaves a pod that serves nobody to an eviction. A rollback does not wait for a workload to be whole.
func (surge) Feasible(f model.Facts, p *pods.Pod, _ v1alpha1.Size) (bool, model.Hold) {
	if !f.Surges() || !p.Ready || f.Purpose.Rescues() || f.WhyNoSurge(p) != "" || !mayEvict(f, p) {
		return false, model.Hold{}
	}
	return f.Purpose != model.Rollback || f.Stored.Disruptions != nil || f.Serving(p.Owner.UID) >= f.Groups[p.Owner.UID].Desired, model.Hold{}
}

func (surge) Adds() bool { return true }

func (surge) Begin(f model.Facts, d *v1alpha1.Disruption, _ *pods.Pod) {
	d.Deadline = metav1.NewTime(f.Now.Add(f.Config.ReplacementTimeout))
}

func (surge) Shown(d v1alpha1.Disruption, p *pods.Pod) bool {
	return p.Detached() || model.Reached(d, v1alpha1.PhaseApplying)
}

func (s surge) Follow(f model.Facts, d *model.Progress) {
	// Once the old pod has gone, by whatever hand, this is an eviction like any other.
	if old := f.Pod(d.UID); old != nil && old.Live() {
		if d.GivenUp = overtaken(f, *d, old); d.GivenUp != "" {
			d.Outcome = model.Abandoned
			return
		}
	}
	s.evict.Follow(f, d)
}

// overtaken says what has happened since the surge began that would have kept it from beginning.
func overtaken(f model.Facts, d model.Progress, old *pods.Pod) string {
	switch {
	case !old.Detached():
		return "someone has given it back"
	case !f.Surges():
		return "surge is turned off"
	case f.Paused():
		return "updates are paused"
	case d.Role != v1alpha1.RoleRollback && f.Forbids(d.Disruption):
		return "the size is held or frozen"
	case f.World.Fault.Set(), f.Asked.Mistake != "", f.Namespace.Mistake != "", old.Mistake != "":
		return "an annotation or the cluster's state is not understood"
	case old.DoNotDisrupt && f.Config.On(model.GuardDoNotDisrupt):
		return "it is annotated not to be disrupted"
	case f.RollingOut:
		return "a rollout has begun"
	case f.Groups[d.OwnerUID].Desired == 0:
		return "its ReplicaSet wants no pods"
	case d.Role != v1alpha1.RoleRollback && f.Tripped() && !f.Capped() && f.Standing() != model.HalfOpen:
		return "the breaker has opened"
	default:
		return ""
	}
}

func (surge) Conclude(f *model.Facts, d *model.Progress) {
	old := f.Pod(d.UID)
	if old == nil || !old.Live() || !old.Detached() {
		return
	}
	var down pods.Down
	if p := d.Subject; p != nil {
		down = p.Down()
		if f.Preempted(p, d.At.Time) != nil && f.WhyNoSurge(old) == "" {
			f.BarSurge("an extra pod has preempted other pods", f.Config.ProbeMax)
		}
	}
	stalled := d.Outcome == "" && d.Stall.Set() && d.Overdue(d.Deadline.Time)
	switch {
	case d.Outcome == model.Verified:
		d.Outcome = ""
		retire(f, d, old)
	case stalled && (down.Crowded || down.Repelled), d.Evidence != "" && down.Repelled && (!down.Crowded || down.Confined):
		// It is the old pod that is in the way, and not the size. A spread leaves only its domain.
		d.Outcome, d.Evidence, d.Good, d.GivenUp = model.Abandoned, "", nil, "no node took a replacement beside it"
		f.BarSurge(d.GivenUp, f.Config.ProbeMax)
	case stalled:
		giveUp(f, d, d.Stall)
	case d.Outcome == "" && d.ReadyAt.IsZero() && d.Overdue(lastDeadline(*f, *d)):
		giveUp(f, d, model.Holdf(v1alpha1.ReasonReplacementFailing, "the replacement of pod %s does not stay Ready", old.Name))
	case d.Outcome != "" && d.Evidence == "":
		// The same pod is due again. Most such ends are chance, but a replacement that failed may fail again.
		backoff := f.Config.PreflightBackoff()
		if d.Outcome == model.Inconclusive {
			backoff = f.Config.ProbeBackoff()
		}
		f.Memory.Surge.Stalled = f.BackOff(f.Memory.Surge.Stalled, backoff, model.Holdf(v1alpha1.ReasonNoRoomToSurge, "the last surge came to nothing, and the next waits"))
	}
	if d.Outcome == "" {
		return
	}
	if d.Evidence == "" {
		f.Uncount(d.Disruption)
	}
	d.UndoneFor = cmp.Or(d.Evidence, d.GivenUp, "its replacement was not verified")
	model.Advance(&d.Disruption, v1alpha1.PhaseUndoing)
}

// lastDeadline ends a surge whose own deadline keeps being put off, as while every pod is down.
func lastDeadline(f model.Facts, d model.Progress) time.Time {
	end := d.At.Add(2 * f.Config.ReplacementTimeout)
	if d.Phase == v1alpha1.PhaseSoaking {
		return end.Add(f.Config.Probation + f.Config.CanarySoak)
	}
	return end
}

// giveUp ends a surge that the next would only repeat, and has that one wait.
func giveUp(f *model.Facts, d *model.Progress, why model.Hold) {
	d.Outcome, d.GivenUp = model.Abandoned, why.Message
	f.Memory.Surge.Stalled = f.BackOff(f.Memory.Surge.Stalled, f.Config.ProbeBackoff(), why)
}

// retire asks for the old pod's eviction as soon as the workload can spare it.
func retire(f *model.Facts, d *model.Progress, old *pods.Pod) {
	r, g := &d.Retirement, f.Groups[d.OwnerUID]
	r.Since = cmp.Or(r.Since, f.Now)
	budgets := f.BudgetsOf(old)
	spent := slices.IndexFunc(budgets, func(b *model.Budget) bool { return b.Allowed == 0 && (old.Ready || !b.SparesUnready()) })
	others := f.Serving(d.OwnerUID)
	if f.Available(old) && !r.Sent {
		others--
	}
	closure := f.Policies.Closed(f.Now, 0)
	switch {
	case closure != nil && !f.Urgent(model.Candidate{Change: model.Change{Pod: old, Size: model.Latest(d.Disruption)}, Role: d.Role}):
		d.Stall = model.ClosedBy(closure, 0)
		d.WakeAt(closure.Until)
	case old.Ready && others < g.Desired:
		d.Stall = model.Holdf(v1alpha1.ReasonToleranceReached, "%d of %d pods are available beside pod %s", others, g.Desired, old.Name)
	case spent >= 0:
		d.Stall = model.Holdf(v1alpha1.ReasonBudgetExhausted, "PodDisruptionBudget %s does not let pod %s go", budgets[spent].Name, old.Name)
	default:
		d.Stall = r.Calls.Hold
		d.Retire = !f.World.Lease.Set() && !f.World.Stale.Set() && !f.Unobserved && d.Reached(r.Calls.RetryAt)
	}
	if d.Overdue(r.Since.Add(f.Config.ReplacementTimeout)) {
		d.Retire = false
		giveUp(f, d, cmp.Or(d.Stall, model.Holdf(v1alpha1.ReasonNoRoomToSurge, "pod %s could not be evicted in time", old.Name)))
	}
}

// Undo is over once the ReplicaSet has its pod back, and has removed one for it.
func (surge) Undo(f model.Facts, d model.Progress, p *pods.Pod, clock *model.Clock) (*model.Change, bool) {
	replacement := f.Pod(d.Replacement)
	if p.Detached() {
		return &model.Change{Pod: p, Method: d.Method, Size: p.Size, Replacement: replacement, Why: d.UndoneFor}, false
	}
	return nil, replacement == nil || !replacement.Live() || clock.Reached(d.UndoneAt.Add(model.CallTimeout))
}
