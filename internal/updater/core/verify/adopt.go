package verify

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// adopted returns the disruption that makes a canary of a pod which we did not cause, if there is such a pod.
func adopted(f model.Facts) (v1alpha1.Disruption, bool) {
	if f.Stored.Approved == nil || f.Mode == vpav1.UpdateModeOff || f.Config.Shadow || !f.Config.On(model.GuardVerification) {
		return v1alpha1.Disruption{}, false
	}
	approved := f.Approved()
	i := slices.IndexFunc(f.Pods, func(p *pods.Pod) bool { return !p.Has(approved) && triesASize(f, p) })
	if i < 0 {
		return v1alpha1.Disruption{}, false
	}
	p, offer := f.Pods[i], ptr.Deref(f.Stored.Offer, v1alpha1.Offer{})
	d := v1alpha1.Disruption{
		Method: v1alpha1.MethodAdopt, Role: v1alpha1.RoleCanary, At: metav1.NewTime(f.Now), Phase: v1alpha1.PhaseStarting,
		// No old pod has this UID.
		UID: "before-" + p.UID, Pod: p.Name, Replacement: p.UID, OwnerUID: p.Owner.UID, Seat: p.Identity, Revision: p.Revision,
		From: approved, To: []v1alpha1.Size{p.Given(f.Proposal(p.Shape).Expected)}, Deadline: metav1.NewTime(f.Now.Add(f.Config.ReplacementTimeout)),
		Usual: offer.Usual, Attempt: p.Attempt,
		// Its template has run at the approved size.
		WasReady: offer.Template == model.TemplateOf(p) || slices.ContainsFunc(f.Pods, func(o *pods.Pod) bool {
			return model.TemplateOf(o) == model.TemplateOf(p) && o.Live() && f.Healthy(o) && o.Has(approved)
		}),
	}
	if offer.Attempt == 0 {
		d.Usual = Usual(f, approved)
	}
	if p.Ready && p.Attempt != offer.Attempt || p.Generation > 1 {
		d.Attempt, d.Restarts = 0, p.Restarts()
	} else if d.Attempt == 0 {
		// All that it has done, it did at this size.
		d.Attempt = p.Created.UnixMilli()
	}
	return d, true
}

func withCanary(f model.Facts, canary v1alpha1.Disruption) model.Facts {
	f.State = f.Clone()
	f.Stored.Disruptions = append(f.Stored.Disruptions, canary)
	f.Take(model.Event{Kind: model.Offered})
	return f
}

func triesASize(f model.Facts, p *pods.Pod) bool {
	offer, on, clock := f.Stored.Offer, f.Stored.Probation, f.Clock()
	switch {
	case f.InFlight(p), p.Detached(), p.Resizing() && p.Live():
		return false
	case offer != nil && p.Attempt == offer.Attempt:
		// Each webhook replica may give it once. A second taker matters if it fails, and is not the one awaited.
		return !slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool {
			return d.Role == v1alpha1.RoleCanary && (p.Troubles == nil || f.Healthy(p) || d.Replacement == "" && d.Seat == p.Identity)
		})
		// One that has restarted as the canary is not asked again while another can be.
	case f.Stored.Doubt != nil && f.Stored.Doubt.Lost && (p.Troubles != nil || f.Stored.Doubt.Pod == p.Name), f.Starved(p) && p.Attempt == 0:
		return false
	case !p.Live(), f.Tripped(), f.Stored.Disruptions != nil, f.Unreachable(p), f.Outgrown(p, &clock), on != nil && on.Cleared == model.TemplateOf(p):
		return false
	case p.Generation <= 1 && !f.Healthy(p) && (p.Attempt > f.Stored.Approved.Since.Add(time.Second).UnixMilli() ||
		p.Attempt != 0 && f.Now.Before(p.Created.Add(f.Config.Probation))):
		// It took an offer that has been withdrawn since.
		return true
	}
	// Upstream's webhook gives the recommendation to any pod, and people resize pods.
	size := p.Given(f.Approved())
	return !p.GivenApproved && p.Attempt == 0 && (p.Sized || p.Generation > 1) && (f.Healthy(p) || p.Generation <= 1) &&
		!sizing.Near(f.Approved(), size, sizing.Significant) && sizing.Near(f.Proposal(p.Shape).Expected, size, sizing.Significant) &&
		!f.Fixed().Set() && !f.Mistake().Set() && !f.ShrinksAgain(size)
}

// redeployed reports whether a canary has another template than the pod that it replaces.
func redeployed(d v1alpha1.Disruption, p *pods.Pod) bool {
	return d.Attempt != 0 && p.Revision != d.Revision
}
