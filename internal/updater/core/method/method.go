// Package method holds the ways to give a pod a size. The rest of the core knows
// them only by the interface.
package method

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Method is one way to give a pod a size.
type Method interface {
	// Feasible reports whether it can change a pod now. If not, a hold that is no
	// fault makes the pod wait for it, and anything else passes the pod to the next method.
	Feasible(f model.Facts, p *pods.Pod, size v1alpha1.Size) (bool, model.Hold)
	// Replaces reports whether a new pod takes the old one's place.
	Replaces() bool
	// Restarts reports whether it stops a container of the pod.
	Restarts(p *pods.Pod) bool
	// Adds reports whether the old pod serves on until the new one does.
	Adds() bool
	// Begin completes the record of a disruption, before that is stored.
	Begin(f model.Facts, d *v1alpha1.Disruption, p *pods.Pod)
	// Shown reports whether a live pod shows that the change was made.
	Shown(d v1alpha1.Disruption, p *pods.Pod) bool
	// Follow looks for the pod that has the size, and makes it the Subject.
	Follow(f model.Facts, d *model.Progress)
	// Conclude has the last word on a disruption, once its Subject has been judged.
	// One that ends with something left to take back goes on to Undoing.
	Conclude(f *model.Facts, d *model.Progress)
	// Undo returns the change that takes that back, if one is needed, and whether all
	// is over. A change that was completed is undone by a rollback.
	Undo(f model.Facts, d model.Progress, p *pods.Pod, clock *model.Clock) (change *model.Change, over bool)
	// Claim is what the disruption takes of the ledger until its pod is Ready.
	Claim(f model.Facts, d v1alpha1.Disruption, clock *model.Clock) ledger.Claim
}

// methods lists them, the gentlest first.
var methods = []struct {
	name v1alpha1.Method
	Method
}{
	{v1alpha1.MethodResize, resize{}},
	{v1alpha1.MethodSurge, surge{}},
	{v1alpha1.MethodEvict, evict{}},
	{v1alpha1.MethodAdopt, adopt{}},
}

// Of returns the method of that name, or nil.
func Of(name v1alpha1.Method) Method {
	for _, m := range methods {
		if m.name == name {
			return m.Method
		}
	}
	return nil
}

// Choose gives a candidate the first method that is feasible, or the reason why none is.
func Choose(f model.Facts, c model.Candidate) model.Candidate {
	c.Method, c.Cost, c.Infeasible = "", model.Cost{}, model.Hold{}
	for _, m := range methods {
		ok, hold := m.Feasible(f, c.Pod, c.Size)
		if ok {
			c.Method, c.Cost, c.Infeasible = m.name, model.Cost{Replaces: m.Replaces(), Restarts: m.Restarts(c.Pod), Adds: m.Adds()}, model.Hold{}
			break
		}
		c.Infeasible = cmp.Or(hold, c.Infeasible)
		if hold.Set() && !hold.Fault() {
			break
		}
	}
	c.Holder, c.Uncounted, c.Why = f.Groups[c.Pod.Owner.UID].Deployment, f.Stored.Spread, ""
	if !c.Adds && c.Pod.Ready && f.Surges() && (c.Replaces || neverSpared(f, c.Pod, c.Size)) {
		c.Why = f.WhyNoSurge(c.Pod)
	}
	return c
}

// Shown reports whether the cache shows that a disruption was made.
func Shown(f model.Facts, d v1alpha1.Disruption) bool {
	old := f.Pod(d.UID)
	if old == nil {
		return !f.TargetHidden()
	}
	return !old.Live() || Of(d.Method).Shown(d, old)
}

const (
	// longestGrace is the most of a grace period for which a slot is held.
	longestGrace = 2 * time.Minute
	// prompt is how long a disruption may take before it is a slow one.
	prompt = 5 * time.Second
)

// slot is 1 while a disruption holds one, and slow is 1 once it has held that for
// some time although nothing is wrong. Every slot has a deadline, so that no workload
// can stall the cluster. The verdict comes first unless the grace period is long.
func slot(f model.Facts, d v1alpha1.Disruption, clock *model.Clock, onItsWay bool) (slots, slow int) {
	switch {
	case clock.Overdue(d.At.Add(2 * (longestGrace + f.Config.ReplacementTimeout))):
		return 0, 0
	case !d.WasReady && d.Phase == v1alpha1.PhaseStarting:
		// Admission has done its part, and no pod that served is missing.
		return 0, 0
	case onItsWay && !f.Failing().Set() && clock.Reached(d.At.Add(prompt)):
		return 1, 1
	default:
		return 1, 0
	}
}

// setDeadline stops the pod's clock while something is in its way, and starts it
// afresh once that has gone.
func setDeadline(f model.Facts, d *model.Progress, hindered bool) {
	switch {
	case hindered:
		d.Deadline = metav1.Time{}
	case d.Deadline.IsZero():
		d.Deadline = metav1.NewTime(f.Now.Add(f.Config.ReplacementTimeout))
	}
}
