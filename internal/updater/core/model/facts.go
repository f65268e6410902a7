// Package model is the words of the updater's core: what a step knows, the states
// of a workload (standing.go) and of a disruption (phase.go), and the actions.
package model

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/breaker"
)

// Facts is all that a stage of a step goes by.
type Facts struct {
	*Snapshot
	State
	Config *Config
	Now    time.Time

	// Judge hides the snapshot's. It goes by the proposal.
	Judge      *due.Judge
	Mode       vpav1.UpdateMode
	Asked      annotations.Controls
	Thresholds due.Thresholds
	// Purpose is set once the candidates are chosen.
	Purpose Purpose

	byUID map[types.UID]*pods.Pod
}

// NewFacts reads a snapshot. The facts get their own copy of the state.
func NewFacts(cfg *Config, snap *Snapshot, state State, now time.Time) Facts {
	f := Facts{
		Snapshot: snap, State: state.Clone(), Config: cfg, Now: now,
		Mode:       vpautil.GetUpdateMode(snap.VPA),
		Asked:      annotations.ReadWith(annotations.OnVPA, snap.VPA.Annotations, snap.VPA.Labels),
		Thresholds: cfg.Thresholds,
		byUID:      make(map[types.UID]*pods.Pod, len(snap.Pods)),
	}
	if policy := snap.VPA.Spec.UpdatePolicy; cfg.PerVPAConfig && policy != nil && policy.EvictAfterOOMSeconds != nil {
		f.Thresholds.QuickOOM = time.Duration(*policy.EvictAfterOOMSeconds) * time.Second
	}
	for _, p := range snap.Pods {
		f.byUID[p.UID] = p
	}
	f.Propose()
	return f
}

// Pod returns one of the workload's pods, or nil.
func (f Facts) Pod(uid types.UID) *pods.Pod { return f.byUID[uid] }

// Updates reports whether the VPA's mode lets running pods be changed.
func (f Facts) Updates() bool {
	return slices.Contains([]vpav1.UpdateMode{vpav1.UpdateModeRecreate, vpav1.UpdateModeInPlaceOrRecreate, "Auto"}, f.Mode) ||
		f.Mode == vpav1.UpdateModeInPlace && f.Config.InPlace
}

// Desired is how many pods the workload's controllers want.
func (f Facts) Desired() int {
	n := 0
	for _, g := range f.Groups {
		n += g.Desired
	}
	return n
}

// MinReplicas is the VPA's, or else the flag's.
func (f Facts) MinReplicas() int {
	if policy := f.VPA.Spec.UpdatePolicy; policy != nil && policy.MinReplicas != nil {
		return int(*policy.MinReplicas)
	}
	return f.Config.MinReplicas
}

// Lacks is how many pods one controller is short of.
func (f Facts) Lacks(owner types.UID) int {
	n := f.Groups[owner].Desired
	for _, p := range f.Pods {
		if p.Owner.UID == owner && (p.Live() || p.Identity != "") {
			n--
		}
	}
	return max(n, 0)
}

// Missing is how many they are short of together.
func (f Facts) Missing() (n int) {
	for owner := range f.Groups {
		n += f.Lacks(owner)
	}
	return n
}

// Paused reports whether the VPA, its namespace or the cluster is.
func (f Facts) Paused() bool { return f.Pause().Set() }

// Untouchable reports whether the mode, a pause or their annotations keep us from every pod.
func (f Facts) Untouchable() bool {
	return !f.Updates() || f.Paused() || !slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return p.Live() && !p.DoNotDisrupt })
}

// TargetHidden reports whether the target may exist and cannot be read. The
// workload shows no pods then, which says nothing of them.
func (f Facts) TargetHidden() bool {
	return f.Target.Set() && f.Target.Reason != v1alpha1.ReasonTargetInvalid
}

// SeesAllPods reports whether a pod that the snapshot does not show is known not to be there.
func (f Facts) SeesAllPods() bool { return !f.TargetHidden() && !f.World.Stale.Set() }

// DisruptionOf returns the disruption under way of a pod, or nil.
func (f Facts) DisruptionOf(uid types.UID) *v1alpha1.Disruption {
	if i := slices.IndexFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == uid }); i >= 0 {
		return &f.Stored.Disruptions[i]
	}
	return nil
}

// InFlight reports whether a pod is being disrupted, or verified as a replacement.
func (f Facts) InFlight(p *pods.Pod) bool {
	return slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == p.UID || d.Replacement == p.UID })
}

// Verifying reports whether a pod's verdict is left to its disruption. It is not
// once that has stalled on a pod of another template.
func (f Facts) Verifying(p *pods.Pod) bool {
	return slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool {
		return d.UID == p.UID || d.Replacement == p.UID && (d.Revision == p.Revision || !f.Memory.Tracks[d.UID].Stall.Set())
	})
}

