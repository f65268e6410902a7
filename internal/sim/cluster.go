package sim

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// admit is the admission chain, short of refusals.
func (w *workload) admit(dryRun bool) (size v1alpha1.Size, sized bool) {
	switch {
	case w.has(webhookDown), w.has(invisible) && !dryRun, w.has(flaky) && w.s.noise() < 0.5:
		return template, false
	case w.has(overruled):
		return template, true
	}
	judge, stored := w.judge, w.s.store[w.key].Status
	if pin := stored.ActivePin(w.s.now); pin != nil && !w.has(noPins) {
		judge = judge.Pinned(pin)
	}
	return judge.Verdict(pods.Shape{Size: template}).Expected, true
}

// reconcile is the workload's controller, the scheduler and the kubelet.
func (w *workload) reconcile() {
	if w.s.has(apiDown, everywhere) {
		return
	}
	for _, p := range w.pods {
		if w.ordered() && p.Live() && p.Name >= fmt.Sprintf("%s-%d", w.key.Name, w.replicas) && !slices.ContainsFunc(w.pods, func(o *pods.Pod) bool { return !serving(o) && o.Name < fmt.Sprintf("%s-%d", w.key.Name, w.replicas) }) {
			w.terminate(p)
		}
	}
	for !w.ordered() && count(w.pods, (*pods.Pod).Live) > w.replicas {
		w.terminate(w.surplus())
	}
	for w.createOne() {
		w.changed()
	}
	for _, p := range w.pods {
		w.tend(p)
	}
}

func (w *workload) surplus() *pods.Pod {
	live := slices.DeleteFunc(slices.Clone(w.pods), func(p *pods.Pod) bool { return !p.Live() })
	if i := slices.IndexFunc(live, func(p *pods.Pod) bool { return !p.Ready }); i >= 0 {
		return live[i]
	}
	return live[len(live)-1]
}

func (w *workload) createOne() bool {
	if !w.ordered() && count(w.pods, (*pods.Pod).Live) >= w.replicas || w.has(noController) || w.has(refused) {
		return false
	}
	ordinal := 0
	for ; w.ordered(); ordinal++ {
		name := fmt.Sprintf("%s-%d", w.key.Name, ordinal)
		i := slices.IndexFunc(w.pods, func(p *pods.Pod) bool { return p.Name == name })
		if i < 0 && ordinal < w.replicas {
			break
		}
		if i < 0 || !serving(w.pods[i]) {
			return false
		}
	}
	size, sized := w.admit(false)
	if w.has(overQuota) && large(size) {
		// The controller tries again, and finds a pin if there is one by then.
		if !w.history.retrying {
			w.history.retrying = true
			w.s.after(time.Minute, func() { w.history.retrying = false; w.reconcile() })
		}
		return false
	}
	p := w.newPod(ordinal, size, sized)
	w.put(p)
	w.s.watch.created(w, p)
	return true
}

func (w *workload) terminate(p *pods.Pod) {
	w.edit(p, func(p *pods.Pod) { p.Terminating = true })
	w.upAt[p.UID] = w.s.now.Add(w.s.between(time.Second, 25*time.Second))
	w.s.after(w.upAt[p.UID].Sub(w.s.now), w.reconcile)
	w.s.after(w.s.between(10*time.Millisecond, time.Second), w.reconcile)
}

func (w *workload) start(p *pods.Pod) {
	d := w.s.between(2*time.Second, 20*time.Second)
	w.upAt[p.UID] = w.s.now.Add(d)
	w.s.after(d, w.reconcile)
}

// lateBy is how long a pod runs before a late OOM kill.
const lateBy = 5 * time.Minute

func (w *workload) tend(p *pods.Pod) {
	now := w.s.now
	full := large(p.Spec) && (w.has(noRoom) || w.has(noNode))
	switch {
	case now.Before(w.upAt[p.UID]):
	case p.Terminating:
		if !w.has(neverEnds) {
			w.drop(p.UID)
			delete(w.upAt, p.UID)
			w.changed()
			w.s.after(0, w.reconcile)
		}
	case !p.Scheduled:
		if !full {
			w.edit(p, func(p *pods.Pod) { p.Scheduled, p.Started = true, now })
			w.start(p)
		}
	case !sizing.Same(p.Spec, p.Size) || p.Resize != pods.ResizeNone:
		w.resize(p, full && sizing.Grows(p.Size, p.Spec, sizing.Rounding))
	default:
		w.runContainers(p)
	}
}

func (w *workload) resize(p *pods.Pod, full bool) {
	state := pods.ResizeDeferred
	if w.has(noNode) {
		state = pods.ResizeInfeasible
	}
	switch {
	case full && p.Resize != state:
		w.edit(p, func(p *pods.Pod) { p.Resize, p.ResizeSince = state, w.s.now })
	case !full:
		w.edit(p, func(p *pods.Pod) {
			p.Size, p.Resize = p.Spec, pods.ResizeNone
			if w.restarts {
				p.Ready, p.Troubles = false, []pods.Trouble{{Container: "app", Restarts: p.Restarts() + 1}}
			}
		})
		w.start(p)
	}
	if full {
		w.runContainers(w.pod(p.UID))
	}
}

func (w *workload) runContainers(p *pods.Pod) {
	now, upAt := w.s.now, w.upAt[p.UID]
	killed := small(p.Size) && (w.has(oom) || w.has(lateOOM) && !now.Before(upAt.Add(lateBy)))
	switch ready := !killed && (!small(p.Size) || !w.has(neverReady)); {
	case killed && (!p.CrashLooping() || len(p.OOMKilledSince(now.Add(1-lateBy))) == 0):
		w.edit(p, func(p *pods.Pod) {
			p.Phase, p.Ready = corev1.PodRunning, false
			p.Troubles = []pods.Trouble{{Container: "app", Restarts: p.Restarts() + 1, CrashLooping: true, OOMAt: now, OOMAfter: time.Second}}
		})
		w.s.after(lateBy+time.Second, w.reconcile)
	case !killed && (p.Ready != ready || p.Phase != corev1.PodRunning):
		w.edit(p, func(p *pods.Pod) {
			p.Phase, p.Ready, p.ReadySince, p.Troubles = corev1.PodRunning, ready, now, slices.Clone(p.Troubles)
			for i := range p.Troubles {
				p.Troubles[i].CrashLooping = false
			}
		})
		w.s.after(0, w.reconcile)
		fallthrough
	case small(p.Size) && w.has(lateOOM) && now.Equal(upAt):
		w.s.after(lateBy, w.reconcile)
	}
}
