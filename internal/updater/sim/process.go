package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// process is one leader's term. It is the engine's source and reporter.
type process struct {
	s      *Sim
	engine *engine.Engine
	// skew is how far its clock is off.
	skew time.Duration
	// thawAt is the end of a freeze, in which its clock runs on and nothing reaches it.
	thawAt   time.Time
	owesThaw bool
	// lastPods is what its pod watch last delivered.
	lastPods map[*workload][]*pods.Pod
	holds    map[types.NamespacedName]v1alpha1.Reason
	// states is the last status that the engine reported of each workload and the cluster.
	states map[types.NamespacedName]*v1alpha1.Status
}

// restart kills the updater wherever it is. The next leader starts after a gap.
func (s *Sim) restart(gap, skew time.Duration) {
	s.updater = nil
	s.after(gap, func() { s.elect(skew) })
}

// leave keeps every updater away for a while.
func (s *Sim) leave(d time.Duration) {
	s.logf("the updater is away for %v", d.Truncate(time.Second))
	s.awayUntil = s.now.Add(d)
	s.restart(d, 0)
}

func (s *Sim) elect(skew time.Duration) {
	if s.has(apiDown, everywhere) {
		s.after(30*time.Second, func() { s.elect(skew) })
	}
	if s.has(apiDown, everywhere) || s.updater != nil || s.now.Before(s.awayUntil) {
		return
	}
	p := &process{
		s: s, skew: skew, lastPods: map[*workload][]*pods.Pod{},
		holds: map[types.NamespacedName]v1alpha1.Reason{}, states: map[types.NamespacedName]*v1alpha1.Status{},
	}
	var records []engine.Record
	byName := func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(s.store), byName) {
		s.flush(key)
		// Decoded anew, so that the engine shares no memory with the model.
		records = append(records, s.decode(key, s.store[key].json).Record)
	}
	var vpas []types.NamespacedName
	for _, w := range s.workloads {
		w.cached, w.deliveredAt, p.lastPods[w] = w.view(), s.now, w.pods
		if w.vpaGone {
			continue
		}
		vpas = append(vpas, w.key)
		if w.kind == "Custom" {
			// A new process has yet to read /scale.
			w.cached = model.Workload{VPA: w.vpa, Judge: w.judge, Policies: s.policies, Target: model.Hold{Reason: v1alpha1.ReasonStarting}}
			s.after(time.Second, w.changed)
		}
	}
	p.engine = engine.New(s.cfg, source{p}, p, records, vpas, p.now())
	s.updater = p
	s.elections, s.electedAt = s.elections+1, s.now
}

func (p *process) now() time.Time { return p.s.now.Add(p.skew) }

// freeze stops the updater as a paused machine does: to itself, its clock jumps ahead.
func (s *Sim) freeze(d time.Duration) {
	if s.updater != nil && s.updater.frozenFor() == 0 {
		s.logf("freeze for %v", d.Truncate(time.Second))
		s.watch.frozen = true
		s.updater.thawAt, s.updater.owesThaw = s.now.Add(d), d >= engine.ShortestFreeze
	}
}

func (p *process) frozenFor() time.Duration {
	if p == nil {
		return 0
	}
	return max(p.thawAt.Sub(p.s.now), 0)
}

// work takes every step that is due, and returns the true time of the next.
func (p *process) work() time.Time {
	if p.frozenFor() > 0 {
		return p.thawAt
	}
	if p.owesThaw {
		p.owesThaw = false
		p.engine.Thaw(p.now())
	}
	for steps := 0; p.s.err == nil; steps++ {
		job, stepped := p.engine.Next(p.now())
		if !stepped {
			break
		}
		if steps > 10_000 {
			p.s.failf("the engine spins")
		}
		if job != nil {
			if job.Action.Verb == model.Try && p.s.showDryRuns {
				p.s.logf("%s: dry run", job.Key.Name)
			}
			p.s.watch.decided(p, job)
			p.begin(job)
		}
	}
	if deadline := p.engine.Deadline(); !deadline.IsZero() {
		return deadline.Add(-p.skew)
	}
	return time.Time{}
}

