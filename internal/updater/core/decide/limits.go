package decide

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// limited returns the pin of step limits and HPAs, or nil if there is neither. It bounds
// the recommendation and does not follow it, so it is in place before that drops, and
// costs no write when that moves.
func limited(f *model.Facts, running v1alpha1.Size) *v1alpha1.Pin {
	was := f.Stored.PolicyPin
	if was.Exact() {
		was = nil
	}
	recommended := f.Unsteered().Verdict(pods.Shape{Size: running}).Expected
	pin := &v1alpha1.Pin{Size: requestsOf(provenSize(f, was, running)), Cause: v1alpha1.PinLimited, Leeway: &v1alpha1.Leeway{}}
	leeway := pin.Leeway
	if leeway.Kept = kept(f, was, running); leeway.Kept != nil {
		pin.Declared = requestsOf(f.Declared)
	}
	leeway.Least = build(running, func(container string, name corev1.ResourceName) int64 {
		percent, by := f.Policies.MaxShrink(name)
		if by == nil || request(leeway.Kept, container, name) != 0 {
			return 0
		}
		// A policy that comes late makes no pod grow.
		return min(step(request(pin.Size, container, name), percent, request(recommended, container, name), name), request(running, container, name))
	})
	if leeway.Least == nil && leeway.Kept == nil {
		return nil
	}
	if was == nil {
		return pin
	}
	some := func(holds func(least, proven, recommended int64) bool) bool {
		return build(was.Leeway.Least, func(container string, name corev1.ResourceName) int64 {
			percent, _ := f.Policies.MaxShrink(name)
			if least := request(was.Leeway.Least, container, name); least > 0 && percent > 0 && holds(least, request(pin.Size, container, name), request(recommended, container, name)) {
				return 1
			}
			return 0
		}) != nil
	}
	// A step that has ended at its limit is followed by another.
	leeway.Unfinished = was.Leeway.Unfinished
	if !sizing.Same(was.Size, pin.Size) {
		leeway.Unfinished = some(func(least, proven, _ int64) bool { return !above(proven, least) })
	}
	leeway.Unfinished = leeway.Unfinished && some(func(_, proven, recommended int64) bool { return above(proven, recommended) })

	result := func(pin *v1alpha1.Pin) v1alpha1.Size {
		return f.Unsteered().Steered(pin, f.Declared).Verdict(pods.Shape{Size: running}).Expected
	}
	if old := was.Leeway; old.Unfinished == leeway.Unfinished && slices.Equal(old.Kept, leeway.Kept) && slices.Equal(was.Declared, pin.Declared) &&
		len(old.Least) == len(leeway.Least) && sizing.Near(old.Least, leeway.Least, sizing.Significant) &&
		(slices.Equal(old.Least, leeway.Least) || slices.Equal(result(was), result(pin))) {
		return was
	}
	return pin
}

// provenSize returns the size from which a step is measured. It falls only once a smaller one has passed its probation.
func provenSize(f *model.Facts, was *v1alpha1.Pin, running v1alpha1.Size) v1alpha1.Size {
	onProbation := !probationEnds(f).IsZero()
	switch {
	case f.Stored.Pin.RollsBack():
	case was != nil && (onProbation || f.RollingOut || f.Stored.Disruptions != nil || f.Stored.Proven != nil):
		return sizing.Larger(running, was.Size)
	case onProbation:
		return sizing.Larger(running, f.WayBack(f.Probation()))
	}
	return running
}

// step returns the least that a request may fall to from a proven one.
func step(proven int64, percent int, recommended int64, name corev1.ResourceName) int64 {
	const mebibyte = 1 << 20
	least := proven - proven*int64(percent)/100
	if percent > 0 {
		least = min(least, proven-1)
	}
	if whole := (least + mebibyte - 1) / mebibyte * mebibyte; name == corev1.ResourceMemory && above(proven, whole) {
		least = whole
	}
	// No pod is disrupted for a rounding, so a last step that small would never be made.
	if further := recommended + recommended/50 + 1; least > recommended && !above(least, recommended) && above(proven, further) {
		return further
	}
	return max(least, 0)
}

// kept returns the requests that an HPA scales on, if a policy respects that.
func kept(f *model.Facts, was *v1alpha1.Pin, running v1alpha1.Size) v1alpha1.Size {
	if f.Policies.RespectsHPA() == nil {
		return nil
	}
	var before v1alpha1.Size
	if was != nil && !convicted(f) {
		before = sizing.Followed(was.Leeway.Kept, was.Declared, f.Declared)
	}
	if f.ScalersHidden {
		return before
	}
	scalers := f.Contested()
	return afterOOMKills(f, build(running, func(container string, name corev1.ResourceName) int64 {
		if !slices.ContainsFunc(scalers, func(s model.Scaler) bool { return s.Covers(container, name) }) {
			return 0
		}
		if amount := request(before, container, name); amount != 0 {
			return amount
		}
		return request(running, container, name)
	}))
}

// whyLimited names the limit that keeps pods from a recommended size.
func whyLimited(f *model.Facts, recommended v1alpha1.Size) model.Hold {
	leeway := f.Stored.PolicyPin.Leeway
	for _, c := range leeway.Least {
		for _, name := range resources {
			percent, by := f.Policies.MaxShrink(name)
			if by == nil || !above(request(leeway.Least, c.Name, name), request(recommended, c.Name, name)) {
				continue
			}
			hold := model.Holdf(v1alpha1.ReasonStepLimit, "%s lets %s fall by %d%% in each probation, and %s is recommended", by.Name, name, percent, sizing.Describe(recommended))
			if hold.Until = probationEnds(f); !hold.Until.IsZero() && percent > 0 {
				hold.Message += "; the next step waits until " + hold.Until.UTC().Format(time.RFC3339)
			}
			return hold
		}
	}
	if scalers, by := f.Contested(), f.Policies.RespectsHPA(); by != nil && len(scalers) > 0 {
		return model.Holdf(v1alpha1.ReasonScaledByHPA, "%s keeps the request of %s for as long as HPA %s scales on it", by.Name, scalers[0].Resource, scalers[0].HPA)
	}
	if f.PoliciesHidden {
		return model.Holdf(v1alpha1.ReasonStepLimit, "a policy that you cannot read limits the size")
	}
	return model.Hold{}
}

var resources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// above reports whether a fall from a to b is more than a rounding.
func above(a, b int64) bool { return a > b && float64(a-b) >= float64(a)*sizing.Rounding }

// request is in millicores or in bytes.
func request(size v1alpha1.Size, container string, name corev1.ResourceName) int64 {
	c, _ := sizing.Container(size, container)
	if name == corev1.ResourceCPU {
		return int64(c.Requests.CPU)
	}
	return int64(c.Requests.Memory)
}

// build returns requests for the containers of a size, less those that get none.
func build(like v1alpha1.Size, amount func(container string, name corev1.ResourceName) int64) (size v1alpha1.Size) {
	for _, c := range like {
		r := v1alpha1.Resources{CPU: v1alpha1.Millicores(amount(c.Name, corev1.ResourceCPU)), Memory: v1alpha1.Bytes(amount(c.Name, corev1.ResourceMemory))}
		if r != (v1alpha1.Resources{}) {
			size = append(size, v1alpha1.ContainerSize{Name: c.Name, Requests: r})
		}
	}
	return size
}

func requestsOf(size v1alpha1.Size) v1alpha1.Size {
	size = slices.Clone(size)
	for i := range size {
		size[i].Limits = v1alpha1.Resources{}
	}
	return size
}
