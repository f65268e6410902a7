package decide

import (
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// endedBoosts returns the changes that take away the startup boosts that are over.
// They change CPU alone, so that they cannot carry a bad memory size past an open breaker.
func endedBoosts(f model.Facts, clock *model.Clock) []model.Change {
	if !f.Config.StartupBoost || f.Config.Shadow {
		return nil
	}
	var changes []model.Change
	restarting := slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return p.Live() && (!p.Ready || p.Resizing()) })
	for _, p := range f.Pods {
		if len(p.Boosts) == 0 || !p.Live() || !p.Ready || f.DisruptionOf(p.UID) != nil || p.RestartsForCPU && restarting {
			continue
		}
		var size v1alpha1.Size
		for _, boost := range p.Boosts {
			if clock.Reached(p.ReadySince.Add(boostDuration(f, boost.Container))) {
				size = append(size, unboosted(f, p, boost))
			}
		}
		if size != nil {
			changes = append(changes, model.Change{Pod: p, Method: v1alpha1.MethodResize, Size: size})
			restarting = restarting || p.RestartsForCPU
		}
	}
	return changes
}

func boostDuration(f model.Facts, container string) time.Duration {
	boosts := []*vpav1.StartupBoost{f.VPA.Spec.StartupBoost}
	if policy := vpautil.GetContainerResourcePolicy(container, f.VPA.Spec.ResourcePolicy); policy != nil {
		boosts = append(boosts, policy.StartupBoost)
	}
	var seconds int32
	for _, b := range boosts {
		if b != nil && b.CPU != nil && b.CPU.DurationSeconds != nil {
			seconds = *b.CPU.DurationSeconds
		}
	}
	return time.Duration(seconds) * time.Second
}

// unboosted returns the CPU that the webhook would have given without a boost.
func unboosted(f model.Facts, p *pods.Pod, boost pods.Boost) v1alpha1.ContainerSize {
	cpu := boost.Original
	if f.Mode != vpav1.UpdateModeOff {
		shape := p.Shape
		shape.Size = slices.Clone(p.Size)
		sizing.Only(shape.Size, boost.Container)[0] = boost.Original
		size := f.Approved()
		if i := slices.IndexFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.Replacement == p.UID }); i >= 0 {
			size = model.Latest(f.Stored.Disruptions[i])
		}
		cpu, _ = sizing.Container(f.Snapshot.Judge.Exactly(size).Verdict(shape).Expected, boost.Container)
	}
	size, _ := sizing.Container(p.Spec, boost.Container)
	size.Requests.CPU, size.Limits.CPU = cpu.Requests.CPU, cpu.Limits.CPU
	return size
}
