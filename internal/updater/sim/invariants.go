package sim

import (
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/sim/invariant"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func stoppedWhenStale(p *process, _ *workload, _ []model.Change) string {
	s := p.s
	if c := (source{p}).Conditions(); c.Lease.Set() || c.Stale.Set() {
		return "while the lease or a cache is stale"
	}
	for _, w := range s.workloads {
		for _, d := range w.history.disruptions {
			// A workload learns of an answer only when its whole job is over.
			if d.by == p && !d.confirmedAt.IsZero() && s.now.Sub(d.confirmedAt) > s.cfg.Policy.StaleAfter+5*time.Second &&
				d.Method == v1alpha1.MethodEvict && !d.shownBy(&w.cached) {
				return "while its cache has missed the eviction of " + d.Pod.Name
			}
		}
	}
	return ""
}

func stoppedByBreakers(p *process, w *workload, changes []model.Change) string {
	if isRollback(p.states[w.key], changes[0]) {
		return ""
	}
	breakers := []v1alpha1.Breaker{p.states[w.key].Breaker}
	if breakers[0].Cause == v1alpha1.ReasonHourlyCapReached && !slices.ContainsFunc(changes, func(c model.Change) bool { return !rescues(c) }) {
		breakers[0] = v1alpha1.Breaker{}
	}
	if cluster := p.states[p.s.cfg.Cluster]; cluster != nil {
		breakers = append(breakers, cluster.Breaker, cluster.Namespaces[w.key.Namespace])
	}
	for i, b := range breakers {
		// The cluster's status may be one step behind a success.
		if !b.RetryAt.IsZero() && (p.now().Before(b.RetryAt.Time) || i == 0 && len(changes) > 1) {
			return "as no probe, under an open breaker"
		}
	}
	return ""
}

func rescues(c model.Change) bool {
	return !c.Pod.Scheduled || !c.Pod.Ready && c.Pod.OOMKilledSince(time.Time{}) != nil && sizing.GainsMemory(c.Pod.Size, c.Size, 0)
}

func stoppedByPeople(p *process, w *workload, changes []model.Change) string {
	for key, value := range w.cached.VPA.Annotations {
		if end, err := time.Parse(time.RFC3339, value); err == nil && !p.now().Before(end) || key == v1alpha1.AnnotationHold && keepsToHold(p.states[w.key], changes[0]) {
			continue
		}
		if key != v1alpha1.AnnotationReset && key != v1alpha1.AnnotationRollback && (key != v1alpha1.AnnotationSurge || changes[0].Method == v1alpha1.MethodSurge) {
			return "despite the annotation " + key + "=" + value
		}
	}
	for _, c := range changes {
		evicts := c.Method == v1alpha1.MethodEvict || c.Method == v1alpha1.MethodSurge
		switch {
		case c.Method != v1alpha1.MethodResize && (!evicts || w.mode == vpav1.UpdateModeInPlace):
			return "in a way that its mode forbids"
		case c.Pod.DoNotDisrupt:
			return "although it asks to be left alone"
		// A container that is killed again and again restarts anyway.
		case w.kind == "Job" && (evicts || w.restarts && (!isRescue(p.states[w.key], c) || !c.Pod.CrashLooping())):
			return "at the Job's expense"
		case w.cached.RollingOut && c.Pod.Ready && !isRescue(p.states[w.key], c):
			return "in the middle of a rollout"
		}
	}
	return ""
}

// keepsToHold reports whether a change under a hold is a rollback, or ends a surge at the size that is held.
func keepsToHold(status *v1alpha1.Status, c model.Change) bool {
	return isRollback(status, c) || isRescue(status, c) || c.Replacement != nil && sizing.Same(status.Approved.Size, c.Size)
}

func (s *Sim) limits() invariant.Limits {
	policy := &s.cfg.Policy
	return invariant.Limits{MinReplicas: policy.MinReplicas, HourlyCap: policy.MaxRestartsPerHour, Tolerance: policy.Tolerance}
}

func withinAvailability(p *process, w *workload, changes []model.Change) string {
	view, limits := &w.cached, p.s.limits()
	spared, stopped, cuts := 0, 0, false
	for _, c := range changes {
		if !c.Pod.Ready || c.Method == v1alpha1.MethodSurge {
			continue
		}
		spared++
		cuts = cuts || sizing.Shrinks(c.Pod.Size, c.Size, sizing.Rounding)
		if c.Method == v1alpha1.MethodEvict || w.restarts {
			stopped++
		}
		lower := func(o *pods.Pod) bool { return o.Name < c.Pod.Name && !serving(o) }
		if w.ordered() && c.Method == v1alpha1.MethodEvict && (len(changes) > 1 || slices.ContainsFunc(view.Pods, lower)) {
			return "when the StatefulSet would not recreate it"
		}
	}
	ready := count(view.Pods, func(p *pods.Pod) bool {
		for _, d := range slices.Backward(w.history.disruptions) {
			if d.Pod.UID == p.UID {
				return serving(p) && d.shownBy(view)
			}
		}
		return serving(p)
	})
	desired := view.Groups[w.owner()].Desired
	switch {
	case spared == 0:
		return ""
	case !limits.KeepsMinReplicas(count(view.Pods, (*pods.Pod).Live), stopped == 0 && !cuts):
		return "below --min-replicas"
	case !limits.KeepsTolerance(desired, ready-spared):
		return "beyond --eviction-tolerance"
	case stopped > 0 && (len(view.Budgets) > 1 || len(view.Budgets) == 1 && stopped > view.Budgets[0].Allowed):
		return "although its budget's status says no"
	}
	return ""
}