// RecentOOMKills returns the containers that were OOM-killed within Thresholds.QuickOOM.
func (f Facts) RecentOOMKills(p *pods.Pod) []pods.Trouble {
	since := f.Now.Add(-f.Thresholds.QuickOOM)
	return slices.DeleteFunc(p.OOMKilledSince(since), func(t pods.Trouble) bool { return !t.OOMAt.After(since) })
}

// Healthy is stricter than Ready, which a pod also is between two OOM kills.
func (f Facts) Healthy(p *pods.Pod) bool { return p.Ready && len(f.RecentOOMKills(p)) == 0 }

// Available reports whether a pod has been Ready for its controller's minReadySeconds.
func (f Facts) Available(p *pods.Pod) bool {
	least := f.Groups[p.Owner.UID].MinReady
	return p.Live() && p.Ready && (least == 0 || !f.Now.Before(p.ReadySince.Add(least)))
}

// AwaitsLowerPod reports whether a controller that creates its pods in order would
// not create the one of that name now.
func (f Facts) AwaitsLowerPod(owner types.UID, name string) bool {
	return f.Groups[owner].Ordered && slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool {
		return p.Owner.UID == owner && !f.Available(p) && pods.Lower(p.Name, name)
	})
}

// Unreachable reports whether a pod is down with its node. Nothing can be done to
// it, and nothing learned from it.
func (f Facts) Unreachable(p *pods.Pod) bool {
	down := p.Down()
	return down.NodeLost || down.Node != "" && f.NodeDown != nil && f.NodeDown(down.Node)
}

// Settled reports whether a pod that a webhook has sized would not fall due again.
func (f Facts) Settled(p *pods.Pod) bool {
	v := f.Judge.Verdict(p.Shape)
	return p.Sized && (!v.Changes || !v.Priority.OutsideRecommendedRange)
}

// Outgrown reports whether a pod waits for a node at a size that we gave, and a smaller
// one is proposed. The scheduler gets a moment first.
func (f Facts) Outgrown(p *pods.Pod, clock *Clock) bool {
	if p.Scheduled || !p.Sized || !p.Live() {
		return false
	}
	return fitsBetter(p, f.Judge.Verdict(p.Shape).Expected) && clock.Reached(p.Created.Add(SecondTry))
}

// Preempted returns the pods that made room for one. Anyone can write an event, so the pod's status must bear them out.
// Of a pod that was resized only those since then count: it took the room of the others at another size.
func (f Facts) Preempted(p *pods.Pod, resized time.Time) []types.NamespacedName {
	if f.Victims == nil || !p.Nominated {
		return nil
	}
	if p.Generation <= 1 {
		resized = time.Time{}
	}
	return f.Victims(p.UID, resized.Truncate(time.Second))
}

// TimedOut is Overdue for what a pod had to do by a deadline. It gets its whole time again after a stall of the control plane.
func (f Facts) TimedOut(deadline time.Time, clock *Clock) bool {
	return clock.Overdue(deadline) && clock.Reached(f.World.SoundSince.Add(f.Config.ReplacementTimeout))
}

// TimedOutPending is TimedOut for a pod that the scheduler has refused. It gets only a moment after a stall, since it would be down all the while.
func (f Facts) TimedOutPending(deadline time.Time, clock *Clock) bool {
	return clock.Overdue(deadline) && clock.Reached(f.World.SoundSince.Add(min(f.Config.ReplacementTimeout, time.Minute)))
}

// ShrinkingStopped returns the hold of the breaker that stops the workload's shrinks, if one does.
func (f Facts) ShrinkingStopped() Hold {
	g := &f.ShrinkGrant
	if g.Reason.State() != v1alpha1.StateOpen {
		return Hold{}
	}
	return ShrinkingStopped(g.Message, g.Reason == v1alpha1.ReasonClusterBreakerOpen)
}

// BudgetsOf returns the budgets that select a pod.
func (f Facts) BudgetsOf(p *pods.Pod) []*Budget {
	return slices.DeleteFunc(slices.Clone(f.Budgets), func(b *Budget) bool { return !b.Selector.Matches(p.Labels) })
}

// BudgetVersions identifies the present state of the budgets over the workload's pods.
func (f Facts) BudgetVersions() string {
	var versions strings.Builder
	for _, b := range f.Budgets {
		if slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return b.Selector.Matches(p.Labels) }) {
			versions.WriteString(b.Version + ",")
		}
	}
	return versions.String()
}

// MayCall reports whether no backoff keeps the workload from calling the API server.
func (f Facts) MayCall() bool { return !f.World.API.Set() && !f.Now.Before(f.Memory.Calls.RetryAt) }

// BackOff returns a wait after one more failure.
func (f Facts) BackOff(w Wait, backoff breaker.Backoff, hold Hold) Wait {
	w.Breaker, w.Hold = w.Trip(f.Now, backoff, f.Noise), hold
	return w
}

// RefusedResize is believed for a while only, since the cause may pass.
func (f Facts) RefusedResize(size v1alpha1.Size, message string) RefusedResize {
	return RefusedResize{Size: size, Message: message, Until: f.Now.Add(max(f.Config.PreflightMax, time.Minute))}
}
