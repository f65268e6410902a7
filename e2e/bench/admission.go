package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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

func (all outcomes) median(target int, of func(outcome) float64) float64 {
	sorted := slices.SortedFunc(slices.Values(all[target]), func(a, b outcome) int { return cmp.Compare(of(a), of(b)) })
	return of(sorted[len(sorted)/2])
}

func (all outcomes) pair(of func(outcome) float64) pair {
	return pair{all.median(ours, of), all.median(theirs, of)}
}

func (all outcomes) count(target int) (n float64) {
	for _, o := range all[target] {
		n += float64(o.Count)
	}
	return n
}

func admissions(t *task, set settings, l *layout, like *fleet.Specimen) {
	const limit = 2 // the third target
	trust := l.sides[ours].Cluster.CA.ClientTLS()
	targetsFor := func(custom bool) (targets []target, reviews [][]byte) {
		reviews, err := l.fleet.Reviews(like, custom)
		t.must(err)
		for _, in := range l.sides {
			targets = append(targets, target{in.webhook.Process, load.New(in.webhook.Port, trust, reviews)})
		}
		return targets, reviews
	}
	usual, reviews := targetsFor(false)
	custom, _ := targetsFor(true)
	fixed, port := startFixedReply(t, l.sides[ours])
	defer fixed.Kill()
	usual = append(usual, target{fixed, load.New(port, trust, reviews)})
	saturate := func(l *load.Load) (load.Result, error) { return l.Saturate(set.round) }
	callsEach := func(since time.Time, all outcomes) (p pair) {
		for i, in := range l.sides {
			p[i] = requests(in.webhook, since, notUpkeep) / all.count(i)
		}
		return p
	}

	inTurns(t, usual, 1, (*load.Load).Once)
	since := time.Now()
	flat := inTurns(t, usual, rounds, saturate)
	usualCalls := callsEach(since, flat)
	paced := inTurns(t, usual, rounds, func(l *load.Load) (load.Result, error) { return l.Pace(equalRate, set.round) })

	inTurns(t, custom, 1, (*load.Load).Once) // fills upstream's caches
	since = time.Now()
	// One side at a time: a pause would refill the burst allowance of upstream's API client.
	theirCustom := inTurns(t, custom[theirs:], rounds, saturate)
	flatCustom := append(inTurns(t, custom[:theirs], rounds, saturate), theirCustom...)
	customCalls := callsEach(since, flatCustom)
	peak := func() pair {
		return pair{mebibytes(usage(t, usual[ours].process).PeakRSS), mebibytes(usage(t, usual[theirs].process).PeakRSS)}
	}
	steadyPeak := peak()
	burst := inTurns(t, usual[:limit], 1, func(l *load.Load) (load.Result, error) { return l.Burst(burstCount) })
	coldBurst := inTurns(t, usual, 1, func(l *load.Load) (load.Result, error) { return l.ColdBurst(burstCount) })

	comparison("Admission, " + l.title)
	compare("Admissions a second, Deployment pods", flat.pair(outcome.Rate), ratioAtLeast(3))
	alone("The same, in % of a server that does no work", 100*flat.median(ours, outcome.Rate)/flat.median(limit, outcome.Rate), atLeast(80))
	compare("CPU for each, µs", flat.pair(outcome.microsEach), ratioAtMost(0.2))
	compare(fmt.Sprintf("p99 at %d a second, ms", equalRate), paced.pair(outcome.p99), ratioAtMost(0.5))
	compare(fmt.Sprintf("Slowest of %d at once on open connections, ms", burstCount), burst.pair(outcome.slowest), atMost(1000))
	compare(fmt.Sprintf("Slowest of %d at once on new connections, ms", burstCount), coldBurst.pair(outcome.slowest), atMost(1000))
	compare("Admissions a second, custom-resource pods", flatCustom.pair(outcome.Rate), ratioAtLeast(200))
	compare("API calls for each, Deployment pods", usualCalls, atMost(0))
	compare("API calls for each, custom-resource pods", customCalls, atMost(0))
	compare("Webhook peak RSS under steady load, MiB", steadyPeak, ratioAtMost(0.5))
	compare("Webhook peak RSS after the bursts, MiB", peak(), ratioAtMost(0.5))
	fmt.Printf("\nThe machine's limit, a TLS server that reads the body and sends a fixed reply: %s a second, %s µs of CPU each, p99 %s ms, slowest of the burst on new connections %s ms.\n",
		figure(flat.median(limit, outcome.Rate)), figure(flat.median(limit, outcome.microsEach)),
		figure(paced.median(limit, outcome.p99)), figure(coldBurst.median(limit, outcome.slowest)))

	if set.profiles != "" {
		t.each(2, 2, func(i int) {
			if i == 0 {
				set.profile(t, l.sides[ours].webhook, "cpu-"+strings.Fields(l.title)[0], "profile?seconds=2")
			} else {
				_, err := usual[ours].load.Saturate(2 * time.Second)
				t.must(err)
			}
		})
	}
}

// startFixedReply runs this program again, so that the server's CPU is counted apart from its callers'.
func startFixedReply(t *task, in installation) (*proc.Process, int) {
	self, err := os.Executable()
	t.must(err)
	port, err := proc.FreePort()
	t.must(err)
	p, err := proc.Start(proc.Spec{
		Path: self, Args: []string{"--fixed-reply=" + proc.Loopback(port), in.webhook.CertFile, in.webhook.KeyFile}, Log: filepath.Join(in.Dir, "fixed-reply.log"),
	})
	t.must(err)
	in.Eventually(func() error {
		_, err := load.New(port, in.Cluster.CA.ClientTLS(), [][]byte{nil}).Once()
		return err
	})
	return p, port
}

func serveFixedReply(address, certFile, keyFile string) error {
	reply := []byte(`{"response":{"allowed":true,"patch":"W3` + strings.Repeat("A", 1200) + `"}}`)
	server := &http.Server{Addr: address, ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the caller reports what goes wrong
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	})}
	return server.ListenAndServeTLS(certFile, keyFile)
}
