package e2e

import (
	"cmp"
	"fmt"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Steps and checks for the tests of the approved size. They read no field that holds a size in the record.

var (
	// starving cuts a large pod's memory alone, so that a rollback of memory ends at large.
	starving = size(large.CPU, small.Memory)
	midsize  = size("300m", "300Mi")

	diesBelow256 = kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"}

	// shortProbation puts a change into the past, as the hours before an incident would.
	shortProbation = append([]string{"--probation=1s"}, noProbe...)
)

func requestBelow(mi int64) func(scenario.Memory) bool {
	return func(m scenario.Memory) bool { return m.Request < mi }
}

func requestAbove(mi int64) func(scenario.Memory) bool {
	return func(m scenario.Memory) bool { return m.Request > mi }
}

// settles waits for the goal. The bound must hold until then, and for a Glance after.
func settles(s *scenario.Scenario, goal, bound func() error) {
	s.T.Helper()
	s.Eventually(func() error {
		s.Must(bound())
		return goal()
	})
	s.Throughout(scenario.Glance, bound)
}

// replacedSinceNow returns a check that none of the workload's present pods is left.
func replacedSinceNow(w *scenario.Workload) func() error {
	old := w.Pods()
	return func() error {
		for _, p := range w.Pods() {
			for _, o := range old {
				if p.UID == o.UID {
					return fmt.Errorf("pod %s is not replaced yet", p.Name)
				}
			}
		}
		return nil
	}
}

// comesBackWhole deletes every pod, and waits until the new ones are Ready at the size.
func comesBackWhole(s *scenario.Scenario, w *scenario.Workload, want scenario.Size, bound func() error) {
	s.T.Helper()
	replaced := replacedSinceNow(w)
	w.DeletePods()
	settles(s, func() error { return cmp.Or(replaced(), w.AllAt(want)()) }, bound)
}

func isNamed(w *scenario.Workload, reason v1alpha1.Reason) func() error {
	return func() error {
		_, err := w.Named(reason)
		return err
	}
}

// approve updates a workload, and waits until new pods get the size.
func approve(s *scenario.Scenario, w *scenario.Workload, target scenario.Size) {
	s.T.Helper()
	w.Recommend(target)
	s.Eventually(func() error { return cmp.Or(w.AllAt(target)(), w.Admits(target)()) })
}

// starveAndRollBack has a large workload's canary OOM-killed, and waits until that is taken back.
func starveAndRollBack(s *scenario.Scenario, w *scenario.Workload) {
	s.T.Helper()
	w.Act(diesBelow256)
	w.Recommend(starving)
	s.Eventually(func() error {
		return cmp.Or(isNamed(w, v1alpha1.ReasonOOMKilled)(), w.AllAt(large)(), w.Admits(large)())
	})
}
