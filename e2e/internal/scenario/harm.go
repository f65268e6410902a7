package scenario

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// ActOn changes how one pod behaves, whatever the others do.
func (w *Workload) ActOn(pod *corev1.Pod, b kubelet.Behaviour) { w.s.Cluster.Kubelet.SetPod(pod, b) }

// NewPodsAct changes how future pods behave. Those that exist are healthy from now on.
func (w *Workload) NewPodsAct(b kubelet.Behaviour) {
	w.s.T.Helper()
	for _, pod := range w.Pods() {
		w.ActOn(pod, kubelet.Behaviour{})
	}
	w.Act(b)
}

// Canary waits for a pod that is Ready at the size.
func (w *Workload) Canary(size Size) (canary *corev1.Pod) {
	w.s.T.Helper()
	w.s.Eventually(func() error {
		for _, canary = range w.Pods() {
			if ready(canary) && size.Is(inForce(canary)) {
				return nil
			}
		}
		return Expect(false, "%s has no Ready pod at %v", w.Name, size)
	})
	return canary
}

// Restarted checks that the workload has all its pods, and each has restarted so often.
func (w *Workload) Restarted(times int32) func() error {
	return func() error {
		pods := slices.DeleteFunc(w.Pods(), func(p *corev1.Pod) bool {
			return len(p.Status.ContainerStatuses) == 0 || p.Status.ContainerStatuses[0].RestartCount < times
		})
		return Expect(len(pods) == w.Replicas, "%d pods of %s have restarted %d times", len(pods), w.Name, times)
	}
}

// Harmed waits until the reason is named, the size is taken back, and every pod is Ready at it again.
// The event must name a pod, and match each regular expression of the evidence.
func (w *Workload) Harmed(reason v1alpha1.Reason, old Size, evidence ...string) {
	s := w.s
	s.T.Helper()
	var event corev1.Event
	s.Eventually(func() (err error) {
		event, err = w.Named(reason)
		return cmp.Or(err, Expect(w.Breaker().Rollback != nil, "%s has no rollback", w.Name), w.AllAt(old)(), w.Admits(old)())
	})
	w.Told(v1alpha1.ReasonRolledBack)
	s.Must(says(event, append(evidence, w.Name+`-\w`)))
}

// Blameless checks that no fault is reported, no breaker has ever tripped, and nothing is taken back.
func (w *Workload) Blameless() error {
	const trips = "vpa_breaker_trips_total"
	if w.s.Updater.Metric(trips) > 0 {
		return Expect(false, "a breaker tripped: %v", w.s.Updater.Series(trips))
	}
	return cmp.Or(w.Closed(), Expect(w.Breaker().Rollback == nil, "%s has a rollback", w.Name))
}

// EventuallyBlameless waits until check returns nil. The workload must be Blameless all the while.
func (w *Workload) EventuallyBlameless(check func() error) {
	s := w.s
	s.T.Helper()
	s.Eventually(func() error {
		s.Must(w.Blameless())
		return check()
	})
	s.NeverTripped()
}

// Stops waits until the update is said to wait for a replacement that fails through no fault of its
// size. The event must match the regular expression of the cause, and the canary be the only pod lost.
func (w *Workload) Stops(cause string) {
	s := w.s
	s.T.Helper()
	w.EventuallyBlameless(func() error {
		event, err := w.Event(v1alpha1.ReasonReplacementFailing)
		return cmp.Or(err, says(event, []string{cause}))
	})
	s.Throughout(Glance, func() error { return cmp.Or(w.Blameless(), w.EvictedAtMost(1)()) })
}

func says(event corev1.Event, patterns []string) error {
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(event.Message) {
			return Expect(false, "the event %s does not match %q: %s", event.Reason, pattern, event.Message)
		}
	}
	return nil
}
