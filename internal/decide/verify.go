package decide

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Outcome is how a disruption ended: one of these, or the reason for its failure.
type Outcome string

const (
	// Verified means that the replacement came up right.
	Verified Outcome = "Verified"
	// Abandoned means that the workload moved on, or the kubelet made no resize.
	Abandoned Outcome = "Abandoned"
	// Inconclusive means that the replacement failed, and not by our doing.
	Inconclusive Outcome = "Inconclusive"
)

const (
	// crashLimit leaves room for a start that waits on a dependency.
	crashLimit = 3
	// provenFor is how long a canary speaks for the rest while none follows it.
	provenFor = 15 * time.Minute
	// catchUp is how long a cache that was behind gets before a deadline counts.
	catchUp = 10 * time.Second
)

// verdict is the end of a disruption. The zero value means that it goes on.
type verdict struct {
	outcome Outcome
	message string
}

func failure(reason v1alpha1.Reason, format string, args ...any) verdict {
	return verdict{Outcome(reason), fmt.Sprintf(format, args...)}
}

// verify follows each disruption under way to its end.
func (r *round) verify() {
	var open []v1alpha1.Disruption
	for i := range r.stored.Disruptions {
		d := &r.stored.Disruptions[i]
		t := r.memory.tracks[d.UID]
		v := r.follow(d, &t)
		if v.outcome == "" {
			put(&r.memory.tracks, d.UID, t)
			open = append(open, *d)
			continue
		}
		delete(r.memory.tracks, d.UID)
		if r.cfg.On(GuardVerification) {
			r.out.Outcomes = append(r.out.Outcomes, v.outcome)
			r.settle(d, v)
		}
	}
	r.stored.Disruptions = open
	if p := r.stored.Proven; p != nil && (r.RollingOut || r.reached(p.Until.Time)) {
		r.stored.Proven = nil
	}
	if len(open) > 0 {
		r.markSeen()
	}
}

func (r *round) follow(d *v1alpha1.Disruption, t *track) verdict {
	if !r.shown(d) {
		r.awaitCache(d, t)
		return verdict{}
	}
	switch {
	case !r.cfg.On(GuardVerification):
		return verdict{outcome: Abandoned}
	case r.Target.Set() && r.Target.Reason != v1alpha1.ReasonTargetInvalid:
		return verdict{}
	case d.Method == v1alpha1.MethodResize:
		return r.followResize(d, t)
	default:
		return r.followEviction(d, t)
	}
}

// shown reports whether the cache shows that the disruption was made.
func (r *round) shown(d *v1alpha1.Disruption) bool {
	old := r.byUID[d.UID]
	switch {
	case old == nil:
		// Without its target a workload shows no pods at all.
		return !r.Target.Set() || r.Target.Reason == v1alpha1.ReasonTargetInvalid
	case d.Method == v1alpha1.MethodResize && old.Live():
		return sizing.Same(admitted(d), old.Spec)
	default:
		return !old.Live()
	}
}

// awaitCache handles a disruption that the cache does not show: either it was
// never made, or the cache is blind. Only the API server can tell which.
func (r *round) awaitCache(d *v1alpha1.Disruption, t *track) {
	if r.byUID[d.UID] == nil {
		return
	}
	if !t.doneAt.IsZero() && r.reached(t.doneAt.Add(r.cfg.BlindAfter)) {
		r.out.Claim.Blind = true
	}
	if t.checkedAt.IsZero() {
		// A leader before us may have its call on the wire even now.
		t.checkedAt = r.now
	}
	if r.reached(t.checkedAt.Add(CallTimeout)) {
		r.check(d)
	}
}

func (r *round) check(d *v1alpha1.Disruption) {
	pod := &pods.Pod{Namespace: r.VPA.Namespace, Name: d.Pod, UID: d.UID}
	r.checks = append(r.checks, Change{Pod: pod, Method: d.Method, Size: admitted(d)})
}

// overdue reports whether a deadline has passed in plain sight.
func (r *round) overdue(deadline time.Time) bool {
	return !deadline.IsZero() && r.reached(deadline) && !r.World.Sight.Set() && r.reached(r.World.SightedAt.Add(catchUp))
}

