package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

const (
	// With four replicas upstream can finish in two loops, the fewest that its default tolerance allows.
	resizedReplicas = 4
	// timedAlone is how many workloads of ours are given their recommendation singly, to time the reaction.
	timedAlone = 3
)

// resize gives healthy workloads a new recommendation, for both sides at once, with default flags.
func resize(t *task, set settings) {
	s := scenario.Alone(t, cluster.Options{})
	var installations [2]installation
	var workloads [2][]*scenario.Workload
	for i, side := range sides {
		in := install(s.Beside(t), side)
		installations[i], workloads[i] = in, make([]*scenario.Workload, set.resized)
		t.each(set.resized, 32, func(n int) {
			workloads[i][n] = in.Deployment(fmt.Sprintf("web%03d", n), scenario.Replicas(resizedReplicas))
			workloads[i][n].Recommend(scenario.Small)
		})
	}
	launched := time.Now()
	for i, in := range installations {
		flags := []string{"--vpa-object-namespace=" + in.Namespace}
		start(in.webhook, flags...)
		in.route()
		if i == theirs {
			flags = append(flags, "--updater-interval="+set.loop.String())
		}
		start(in.updater, flags...)
	}
	started := time.Now()
	for _, w := range slices.Concat(workloads[:]...) {
		w.Act(kubelet.Behaviour{ReadyAfter: 2 * time.Second})
	}
	awaitRecords(t, installations[ours].Scenario, launched)
	recorded := time.Now()
	// The recommendations come in the middle of upstream's interval: its mean case.
	t.sleep(time.Until(started.Add(set.loop / 2)))
	installations[ours].Eventually(func() error {
		return scenario.Expect(installations[ours].LastRenewal().After(started), "our updater has not seen the lease renewed")
	})

	t.Logf("recommending a new size for %d workloads a side", set.resized)
	var reaction, total, evictions, calls pair
	t.each(len(sides), len(sides), func(i int) {
		in, began := installations[i], time.Now()
		rest := workloads[i]
		if i == ours {
			for _, w := range rest[:timedAlone] {
				asked := time.Now()
				w.Recommend(scenario.Large)
				in.Eventually(w.EvictedAtLeast(1))
				reaction[i] = max(reaction[i], w.Requests(audit.Request.Eviction)[0].At.Sub(asked).Seconds())
			}
			rest = rest[timedAlone:]
		}
		t.each(len(rest), 4, func(n int) { rest[n].Recommend(scenario.Large) })
		for _, w := range workloads[i] {
			in.Within(time.Until(began.Add(6*time.Minute)), w.AllAt(scenario.Large))
		}
		total[i] = time.Since(began).Seconds()
		done := in.updater.Requests(audit.Request.Eviction)
		if i == theirs {
			reaction[i] = done[0].At.Sub(began).Seconds()
		}
		evictions[i] = float64(len(done))
		in.Eventually(func() error { // events are sent a moment later
			events := requests(in.updater, began, func(r fault.Request) bool { return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/events") })
			return scenario.Expect(events >= 2*evictions[i], "%g events for %g evictions", events, evictions[i])
		})
		calls[i] = requests(in.updater, began, fault.Any) / evictions[i]
	})

	comparison(fmt.Sprintf("Resizing %d healthy Deployments of %d pods", set.resized, resizedReplicas))
	compare("Seconds from a recommendation to the first eviction", reaction, atMost(1))
	compare("Seconds until all are resized", total, ratioAtMost(1))
	compare("Evictions", evictions, goal{})
	compare("Updater's API requests for each eviction, events included", calls, atMost(5))
	for i, in := range installations {
		fmt.Printf("\nRequests of %s's updater: %s.\n", sides[i].name, tally(in.updater.Requests(func(r audit.Request) bool { return r.At.After(recorded) })))
	}
}

// tally counts requests by verb and resource.
func tally(requests []audit.Request) string {
	counts := map[string]int{}
	for _, r := range requests {
		counts[r.Verb+" "+r.Resource]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %d", kind, counts[kind]))
	}
	return strings.Join(parts, ", ")
}
