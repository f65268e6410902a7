package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/load"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
)

const (
	rounds     = 3
	equalRate  = 1000 // a second, which both sides can bear
	burstCount = 1000
)

// target is a server and the load for it.
type target struct {
	process *proc.Process
	load    *load.Load
}

// outcome is a load's result, with what it cost the server.
type outcome struct {
	load.Result
	cpu time.Duration
}

func (o outcome) microsEach() float64 { return o.cpu.Seconds() * 1e6 / float64(o.Count) }
func (o outcome) p99() float64        { return milliseconds(o.P99) }
func (o outcome) slowest() float64    { return milliseconds(o.Max) }

// outcomes has every round of each target.
type outcomes [][]outcome

// inTurns gives the targets their rounds in turn, so that a drift of the machine meets them alike.
func inTurns(t *task, targets []target, count int, send func(*load.Load) (load.Result, error)) outcomes {
	all := make(outcomes, len(targets))
	runtime.GC() // now, and not in one target's round
	for range count {
		for i, to := range targets {
			t.must(t.ctx.Err())
			before := usage(t, to.process).CPU
			result, err := send(to.load)
			if err != nil {
				t.Fatalf("%s: %v", filepath.Base(to.process.Spec.Path), err)
			}
			all[i] = append(all[i], outcome{result, usage(t, to.process).CPU - before})
		}
	}
	return all
}

// median is taken for each side.
func (all outcomes) median(of func(outcome) float64) (p pair) {
	for i, side := range all {
		var figures []float64
		for _, o := range side {
			figures = append(figures, of(o))
		}
		p[i] = median(figures)
	}
	return p
}

// admissions sends reviews straight to both webhooks, for every workload in turn.
func admissions(t *task, set settings, both [2]installation, churn *fleet.Churn, f fleet.Fleet, like *fleet.Specimen) {
	targetsFor := func(f fleet.Fleet, custom bool) (targets []target) {
		reviews, err := f.Reviews(like, custom)
		t.must(err)
		for _, in := range both {
			targets = append(targets, target{in.webhook.Process, load.New(in.webhook.Port, in.Cluster.CA.ClientTLS(), reviews)})
		}
		return targets
	}
	saturate := func(l *load.Load) (load.Result, error) { return l.Saturate(set.round) }
	usual, custom := targetsFor(f, false), targetsFor(f, true)

	inTurns(t, targetsFor(f[:1], false), 1, saturate) // warms the processes
	unseen, moved := inTurns(t, usual, 1, (*load.Load).Once), make(outcomes, len(usual))
	for range rounds {
		t.each(len(f), 8, func(i int) { t.must(churn.Drift(t.ctx, f[i])) })
		for _, to := range usual {
			settle(t, to.process)
		}
		for i, once := range inTurns(t, usual, 1, (*load.Load).Once) {
			moved[i] = append(moved[i], once...)
		}
	}
	flat := inTurns(t, usual, rounds, saturate)
	paced := inTurns(t, usual, rounds, func(l *load.Load) (load.Result, error) { return l.Pace(equalRate, set.round) })
	inTurns(t, custom, 1, (*load.Load).Once) // fills upstream's caches
	// One side at a time: a pause would refill the burst allowance of upstream's API client.
	theirCustom := inTurns(t, custom[theirs:], rounds, saturate)
	flatCustom := append(inTurns(t, custom[:theirs], rounds, saturate), theirCustom...)
	burst := inTurns(t, usual, 1, func(l *load.Load) (load.Result, error) { return l.Burst(burstCount) })

	comparison("Admission")
	compare("CPU for a workload's first pod after its recommendation has moved, µs", moved.median(outcome.microsEach), ratioAtMost(0.2))
	compare("CPU for the first pod of a new template, µs", unseen.median(outcome.microsEach), goal{})
	compare("Admissions a second, Deployment pods", flat.median(outcome.Rate), goal{})
	compare("Admissions a second, custom-resource pods", flatCustom.median(outcome.Rate), goal{})
	compare(fmt.Sprintf("p99 at %d a second, ms", equalRate), paced.median(outcome.p99), goal{})
	compare(fmt.Sprintf("Slowest of %d at once on new connections, ms", burstCount), burst.median(outcome.slowest), goal{})
	compare("Peak memory after that, MiB", pair{mebibytes(usage(t, usual[ours].process).PeakRSS), mebibytes(usage(t, usual[theirs].process).PeakRSS)}, goal{})
}