// checkHealth follows a pod that has the right size until it is Ready, and a
// canary through its soak.
func (r *round) checkHealth(d *v1alpha1.Disruption, t *track, p *pods.Pod) verdict {
	size, restarts := sizing.Describe(p.Size), p.Restarts()-d.Restarts
	switch killed := r.killedAtNewSize(d, p); {
	case len(killed) > 0:
		return failure(v1alpha1.ReasonOOMKilled, "container %s of pod %s was OOM-killed at %s", killed[0].Container, p.Name, size)
	case p.Phase == corev1.PodSucceeded:
		r.land(d, t)
		return verdict{outcome: Verified}
	case p.Rejected:
		return failure(v1alpha1.ReasonUnschedulable, "the node of pod %s had no room for %s", p.Name, size)
	case p.Phase == corev1.PodFailed, restarts >= crashLimit && !p.Ready:
		return failure(v1alpha1.ReasonCrashLoop, "pod %s keeps failing at %s", p.Name, size)
	}

	if !p.Ready && !d.ReadyAt.IsZero() && !t.reprieved {
		// A soak may outlast the deadline, and one unready moment is no verdict.
		t.reprieved, d.Deadline = true, metav1.NewTime(r.now.Add(r.cfg.ReplacementTimeout))
	}
	if restarted := restarts != t.restarts; !p.Ready || restarted && t.landed {
		d.ReadyAt = metav1.Time{}
	}
	if t.restarts = restarts; p.Ready {
		if r.land(d, t); d.ReadyAt.IsZero() {
			d.ReadyAt = metav1.NewTime(r.now)
		}
		if d.Role != v1alpha1.RoleCanary || r.soaked(d) {
			return verdict{outcome: Verified}
		}
		return verdict{}
	}

	switch {
	case !r.overdue(d.Deadline.Time):
		return verdict{}
	case !p.Scheduled:
		return failure(v1alpha1.ReasonUnschedulable, "no node took pod %s at %s", p.Name, size)
	case p.CrashLooping() || restarts > 1:
		return failure(v1alpha1.ReasonCrashLoop, "pod %s keeps failing at %s", p.Name, size)
	default:
		return failure(v1alpha1.ReasonNeverReady, "pod %s did not turn Ready at %s within %v", p.Name, size, r.cfg.ReplacementTimeout)
	}
}

// killedAtNewSize leaves out the OOM kills that a resized pod had at its old size.
func (r *round) killedAtNewSize(d *v1alpha1.Disruption, p *pods.Pod) []pods.Trouble {
	switch {
	case d.Method == v1alpha1.MethodEvict:
		return p.OOMKilledSince(time.Time{})
	case d.WasReady && d.Role != v1alpha1.RoleRollback:
		return p.OOMKilledSince(d.At.Time)
	case d.Deadline.IsZero():
		return nil
	default:
		resizedAt := d.Deadline.Add(-r.cfg.ReplacementTimeout)
		return p.OOMKilledSince(resizedAt.Add(time.Second))
	}
}

// soaked makes the probe of a size that failed late outlast that failure. A short
// soak would pass, and send every pod to that size again.
func (r *round) soaked(d *v1alpha1.Disruption) bool {
	late := min(2*time.Duration(r.stored.Breaker.FailedAfterSeconds)*time.Second, r.cfg.Probation)
	return r.reached(d.ReadyAt.Add(max(r.cfg.CanarySoak, late))) && !r.World.Sight.Set()
}

// land notes the first time that a replacement is Ready.
func (r *round) land(d *v1alpha1.Disruption, t *track) {
	if t.landed {
		return
	}
	t.landed = true
	if d.ReadyAt.IsZero() && d.Role != v1alpha1.RoleRollback {
		r.out.Claim.Landed = append(r.out.Claim.Landed, ledger.Landing{StartedAt: d.At.Time, Admitted: d.Method == v1alpha1.MethodEvict})
		r.beginProbation(d, latest(d))
	}
}

// settle acts on the end of a disruption.
func (r *round) settle(d *v1alpha1.Disruption, v verdict) {
	switch v.outcome {
	case Abandoned, Inconclusive:
	case Verified:
		if d.Role != v1alpha1.RoleFollower {
			r.stored.Proven = &v1alpha1.Proven{Method: d.Method, Size: latest(d)}
		}
		if r.stored.Proven != nil {
			r.stored.Proven.Until = metav1.NewTime(r.now.Add(provenFor))
		}
		if b := r.stored.Breaker; d.Role == v1alpha1.RoleCanary && !d.At.Before(&b.RetryAt) {
			r.closeBreaker()
		}
	default:
		r.fail(d, Hold{Reason: v1alpha1.Reason(v.outcome), Message: v.message})
	}
}

// excuse turns a failure to run into no verdict, if the pod was failing before or
// a rollout has given it a new template. A probe has no excuse, or it could be
// repeated at once. Nor has an OOM kill after we took memory away.
func (r *round) excuse(d *v1alpha1.Disruption, p *pods.Pod, v verdict) verdict {
	reason := v1alpha1.Reason(v.outcome)
	ran := reason == v1alpha1.ReasonOOMKilled || reason == v1alpha1.ReasonCrashLoop || reason == v1alpha1.ReasonNeverReady
	starved := reason == v1alpha1.ReasonOOMKilled && sizing.GainsMemory(latest(d), d.From, sizing.Rounding)
	if ran && r.stored.Breaker.RetryAt.IsZero() && (!d.WasReady && !starved || p.Revision != d.Revision && r.RollingOut) {
		return verdict{outcome: Inconclusive}
	}
	return v
}

func latest(d *v1alpha1.Disruption) v1alpha1.Size { return d.To[len(d.To)-1] }

func admitted(d *v1alpha1.Disruption) v1alpha1.Size {
	if d.Admitted != nil {
		return d.Admitted
	}
	return latest(d)
}

// expect adds a size that counts as right, and makes it the latest.
func expect(d *v1alpha1.Disruption, size v1alpha1.Size) {
	const most = 8
	if sizing.Same(latest(d), size) {
		return
	}
	d.To = append(slices.DeleteFunc(d.To, func(to v1alpha1.Size) bool { return sizing.Same(to, size) }), size)
	d.To = d.To[max(len(d.To)-most, 0):]
}
