package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// layout is a fleet, and both sides' servers watching it.
type layout struct {
	title string
	fleet fleet.Fleet
	sides [2]installation
}

// underLoad measures the servers on a large cluster: at rest, cut off, and admitting pods.
// These share a section because the cluster takes minutes to build.
func underLoad(t *task, set settings) {
	s := apiOnly(t)
	outage := beginOutage(t, s)

	spread := &layout{title: fmt.Sprintf("%d namespaces", set.namespaces), fleet: fleet.New(set.workloads, set.namespaces)}
	single := &layout{title: "one namespace (served)", fleet: fleet.New(set.workloads, 1)}
	t.Logf("creating %d VPAs and %d pods", set.workloads, set.workloads*fleet.Replicas)
	like, err := spread.fleet.Create(t.ctx, s.Cluster)
	t.must(err)
	describeWork(t, s, spread.fleet, like)

	t.Logf("starting the servers")
	layouts := []*layout{spread, single}
	var running []*scenario.Server
	for _, l := range layouts {
		began := time.Now()
		for i, side := range sides {
			l.sides[i] = install(s.Beside(t), side)
			for _, v := range l.sides[i].servers() {
				if l == single {
					l.fleet.Serve(v.API, like)
				}
				start(v)
				running = append(running, v)
			}
		}
		awaitRecords(t, l.sides[ours].Scenario, began)
		if l == spread { // two updaters would take each other's records for those of deleted VPAs
			t.must(l.fleet.AddRecords(t.ctx, s.Cluster, like))
		}
	}
	for _, v := range running {
		settle(t, v.Process)
	}
	for _, l := range layouts { // ours read each custom target's /scale once, at the client's rate limit
		for _, v := range l.sides[ours].servers() {
			s.Eventually(func() error {
				return scenario.Expect(len(v.API.Seen(fault.Scale)) >= set.workloads/10, "%s has not read every /scale", v.Account.Name)
			})
		}
	}

	t.Logf("leaving them idle for %v", set.idle)
	idle(t, set, layouts)
	outage.report(t, set)
	t.must(scenario.Expect(len(s.Evictions()) == 0, "a pod was evicted, so an updater was not idle"))
	bytesAdded(t, spread.sides) // its workload needs a record, and so an updater
	for _, l := range layouts {
		for _, in := range l.sides {
			in.updater.Kill()
		}
	}

	t.Logf("sending admissions")
	for _, l := range layouts {
		admissions(t, set, l, like)
	}
	protocols(t, s)
}

func describeWork(t *task, s *scenario.Scenario, f fleet.Fleet, like *fleet.Specimen) {
	version, err := s.Cluster.Client.Discovery().ServerVersion()
	t.must(err)
	pod, err := json.Marshal(like.Pod)
	t.must(err)
	reviews, err := f[:1].Reviews(like, false)
	t.must(err)
	fmt.Printf("\nKubernetes %s, %d VPAs, %d pods. As JSON a running pod has %d bytes, and the review of a new one %d.\n",
		version.GitVersion, len(f), len(f)*fleet.Replicas, len(pod), len(reviews[0]))
}

// idle measures every layout in one window. A whole number of minutes holds as many of upstream's loops.
func idle(t *task, set settings, layouts []*layout) {
	before, after := map[*scenario.Server]proc.Usage{}, map[*scenario.Server]proc.Usage{}
	sample := func(into map[*scenario.Server]proc.Usage) {
		for _, l := range layouts {
			for _, in := range l.sides {
				into[in.webhook], into[in.updater] = usage(t, in.webhook.Process), usage(t, in.updater.Process)
			}
		}
	}
	since := time.Now()
	sample(before)
	t.sleep(set.idle)
	sample(after)
	minutes := time.Since(since).Minutes()

	for _, l := range layouts {
		both := func(of func(installation) float64) pair { return pair{of(l.sides[ours]), of(l.sides[theirs])} }
		cpu := func(v *scenario.Server) float64 { return milliseconds(after[v].CPU-before[v].CPU) / minutes }
		rate := func(match fault.Match) pair {
			return both(func(in installation) float64 {
				return (requests(in.webhook, since, match) + requests(in.updater, since, match)) / minutes
			})
		}
		comparison("With nothing to do, " + l.title)
		compare("Updater RSS, MiB", both(func(in installation) float64 { return mebibytes(after[in.updater].RSS) }), ratioAtMost(0.25))
		compare("Updater peak RSS, MiB", both(func(in installation) float64 { return mebibytes(after[in.updater].PeakRSS) }), ratioAtMost(0.25))
		compare("Webhook RSS, MiB", both(func(in installation) float64 { return mebibytes(after[in.webhook].RSS) }), ratioAtMost(0.5))
		compare("Updater CPU, ms a minute", both(func(in installation) float64 { return cpu(in.updater) }), ratioAtMost(0.1))
		compare("Webhook CPU, ms a minute", both(func(in installation) float64 { return cpu(in.webhook) }), goal{})
		compare("Lease requests and watches a minute, both servers", rate(upkeep), goal{})
		compare("Other requests a minute, both servers", rate(notUpkeep), atMost(0))
		compare("Updater's `/scale` reads since its start, for each custom target", both(func(in installation) float64 {
			return requests(in.updater, time.Time{}, fault.Scale) / float64(len(l.fleet)/10)
		}), atMost(1))
	}
	for _, v := range layouts[0].sides[ours].servers() {
		set.profile(t, v, "idle-heap", "heap")
	}
}