func (s *Sim) workload(key types.NamespacedName) *workload {
	if i := slices.IndexFunc(s.workloads, func(w *workload) bool { return w.key == key }); i >= 0 {
		return s.workloads[i]
	}
	return nil
}

func (s *Sim) workloadOf(p *pods.Pod) *workload {
	return s.workload(types.NamespacedName{Namespace: p.Namespace, Name: strings.TrimSuffix(p.Owner.Name, "-")})
}

// source is a process as an engine.Source, whose Workload differs from a Reporter's.
type source struct{ *process }

func (p source) Workload(key types.NamespacedName) (model.Workload, bool) {
	if w := p.s.workload(key); w != nil && w.cached.VPA != nil {
		return w.cached, true
	}
	return model.Workload{}, false
}

func (p source) Conditions() engine.Conditions {
	var c engine.Conditions
	if p.s.has(leaseStale, everywhere) {
		c.Lease = model.Hold{Reason: v1alpha1.ReasonLeaseStale, Cluster: true}
	}
	if since := p.s.faults[apiDown][everywhere]; !since.IsZero() && p.s.now.Sub(since) >= staleAfter {
		c.Stale = model.Hold{Reason: v1alpha1.ReasonUpdaterBlind, Cluster: true}
	}
	return c
}

func (p *process) Workload(vpa *vpav1.VerticalPodAutoscaler, before *v1alpha1.Status, d *decide.Decision) {
	key, after := types.NamespacedName{Namespace: vpa.Namespace, Name: vpa.Name}, &d.State.Stored
	for _, outcome := range d.Outcomes {
		p.s.logf("%s: outcome %s", key.Name, outcome)
	}
	p.s.watch.stepped(p.s.workload(key), before, d)
	p.report(key, key.Name, before, after)
	p.s.watch.paged(p, p.s.workload(key), d)
	p.s.workload(key).deleteByHand(d.Broken)
	if after.Rollback != nil && before.Rollback == nil {
		p.s.logf("%s: back to %s", key.Name, sizing.Describe(after.Approved.Size))
	}
	if before.Experiment() != nil && after.Rollback == nil {
		p.s.logf("%s: the experiment blames no size", key.Name)
	}
	if o := after.Offer; o != nil && before.Offer == nil && d.Claim.Reserved == 0 {
		p.s.logf("%s: offers %s to the next pod", key.Name, sizing.Describe(o.Size))
	}
	reason := d.Hold.Reason
	if reason != p.holds[key] && reason != after.Reason && reason != "" {
		p.s.logf("%s: held, %s", key.Name, reason)
	}
	if reason != "" || d.Action.Verb == model.Disrupt {
		p.holds[key] = reason
	}
}

func (p *process) Cluster(before, after *v1alpha1.Status) {
	p.report(p.s.cfg.Cluster, "cluster", before, after)
}

func (p *process) report(key types.NamespacedName, name string, before, after *v1alpha1.Status) {
	p.states[key] = after.DeepCopy()
	p.s.watch.raised(p.s, name, after.Reason)
	switch b := after.Breaker; {
	case model.Alarmed(*after) && (!b.OpenedAt.Equal(&before.Breaker.OpenedAt) || !model.Alarmed(*before)):
		p.s.logf("%s: OPEN, %s, for %v", name, b.Cause, b.RetryAt.Sub(b.OpenedAt.Time).Round(time.Second))
	case after.Reason == before.Reason:
	case after.Reason == "":
		p.s.logf("%s: closed", name)
	default:
		p.s.logf("%s: %s, %s", name, strings.ToUpper(string(after.State)), after.Reason)
	}
}

func (*process) Removed(types.NamespacedName) {}
