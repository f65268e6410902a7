package sim

import (
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// admission is what a pod is given, and the marks of the webhook on it.
type admission struct {
	size  v1alpha1.Size
	sized bool
	mark  string
}

// admit is the admission chain, short of refusals. presized is set for a dry run that brings its size along.
func (w *workload) admit(pod record.Pod, presized v1alpha1.Size) admission {
	came := w.template
	if presized != nil {
		came = sizing.Merged(came, slices.DeleteFunc(slices.Clone(presized), func(c v1alpha1.ContainerSize) bool { return sizing.Only(came, c.Name) == nil }))
	}
	if w.vpaGone || w.has(webhookDown) || w.has(invisible) && !pod.DryRun || w.has(flaky) && w.s.noise() < 0.5 {
		return admission{size: came}
	}
	var grant record.Grant
	switch replica := int(w.s.noise() * float64(w.s.webhooks)); {
	case w.has(upstreamWebhook):
	case presized != nil:
		grant.Size = record.AsItComes
	default:
		grant = w.s.store[w.key].serving[replica].Grant(w.vpa, pod, !w.s.store[w.s.cfg.Cluster].Status.ApprovingSince.Time.IsZero(), w.s.now)
	}
	judge := w.judge
	if grant.Size != nil {
		judge = judge.Exactly(sizing.ForTemplate(w.vpa, *grant.Size, came))
	}
	a := admission{judge.Verdict(pods.Shape{Size: came}).Expected, true, grant.Mark}
	switch {
	case w.has(overruled), w.has(overruledUnseen) && !pod.DryRun:
		a.size = w.template
	case w.has(misSized) && !pod.DryRun:
		a.size = sizeOf(250, 200*mi)
	case w.quirk == rounded && a.size[0].Requests.CPU != w.template[0].Requests.CPU:
		// Up by 2% to 4%, and only once.
		a.size = slices.Clone(a.size)
		if cpu := &a.size[0].Requests.CPU; *cpu%10 == 0 {
			*cpu = (*cpu + *cpu*3/100) | 1
		}
	}
	return a
}

// pod returns the part of a pod that admission decides.
func (a admission) pod(w *workload) pods.Pod {
	p := pods.Pod{Shape: w.shape(a.size, a.sized), Sized: a.sized}
	p.ReadMark(a.mark)
	return p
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
	var seat string
	if w.hasIdentity() {
		seat = w.seat(ordinal)
	}
	admitted := w.admit(record.Pod{Seat: seat}, nil)
	if w.has(overQuota) && large(admitted.size) {
		// The controller tries again.
		if !w.history.retrying {
			w.history.retrying = true
			w.s.after(time.Minute, func() { w.history.retrying = false; w.reconcile() })
		}
		return false
	}
	p := w.newPod(ordinal, admitted)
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
