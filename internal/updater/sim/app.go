package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// app is what a workload's pods run. Its first container is always "app". Its
// sizes are replaced, never changed, since pods and caches share them.
type app struct {
	template v1alpha1.Size
	// needs has, as requests, what each container cannot run without.
	needs v1alpha1.Size
	// startsIn is added to each start. failsAfter is how long a pod that has too little is Ready first.
	startsIn, failsAfter time.Duration
}

// lack returns how a container fails at its size, if it does. Only a limit kills for memory.
func (a *app) lack(c v1alpha1.ContainerSize) fault {
	switch need, _ := sizing.Container(a.needs, c.Name); {
	case c.Limits.Memory != 0 && c.Limits.Memory < need.Requests.Memory:
		return oom
	case c.Requests.CPU < need.Requests.CPU:
		return crashLoop
	default:
		return ""
	}
}

// starved returns the first container that has too little, and how it fails.
func (a *app) starved(size v1alpha1.Size) (string, fault) {
	for _, c := range size {
		if f := a.lack(c); f != "" {
			return c.Name, f
		}
	}
	return "", ""
}

func (a *app) runsAt(size v1alpha1.Size) bool {
	_, f := a.starved(size)
	return f == ""
}

// failsNow reports whether a pod has too little, and has lasted as long as it can.
func (w *workload) failsNow(p *pods.Pod) bool {
	lasted := func(since time.Time) bool { return w.s.now.Sub(since) >= w.failsAfter }
	return !w.runsAt(p.Size) && (w.failsAfter == 0 || p.Ready && lasted(p.ReadySince) && lasted(w.sizedAt[p.UID]))
}

// awaitFailure has the kubelet look again when a pod that is up after d will have failed.
func (w *workload) awaitFailure(p *pods.Pod, d time.Duration) {
	if w.failsAfter > 0 && !w.runsAt(p.Spec) {
		w.s.after(d+w.failsAfter, w.reconcile)
	}
}

// need changes what the running pods need, as a rise in traffic does.
func (w *workload) need(needs v1alpha1.Size) {
	w.s.logf("%s: needs %v", w.key.Name, readable(needs))
	w.needs = needs
	w.reconcile()
	w.s.after(w.failsAfter, w.reconcile)
}

func (w *workload) deployTemplate(template v1alpha1.Size) {
	w.s.logf("%s: deploy %v", w.key.Name, readable(template))
	w.s.watch.deployed(w, template)
	w.template = template
	w.rollOut()
}

// readable is a size with its limits, as scripts write it.
type readable v1alpha1.Size

func (r readable) String() string {
	parts := make([]string, len(r))
	for i, c := range r {
		parts[i] = fmt.Sprintf("%s:%v/%v", c.Name, c.Requests.CPU, c.Requests.Memory)
		if c.Limits != (v1alpha1.Resources{}) {
			parts[i] += fmt.Sprintf("/%v/%v", c.Limits.CPU, c.Limits.Memory)
		}
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
