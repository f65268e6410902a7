package model

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Approved returns the size that new pods get, or nil if the workload has none yet.
func (f Facts) Approved() v1alpha1.Size {
	switch a := f.Stored.Approved; {
	case a == nil:
		return nil
	case f.Declared == nil || slices.Equal(a.Declared, f.Declared):
		return a.Size
	default:
		return sizing.ForTemplate(f.VPA, *a, f.Declared)
	}
}

// AtApproved judges a shape by the approved size.
func (f Facts) AtApproved(shape pods.Shape) due.Verdict {
	return f.Snapshot.Judge.Exactly(f.Approved()).Verdict(shape)
}

// FindsNoNode reports whether the scheduler has refused a pod at the approved size, or has no room even for a smaller one.
func (f Facts) FindsNoNode(p *pods.Pod) bool {
	if !p.Live() || p.Scheduled || p.Down().Unjudged {
		return false
	}
	approved := f.Approved()
	return p.Has(approved) || p.Down().Crowded && !sizing.Grows(approved, p.Given(approved), sizing.Rounding)
}

// Unplaced returns the oldest such pod that is promised no node either, or nil.
func (f Facts) Unplaced() (oldest *pods.Pod) {
	for _, p := range f.Pods {
		if f.FindsNoNode(p) && !p.Nominated && (oldest == nil || p.Created.Before(oldest.Created)) {
			oldest = p
		}
	}
	return oldest
}

// AwaitingNodes counts the evictions of rescues and rollbacks whose replacement has no node yet.
// One that a StatefulSet will not recreate before a lower pod is mended must not hold that up.
func (f Facts) AwaitingNodes() (n int) {
	for _, d := range f.Stored.Disruptions {
		if d.Method != v1alpha1.MethodEvict || d.Role != v1alpha1.RoleRescue && d.Role != v1alpha1.RoleRollback {
			continue
		}
		if p := f.Pod(d.Replacement); p == nil && !f.AwaitsLowerPod(d.OwnerUID, d.Pod) || p != nil && !p.Scheduled {
			n++
		}
	}
	return n
}

// Proposal judges a pod of a shape that has the approved size. Its Expected is what a canary would try.
func (f Facts) Proposal(shape pods.Shape) due.Verdict {
	shape.Size = f.AtApproved(shape).Expected
	return f.Judge.Verdict(shape)
}

// WorthTrying reports whether a proposal is far enough from the approved size for a canary.
func (f Facts) WorthTrying(v due.Verdict) bool {
	return v.Changes && (v.Priority.OutsideRecommendedRange || v.Priority.ResourceDiff >= f.Thresholds.MinChange)
}

// ProbationEnds is zero unless the workload is on probation.
func (f Facts) ProbationEnds() time.Time {
	if on := f.Stored.Probation; on != nil && f.Now.Before(on.Until.Time) {
		return on.Until.Time
	}
	return time.Time{}
}

// ShrinksAgain reports whether a size is a further shrink during probation. Growth is none,
// and nor is a second canary for the size that began it.
func (f Facts) ShrinksAgain(size v1alpha1.Size) bool {
	approved := f.Approved()
	if f.ProbationEnds().IsZero() || !sizing.Shrinks(approved, size, sizing.Rounding) || sizing.Grows(approved, size, sizing.Significant) {
		return false
	}
	tried := f.Stored.Probation.To
	return sizing.Same(tried, approved) || sizing.Shrinks(tried, size, sizing.Significant)
}

// Overtaken reports whether the approved size has been raised above a canary's since that began.
func (f Facts) Overtaken(d v1alpha1.Disruption) bool {
	a := f.Stored.Approved
	return d.Role == v1alpha1.RoleCanary && a != nil && d.At.Before(&a.Since) && sizing.Grows(d.From, a.Size, sizing.Rounding) && sizing.Shrinks(a.Size, Latest(d), sizing.Rounding)
}

// Offers reports whether the webhook gives a candidate's replacement its size.
func (f Facts) Offers(c Candidate) bool {
	if !c.Untried || !c.Replaces {
		return true
	}
	o := f.Stored.Offer
	return o != nil && slices.Equal(o.Size, c.Size) && (o.Seat == "" || o.Seat == c.Pod.Identity) && (o.Repeats || !c.Squeezed)
}

// Template identifies the template of a pod.
func Template(owner types.UID, revision string) string { return string(owner) + "/" + revision }

// TemplateOf is Template for a pod at hand.
func TemplateOf(p *pods.Pod) string { return Template(p.Owner.UID, p.Revision) }
