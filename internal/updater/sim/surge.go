package sim

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// owned is a pod that its controller counts.
func owned(p *pods.Pod) bool { return p.Live() && !p.Detached() }

func (w *workload) deployment() pods.Owner {
	if w.maxSurge == 0 {
		return pods.Owner{}
	}
	return pods.Owner{APIVersion: "apps/v1", Kind: "Deployment", Name: w.key.Name}
}

// controller is named as a Deployment names the ReplicaSet of pods with no labels.
func (w *workload) controller() pods.Owner {
	return pods.Owner{Kind: w.kind, Name: w.key.Name + "-", UID: w.owner()}
}

func (p source) Detached() (found []engine.Detached) {
	for _, w := range p.s.workloads {
		for _, pod := range w.cached.Pods {
			if pod.Detached() && !pod.Terminating {
				d := engine.Detached{Pod: pod}
				if w.cached.VPA != nil {
					d.VPAs = []types.NamespacedName{w.key}
				}
				found = append(found, d)
			}
		}
	}
	return found
}

func (w *workload) detach(p *pods.Pod) {
	w.s.logf("%s: detach %s", w.key.Name, p.Name)
	w.edit(p, func(p *pods.Pod) { p.Holder = new(w.deployment()) })
	w.s.after(w.s.between(10*time.Millisecond, time.Second), w.reconcile)
	w.watchDetached(p.UID, 0)
}

func (w *workload) giveBack(change model.Change) {
	p := w.pod(change.Pod.UID)
	if p == nil || !p.Detached() {
		return
	}
	w.s.logf("%s: give %s back", w.key.Name, p.Name)
	if change.Replacement != nil {
		w.cheapest = change.Replacement.UID
	}
	for _, d := range w.history.disruptions {
		if d.Pod.UID == p.UID {
			// It is owed no replacement any longer.
			d.undone, d.unmade, d.replacement = true, true, max(d.replacement, "-")
		}
	}
	w.edit(p, func(p *pods.Pod) { p.Holder = nil })
	if p.Live() && p.Revision != strconv.Itoa(w.revision) && !w.rollingOut {
		w.terminate(w.pod(p.UID))
	}
	w.s.after(w.s.between(10*time.Millisecond, time.Second), w.reconcile)
}

func (w *workload) retire(change model.Change) model.Answer {
	p, replacement, budgets := w.pod(change.Pod.UID), w.pod(change.Replacement.UID), w.budgets()
	switch {
	case p == nil || !p.Live() || !p.Detached() || replacement == nil || !serving(replacement):
		return model.NotDone
	case len(budgets) > 1:
		return model.SeveralBudgets
	case len(budgets) == 1 && p.Ready && budgets[0].Allowed == 0:
		return model.OverBudget
	}
	w.s.logf("%s: evict %s, which %s has replaced", w.key.Name, p.Name, replacement.Name)
	model.Put(&w.history.retired, p.UID, true)
	w.terminate(p)
	w.s.mayDie()
	return model.Done
}

// mayDie kills the updater just after a call has landed, now and then.
func (s *Sim) mayDie() {
	if p := s.updater; p != nil && s.noise() < s.deadly {
		s.logf("killed")
		s.restart(s.between(time.Second, 30*time.Second), p.skew)
	}
}

// watchDetached checks that no detached pod outlives its surge by more than a working updater needs.
func (w *workload) watchDetached(uid types.UID, strayFor time.Duration) {
	const every, longest = 30 * time.Second, 3 * time.Minute
	w.s.after(every, func() {
		s, p := w.s, w.pod(uid)
		if p == nil || !p.Detached() || p.Terminating {
			return
		}
		surging := slices.ContainsFunc(s.store[w.key].Status.Disruptions, func(d v1alpha1.Disruption) bool {
			return d.UID == uid && d.Phase != v1alpha1.PhaseUndoing
		})
		hindered := s.updater == nil || s.updater.frozenFor() > 0 || s.lossy > 0 ||
			slices.ContainsFunc([]fault{apiDown, throttled, forbidden, silentWatch, unreadable}, func(f fault) bool { return len(s.faults[f]) > 0 })
		switch {
		case surging:
			strayFor = 0
		case hindered:
			// Its backoff may be long by then.
			strayFor = -10 * time.Minute
		case strayFor >= longest:
			s.failf("%s is still detached, and its surge is over", p.Name)
		}
		w.watchDetached(uid, strayFor+every)
	})
}

// keepsServing checks that a workload which can surge is never short of Ready pods through our doing.
func keepsServing(p *process, w *workload, changes []model.Change) string {
	view, status := &w.cached, p.states[w.key]
	ready := count(view.Pods, func(p *pods.Pod) bool { return serving(p) && !w.history.retired[p.UID] })
	extra := count(view.Pods, func(p *pods.Pod) bool { return p.Live() && p.Detached() })
	asked := w.maxSurge > 0 && p.s.cfg.Policy.Surge && view.VPA.Annotations[v1alpha1.AnnotationSurge] == ""
	for _, c := range changes {
		switch {
		case c.Replacement != nil && c.Pod.Ready && !w.history.retired[c.Pod.UID] && ready <= view.Groups[w.owner()].Desired:
			return "before another pod serves in its place"
		case c.Method == v1alpha1.MethodEvict && c.Pod.Ready && asked && status.NoSurge == "" && !isRollback(status, c):
			return "by an eviction, although it can surge"
		case c.Method == v1alpha1.MethodSurge && c.Replacement == nil:
			if extra++; extra > w.maxSurge {
				return "beyond maxSurge"
			}
		}
	}
	return ""
}

// upsetSurges does to a workload what may leave a detached pod behind.
func (s *Sim) upsetSurges() {
	s.sometimes(s.rng.IntN(4), func() {
		w := pick(s, s.workloads...)
		switch back := s.between(time.Second, 5*time.Minute); s.rng.IntN(3) {
		case 0:
			replicas := max(w.replicas, 1)
			s.logf("%s: scale to 0", w.key.Name)
			w.scale(0)
			s.after(back, func() { w.scale(replicas) })
		case 1:
			s.logf("%s: surge=false", w.key.Name)
			w.annotate(v1alpha1.AnnotationSurge, "false")
			s.after(back, func() { w.annotate(v1alpha1.AnnotationSurge, "") })
		case 2:
			// The books of the other checks go by what is stored, so only the surge is lost.
			if record, ok := s.store[w.key]; ok {
				status := record.Status
				status.Disruptions = model.Without(slices.Clone(status.Disruptions), func(d v1alpha1.Disruption) bool { return d.Method == v1alpha1.MethodSurge })
				s.logf("%s: its surges are forgotten", w.key.Name)
				s.save(w.key, &status)
				s.restart(s.between(time.Second, 30*time.Second), 0)
			}
		}
	})
}
