package model

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Past is the little that is remembered of every workload, idle or not. A new
// leader works it out again from the pods.
type Past struct {
	// Worked is the size of the youngest pod that was last seen well.
	Worked v1alpha1.Size
	// Born is when that pod was created, or when the breaker was last open. An older
	// pod brings no news.
	Born time.Time
	// Owner and Revision identify its template, and Declared is the template's size then.
	Owner    types.UID
	Revision string
	Declared v1alpha1.Size
	Usual    v1alpha1.Usual
	// Pod is that pod's name.
	Pod string
	// Probation is one that is not worth a write. It is never changed once it is set.
	Probation *v1alpha1.Probation

	// Vetted is the size that a new pod was last found to get without a refusal.
	Vetted v1alpha1.Size
	// Missing is how many pods the controllers lack, and MissingSince when that last changed.
	Missing      int
	MissingSince time.Time
}

// Probation returns the workload's probation, stored or not, or nil.
func (f *Facts) Probation() *v1alpha1.Probation {
	return cmp.Or(f.Stored.Probation, f.Memory.Past.Probation)
}

// GoodSize returns the last size that worked, else the template's, else nil.
func (f *Facts) GoodSize() v1alpha1.Size {
	if worked := f.Memory.Past.Worked; worked != nil {
		return worked
	}
	return f.Declared
}

// WayBack returns the size that probation goes back to, or nil.
func (f *Facts) WayBack(p *v1alpha1.Probation) v1alpha1.Size {
	if p.From != nil {
		return p.From
	}
	return f.Declared
}

// Arrived returns the probation after a pod has come up at a new size, and not by our doing.
func (f *Facts) Arrived(p *pods.Pod) *v1alpha1.Probation {
	past, on := &f.Memory.Past, f.Probation().DeepCopy()
	born := slices.MinFunc([]time.Time{p.Created, f.Now}, time.Time.Compare)
	if on == nil || !f.Now.Before(on.Until.Time) {
		on = &v1alpha1.Probation{Since: metav1.NewTime(born), To: p.Spec, Usual: past.Usual, Declared: past.Declared, OldPod: f.ifChecked(past.Pod)}
	}
	// A whole rollout is worth one write.
	if until := born.Add(f.Config.Probation); until.Sub(on.Until.Time) > f.Config.Probation/10 {
		on.Until = metav1.NewTime(until)
	}
	if sizing.Grows(on.To, p.Spec, sizing.Significant) {
		on.To = sizing.Larger(p.Spec, on.To)
	}
	if past.Worked != nil && (on.From == nil || sizing.GainsMemory(on.From, past.Worked, sizing.Significant)) {
		on.From = past.Worked
	}
	if past.Worked != nil && !sizing.Shrinks(on.From, past.Worked, sizing.Significant) {
		noteRanAtBoth(on, Template(past.Owner, past.Revision))
	}
	return on
}

// noteRanAtBoth records that a template has run at the old size, and now runs at the new.
func noteRanAtBoth(p *v1alpha1.Probation, template string) {
	const most = 8
	if !slices.Contains(p.Templates, template) {
		p.Templates = append(p.Templates[max(len(p.Templates)+1-most, 0):], template)
	}
}

// Template identifies the template of a pod.
func Template(owner types.UID, revision string) string { return string(owner) + "/" + revision }

// TemplateOf is Template for a pod at hand.
func TemplateOf(p *pods.Pod) string { return Template(p.Owner.UID, p.Revision) }

// ifChecked keeps a pod's name out of the status unless a check may ask about it.
func (f *Facts) ifChecked(pod string) string {
	if f.Policies.Checks() == nil {
		return ""
	}
	return pod
}