func withinHourlyCap(p *process, w *workload, changes []model.Change) string {
	if w.cached.VPA.Annotations[v1alpha1.AnnotationReset] != "" {
		return ""
	}
	desired := w.cached.Groups[w.owner()].Desired
	hour := slices.Repeat([]int{desired}, count(podsOf(changes), func(p *pods.Pod) bool { return p.Ready }))
	if len(hour) == 0 {
		return ""
	}
	for _, d := range w.history.disruptions {
		// Stored times are as wrong as the two leaders' clocks.
		if d.Pod.Ready && !d.unmade && !d.rescue && p.s.now.Sub(d.at) < time.Hour-2*maxSkew-time.Minute {
			hour = append(hour, d.replicas)
		}
	}
	if !p.s.limits().KeepsHourlyCap(desired, hour) {
		return "beyond the hourly cap"
	}
	return ""
}

// withinSlowStart allows five disruptions that await a Ready pod, and one more
// for each that has had one. As many again may be slow: their pods have the right
// size, or are stuck terminating. A pod that was down needs no slot.
func withinSlowStart(p *process, w *workload, changes []model.Change) string {
	s, rollback := p.s, isRollback(p.states[w.key], changes[0])
	starting := count(podsOf(changes), func(pod *pods.Pod) bool {
		return pod.Ready || !rollback && pod.Scheduled && pod.OOMKilledSince(time.Time{}) == nil
	})
	if starting == 0 {
		return ""
	}
	awaited, slow, allowed := 0, 0, 5
	for _, w := range s.workloads {
		var open []v1alpha1.Disruption
		if status := p.states[w.key]; status != nil {
			open = status.Disruptions
		}
		for _, d := range w.history.disruptions {
			unverified := slices.IndexFunc(open, func(o v1alpha1.Disruption) bool {
				return o.UID == d.Pod.UID && o.ReadyAt.IsZero() && o.Method == d.Method
			})
			healthy := d.Pod.Ready && d.Pod.OOMKilledSince(time.Time{}) == nil
			switch r, age := w.pod(d.replacement), s.now.Sub(d.at); {
			case unverified < 0 || r != nil && !r.ReadySince.IsZero():
				allowed++
			case open[unverified].Phase == v1alpha1.PhaseUndoing:
				// It has its outcome, and awaits no pod.
			case d.Method == v1alpha1.MethodResize || d.undone || d.rollback || !healthy || age >= s.cfg.Policy.ReplacementTimeout-2*maxSkew:
			case d.replacement != "" && !d.missed, w.hasIdentity() && d.replacement == "" && (w.ordered() || w.has(neverEnds) || d.by != p):
				slow++
			default:
				awaited++
			}
		}
	}
	if rollback {
		starting = 1
	}
	if awaited+starting > allowed || awaited+slow+starting > min(2*allowed, s.cfg.MaxUnverified) {
		return "beyond the slow start"
	}
	return ""
}

func podsOf(changes []model.Change) (list []*pods.Pod) {
	for _, c := range changes {
		list = append(list, c.Pod)
	}
	return list
}

// patient checks the waits between two disruptions of one workload.
func patient(p *process, w *workload, changes []model.Change) string {
	s, status := p.s, p.states[w.key]
	if w.history.lastRoundBy == p && s.now.Sub(w.history.lastRound) < s.cfg.Policy.Interval/2 {
		return "sooner than --updater-interval"
	}
	if !s.watch.calmFor(w.key.Name) || status.Approved.Asked != "" || !status.Breaker.RetryAt.IsZero() {
		return ""
	}
	for _, c := range changes {
		// A pod that lags behind may shrink to a size that the workload has, or grows to.
		if !sizing.Shrinks(status.Approved.Size, sizing.Only(c.Size, "app"), sizing.Rounding) || sizing.Grows(status.Approved.Size, c.Size, sizing.Significant) {
			continue
		}
		// A canary that has come to nothing has begun no probation.
		for _, d := range w.history.disruptions {
			again := (d.replacement == c.Pod.UID || d.Pod.UID == c.Pod.UID) && !d.missed && sizing.Same(d.Size, c.Pod.Size)
			if again && !c.Pod.ReadySince.IsZero() && s.now.Sub(d.at) < s.cfg.Policy.Probation/2 && sizing.Grows(d.Pod.Size, d.Size, sizing.Significant) &&
				!sizing.Grows(c.Pod.Size, c.Size, sizing.Rounding) && w.revision == 0 && !sizing.Shrinks(c.Pod.Size, status.Approved.Size, sizing.Significant) {
				return "to shrink it during probation"
			}
		}
	}
	return ""
}

// useful checks that with no fault a pod is not replaced twice for one size,
// and that none is given up for a pod that cannot start.
func useful(p *process, w *workload, changes []model.Change) string {
	lacksImage := func(p *pods.Pod) bool { return p.Live() && p.Trouble("app").Missing != "" }
	for _, c := range changes {
		if c.Method != v1alpha1.MethodResize && c.Pod.Ready && slices.ContainsFunc(w.cached.Pods, lacksImage) {
			return "although new pods cannot get their image"
		}
		for _, d := range w.history.disruptions {
			if p.s.watch.calmFor(w.key.Name) && !isRollback(p.states[w.key], c) && d.replacement == c.Pod.UID && sizing.Same(d.Size, c.Size) && sizing.Near(sizing.Only(c.Size, "app"), c.Pod.Size, sizing.Significant) {
				return "again, for the size that it has"
			}
		}
	}
	return ""
}
