package decide

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Calm is a workload that needs no step for as long as its recommendation stays near its pods.
// A recommender moves every recommendation each minute, and nearly all of those moves are such.
type Calm struct {
	// sizes are those of its pods. There are none in mode Off, where any recommendation will do.
	sizes []v1alpha1.Size
}

// CalmFor is the longest that a move goes without a step. One is needed only where a step limit
// or a pod's LimitRange makes a pod due that is just short of it by the recommendation itself.
const CalmFor = 15 * time.Minute

// CalmAfter returns nil unless a step has left a workload with nothing to do and nothing to wait for.
func CalmAfter(snap model.Snapshot, d Decision) *Calm {
	rest := d.State.Stored
	rest.Probation, rest.Recent = nil, nil
	switch {
	case d.Action.Verb != model.Nothing, d.Hold.Set(), d.Boosted > 0, !model.AtRest(rest):
		return nil
	case d.Activity == Off:
		return &Calm{}
	case d.Activity != AtRecommendation && d.Activity != PodsDown, rest.Kills != nil, rest.Approved == nil, rest.Offer != nil, snap.Policies != nil && rest.Probation != d.State.Stored.Probation:
		return nil
	}
	c := &Calm{sizes: []v1alpha1.Size{rest.Approved.Size}}
	for _, p := range snap.Pods {
		if !p.Live() {
			continue
		}
		// For these the smallest move can count. A pod may be out of range by a cap, and by no more than a rounding.
		if !p.Scheduled || p.OOMKilledSince(time.Time{}) != nil || d.judge.Verdict(p.Shape).Priority.OutsideRecommendedRange {
			return nil
		}
		// An injected container is left out, as it is when a pod falls due.
		if size := p.Given(p.Size); !slices.ContainsFunc(c.sizes, func(s v1alpha1.Size) bool { return slices.Equal(s, size) }) {
			c.sizes = append(c.sizes, size)
		}
	}
	return c
}

// Absorbs reports whether a recommendation has every pod within its bounds, and too near its targets to be changed.
func (c *Calm) Absorbs(cfg model.Config, rec *vpav1.RecommendedPodResources) bool {
	most := cfg.Thresholds.MinChange * (1 - sizing.Rounding)
	return c != nil && rec != nil && !slices.ContainsFunc(c.sizes, func(size v1alpha1.Size) bool { return distance(size, rec) >= most })
}

// distance is at least the relative change by which a pod falls due. It is infinite
// where a single request is out of bounds, or significantly off.
func distance(size v1alpha1.Size, rec *vpav1.RecommendedPodResources) (sum float64) {
	for _, name := range sizing.Resources {
		var off, requested float64
		for _, r := range rec.ContainerRecommendations {
			target, recommended := r.Target[name]
			if !recommended || sizing.Only(size, r.ContainerName) == nil {
				continue
			}
			has := float64(sizing.AmountOf(size, r.ContainerName, name).Request)
			if name == corev1.ResourceCPU {
				has /= 1000
			}
			lower, upper := r.LowerBound[name], r.UpperBound[name]
			by := math.Abs(target.AsApproximateFloat64() - has)
			if has < lower.AsApproximateFloat64() || has > upper.AsApproximateFloat64() || by >= has*(sizing.Significant-sizing.Rounding) {
				return math.Inf(1)
			}
			off, requested = off+by, requested+has
		}
		if requested > 0 {
			sum += off / requested
		}
	}
	// A recommendation for a third resource is left to a step.
	for _, r := range rec.ContainerRecommendations {
		for name := range r.Target {
			if !slices.Contains(sizing.Resources, name) {
				return math.Inf(1)
			}
		}
	}
	return sum
}
