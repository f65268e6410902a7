// Package sim runs the real engine, policy and ledger against a model cluster on
// a fake clock, and checks the product's promises at every step. Scripts in testdata
// read as the specification, seeds find the rest, and a Stage plays recorded usage.
package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Sim is one cluster and its updater.
type Sim struct {
	cfg engine.Config
	// rng is nil in a script, where every delay is the shortest.
	rng    *rand.Rand
	now    time.Time
	events eventHeap
	serial int

	workloads []*workload
	store     map[types.NamespacedName]stored
	faults    map[fault]map[string]time.Time
	// policies is what the rules amount to.
	rules     []rule
	policies  policy.Set
	updater   *process
	elections int
	electedAt time.Time
	// webhooks is how many replicas the webhook has. With 0, the reach of untried sizes is not checked.
	webhooks int

	// awayUntil is the earliest time at which another is elected.
	awayUntil time.Time
	// lazy has state encoded only when a new leader reads it.
	lazy bool
	// lossy is the share of replies that are lost.
	lossy float64
	// deadly is the share of disruptions at which the updater is killed.
	deadly float64
	// restless has the recommender write a VPA at each disruption of its pods.
	restless bool
	// wobbly has a recommendation move a little during some dry runs of resizes.
	wobbly bool
	// apiSkew is how far the clock is off by which new pods are dated.
	apiSkew time.Duration

	watch       checker
	showDryRuns bool
	trace       []line
	err         error
}

// line is formatted only if it is read, which few are.
type line struct {
	at     time.Time
	format string
	args   []any
}

func newSim(rng *rand.Rand, off ...model.Guard) *Sim {
	s := &Sim{rng: rng, now: epoch, store: map[types.NamespacedName]stored{}, faults: map[fault]map[string]time.Time{}}
	s.cfg = engine.Config{
		Policy: model.Defaults(), MaxUnverified: 50, Noise: s.noise,
		Cluster: types.NamespacedName{Namespace: "system", Name: v1alpha1.ClusterName},
	}
	s.cfg.Policy.InPlace, s.cfg.Policy.ProbeMax, s.cfg.Policy.Off = true, 40*time.Minute, off
	return s
}

func (s *Sim) noise() float64 {
	if s.rng == nil {
		return 0
	}
	return s.rng.Float64()
}

func (s *Sim) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.noise()*float64(most-least))
}

func (s *Sim) logf(format string, args ...any) { s.trace = append(s.trace, line{s.now, format, args}) }

func (s *Sim) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("at %v: %s", s.now.Sub(epoch), fmt.Sprintf(format, args...))
	}
}

// tail returns the last lines of the trace.
func (s *Sim) tail(n int) []string {
	var lines []string
	for _, l := range s.trace[max(len(s.trace)-n, 0):] {
		lines = append(lines, fmt.Sprintf("%-8v %s", l.at.Sub(epoch).Truncate(time.Second), fmt.Sprintf(l.format, l.args...)))
	}
	return lines
}

func (s *Sim) after(d time.Duration, do func()) {
	s.serial++
	heap.Push(&s.events, event{s.now.Add(d), s.serial, do})
}

// run lets time pass.
func (s *Sim) run(d time.Duration) {
	for end := s.now.Add(d); s.err == nil; {
		next := end
		if p := s.updater; p != nil {
			if deadline := p.work(); !deadline.IsZero() && deadline.Before(next) {
				next = deadline
			}
		}
		if len(s.events) > 0 && !s.events[0].at.After(next) {
			e := s.events[0]
			heap.Pop(&s.events)
			s.now = e.at
			e.do()
			continue
		}
		s.now = next
		if next.Equal(end) {
			return
		}
	}
}

type event struct {
	at     time.Time
	serial int
	do     func()
}

type eventHeap []event

func (h *eventHeap) Len() int      { return len(*h) }
func (h *eventHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *eventHeap) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.serial < b.serial
}

func (h *eventHeap) Push(x any) {
	if e, ok := x.(event); ok {
		*h = append(*h, e)
	}
}

func (h *eventHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
