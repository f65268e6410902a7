package decide

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

const (
	// How long a kubelet gets, as upstream has it. An error gets as long as a
	// deferral, since most pass.
	deferredTimeout   = 5 * time.Minute
	inProgressTimeout = time.Hour
	// promptResize is how long a resize in progress holds its slot.
	promptResize = 30 * time.Second
)

func resizeWaits(p *pods.Pod) bool {
	return p.Resize != pods.ResizeNone || !sizing.Same(p.Spec, p.Size)
}

// resizeGivenUp reports whether the kubelet will not make a resize, or has had
// its time since the given start.
func (r *round) resizeGivenUp(p *pods.Pod, since time.Time) bool {
	switch p.Resize {
	case pods.ResizeInfeasible:
		return true
	case pods.ResizeDeferred, pods.ResizeError:
		return r.reached(since.Add(deferredTimeout))
	default:
		return r.reached(since.Add(inProgressTimeout))
	}
}

// followResize waits until the containers' status shows the new size.
func (r *round) followResize(d *v1alpha1.Disruption, t *track) verdict {
	p := r.byUID[d.UID]
	if p == nil || p.Terminating {
		return verdict{outcome: Abandoned}
	}
	if resizeWaits(p) && p.Live() && len(r.killedAtNewSize(d, p)) == 0 {
		since := d.At.Time
		if p.Resize != pods.ResizeInProgress && !p.ResizeSince.IsZero() {
			since = p.ResizeSince
		}
		if r.World.Sight.Set() || !r.resizeGivenUp(p, since) {
			return verdict{}
		}
		r.refuseResize(p.UID, latest(d), "the kubelet did not make the resize")
		return verdict{outcome: Abandoned}
	}
	if d.Deadline.IsZero() && !d.WasReady {
		d.Restarts = max(d.Restarts, p.Restarts())
	}
	r.setDeadline(d, false)
	return r.excuse(d, p, r.checkHealth(d, t, p))
}

// chooseMethod says how a pod gets its size, or why it cannot for now.
func (r *round) chooseMethod(p *pods.Pod, size v1alpha1.Size) (v1alpha1.Method, Hold) {
	if r.mode != vpav1.UpdateModeInPlace && r.mode != vpav1.UpdateModeInPlaceOrRecreate {
		return v1alpha1.MethodEvict, Hold{}
	}
	fallBack := func(why string) (v1alpha1.Method, Hold) {
		if r.mode == vpav1.UpdateModeInPlaceOrRecreate {
			return v1alpha1.MethodEvict, Hold{}
		}
		return "", holdf(v1alpha1.ReasonResizeInfeasible, "pod %s cannot be resized to %s: %s", p.Name, sizing.Describe(size), why)
	}
	refused, wasRefused := r.memory.noResize[p.UID]
	switch {
	case wasRefused && sizing.Same(refused.size, size):
		return fallBack(refused.message)
	case p.Phase == corev1.PodPending && r.aim != update:
		return fallBack("it is not running")
	case p.Phase == corev1.PodPending:
		return "", holdf(v1alpha1.ReasonResizePending, "pod %s is not running yet", p.Name)
	case !resizeWaits(p), r.aim == rollback && !sizing.Same(p.Spec, size), sizing.Shrinks(p.Spec, size, sizing.Rounding):
		return v1alpha1.MethodResize, Hold{}
	case p.Resize != pods.ResizeNone && r.resizeGivenUp(p, p.ResizeSince):
		return fallBack("its node has no room, or its kubelet did not finish")
	default:
		return "", holdf(v1alpha1.ReasonResizePending, "the kubelet has not finished resizing pod %s", p.Name)
	}
}

// unboost takes away the startup boosts that are over. It changes CPU alone, so
// that it cannot carry a bad memory size past an open breaker.
func (r *round) unboost() {
	if !r.cfg.StartupBoost || r.cfg.Shadow {
		return
	}
	var changes []Change
	restarting := slices.ContainsFunc(r.Pods, func(p *pods.Pod) bool { return p.Live() && (!p.Ready || resizeWaits(p)) })
	for _, p := range r.Pods {
		if len(p.Boosts) == 0 || !p.Live() || !p.Ready || p.RestartsForCPU && restarting {
			continue
		}
		var size v1alpha1.Size
		for _, boost := range p.Boosts {
			if r.reached(p.ReadySince.Add(r.boostDuration(boost.Container))) {
				size = append(size, r.unboosted(p, boost))
			}
		}
		if size != nil {
			changes = append(changes, Change{Pod: p, Method: v1alpha1.MethodResize, Size: size})
			restarting = restarting || p.RestartsForCPU
		}
	}
	if changes != nil && r.reached(r.memory.unboost.RetryAt) && r.mayAct() {
		r.out.Action = Action{Verb: Unboost, Changes: changes}
	}
}

func (r *round) absorbUnboost(reply Reply) {
	w := &r.memory.unboost
	if reply.Answer != Done {
		w.Breaker = w.Trip(r.now, r.cfg.preflightBackoff(), r.Noise)
	} else if !w.waiting(r.now) {
		// Give the cache a moment to show it.
		*w = wait{}
		w.RetryAt = r.now.Add(time.Second)
	}
}

func (r *round) boostDuration(container string) time.Duration {
	boosts := []*vpav1.StartupBoost{r.VPA.Spec.StartupBoost}
	if policy := vpautil.GetContainerResourcePolicy(container, r.VPA.Spec.ResourcePolicy); policy != nil {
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
func (r *round) unboosted(p *pods.Pod, boost pods.Boost) v1alpha1.ContainerSize {
	cpu := boost.Original
	if r.mode != vpav1.UpdateModeOff {
		shape, judge := p.Shape, r.Judge
		shape.Size = slices.Clone(p.Size)
		sizing.Only(shape.Size, boost.Container)[0] = boost.Original
		if r.stored.Pin != nil {
			judge = judge.Pinned(r.stored.Pin.Size)
		}
		cpu, _ = sizing.Container(judge.Verdict(shape).Expected, boost.Container)
	}
	size, _ := sizing.Container(p.Spec, boost.Container)
	size.Requests.CPU, size.Limits.CPU = cpu.Requests.CPU, cpu.Limits.CPU
	return size
}
