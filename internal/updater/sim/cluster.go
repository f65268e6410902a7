package sim

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// admit is the admission chain, short of refusals.
func (w *workload) admit(dryRun, unpinned bool) (size v1alpha1.Size, sized bool) {
	switch {
	case w.vpaGone, w.has(webhookDown), w.has(invisible) && !dryRun, w.has(flaky) && w.s.noise() < 0.5:
		return w.template, false
	case w.has(overruled), w.has(overruledUnseen) && !dryRun:
		return w.template, true
	case w.has(misSized) && !dryRun:
		return sizeOf(250, 200*mi), true
	}
	judge, stored := w.judge, w.s.store[w.key].Status
	alive := func(pin *v1alpha1.Pin) bool {
		return pin != nil && w.s.now.Before(pin.Expires.Time) && !w.has(noPins) && (!pin.Leased() || w.s.beats())
	}
	if alive(stored.Pin) && !unpinned {
		judge = judge.Pinned(stored.Pin.Size)
	} else if alive(stored.PolicyPin) {
		judge = judge.Steered(stored.PolicyPin, w.template)
	}
	size = judge.Verdict(pods.Shape{Size: w.template}).Expected
	if w.quirk == rounded && (stored.Pin == nil || unpinned) {
		size = slices.Clone(size)
		size[0].Requests.CPU += size[0].Requests.CPU * 4 / 100
	}
	return size, true
}

// shape is what a pod that was admitted at a size ends up as.
func (w *workload) shape(size v1alpha1.Size, sized bool) pods.Shape {
	if w.quirk != sidecar {
		return pods.Shape{Size: size}
	}
	shape := pods.Shape{Size: append(slices.Clone(size), v1alpha1.ContainerSize{Name: "proxy", Requests: w.template[0].Requests})}
	if sized {
		shape.Unobserved = []string{"proxy"}
	}
	return shape
}

// reconcile is the workload's controller.
func (w *workload) reconcile() {
	if w.s.has(apiDown, everywhere) {
		return
	}
	if w.hasIdentity() {
		w.dropHighOrdinals()
	}
	for !w.hasIdentity() && count(w.pods, owned) > w.replicas {
		w.terminate(w.surplus())
	}
	for w.createOne() {
		w.changed()
	}
	for _, p := range w.pods {
		w.tend(p)
	}
}

// dropHighOrdinals takes a DaemonSet's nodes away, or scales a StatefulSet down
// once the pods that stay are Ready.
func (w *workload) dropHighOrdinals() {
	stays := func(p *pods.Pod) bool { return p.Identity < w.seat(w.replicas) }
	if w.ordered() && slices.ContainsFunc(w.pods, func(p *pods.Pod) bool { return stays(p) && !serving(p) }) {
		return
	}
	for _, p := range w.pods {
		if p.Live() && !stays(p) {
			w.terminate(p)
		}
	}
}

func (w *workload) surplus() *pods.Pod {
	live := slices.DeleteFunc(slices.Clone(w.pods), func(p *pods.Pod) bool { return !owned(p) })
	if p := find(live, w.cheapest); p != nil && (!p.Ready || count(live, serving) == len(live)) {
		return p
	}
	if i := slices.IndexFunc(live, func(p *pods.Pod) bool { return !p.Ready }); i >= 0 {
		return live[i]
	}
	return live[len(live)-1]
}

func (w *workload) createOne() bool {
	if !w.hasIdentity() && count(w.pods, owned) >= w.replicas || w.has(noController) || w.has(refused) {
		return false
	}
	ordinal := 0
	for ; w.hasIdentity(); ordinal++ {
		name := w.seat(ordinal)
		i := slices.IndexFunc(w.pods, func(p *pods.Pod) bool { return p.Identity == name })
		if i < 0 && ordinal < w.replicas {
			break
		}
		if i < 0 || w.ordered() && !serving(w.pods[i]) {
			return false
		}
	}
	size, sized := w.admit(false, false)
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
	w.s.watch.admitted(w, p)
	w.s.watch.sized(w, p, p.Size)
	w.s.watch.spared(w, p)
	w.s.watch.honoured(w, p)
	return true
}

func (w *workload) terminate(p *pods.Pod) {
	w.edit(p, func(p *pods.Pod) { p.Terminating = true })
	w.upAt[p.UID] = w.s.now.Add(w.s.between(time.Second, 25*time.Second))
	w.s.after(w.upAt[p.UID].Sub(w.s.now), w.reconcile)
	w.s.after(w.s.between(10*time.Millisecond, time.Second), w.reconcile)
}
