package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/load"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// pins measures what it costs that every workload is pinned.
func pins(t *task, set settings) {
	s := apiOnly(t)
	all := fleet.New(set.workloads, set.namespaces)
	t.Logf("creating and pinning %d workloads", len(all))
	like, err := all.Create(t.ctx, s.Cluster)
	t.must(err)
	t.must(fleet.Pin(t.ctx, s.Cluster))

	pinned, plain := install(s, sides[ours]), install(s.Beside(t), sides[ours])
	plain.webhook.API.Inject(func(r fault.Request) bool { return strings.Contains(r.Path, v1alpha1.Resource.Resource) }, fault.Fail(http.StatusForbidden))
	for _, v := range append(pinned.servers(), plain.webhook) {
		start(v)
	}
	s.Within(10*time.Minute, func() error {
		t.sleep(2 * time.Second) // the list is long
		return allLeased(t, s, len(all))
	})
	settle(t, pinned.updater.Process)
	table(fmt.Sprintf("%d pinned workloads", len(all)), "Measure", "Pinned", "Not pinned", "Ratio", "Goal")
	pinnedAdmissions(t, set, all, like, pinned, plain)

	t.Logf("leaving them alone for %v", set.quiet)
	since := time.Now()
	t.sleep(set.quiet)
	t.must(allLeased(t, s, len(all)))
	writes := func(match fault.Match) (n float64) {
		for _, v := range pinned.servers() {
			n += requests(v, since, func(r fault.Request) bool { return r.Method != http.MethodGet && match(r) })
		}
		return n
	}
	alone(fmt.Sprintf("Writes of Leases in %v, both servers", set.quiet), writes(upkeep), goal{})
	alone("Other writes, dry runs included", writes(notUpkeep), atMost(0))
}

func pinnedAdmissions(t *task, set settings, all fleet.Fleet, like *fleet.Specimen, installations ...installation) {
	reviews, err := all.Reviews(like, false)
	t.must(err)
	var targets []target
	for i, in := range installations {
		to := target{in.webhook.Process, load.New(in.webhook.Port, in.Cluster.CA.ClientTLS(), reviews)}
		patch, err := to.load.Patch()
		t.must(err)
		t.must(scenario.Expect(strings.Contains(patch, fleet.PinnedCPU) == (i == 0), "webhook %d gives the wrong size: %s", i, patch))
		targets = append(targets, to)
	}
	inTurns(t, targets, 1, (*load.Load).Once)
	// The two are near each other, so it takes more rounds to tell.
	flat := inTurns(t, targets, 3*rounds, func(l *load.Load) (load.Result, error) { return l.Saturate(set.round) })
	compare("Admissions a second", flat.pair(outcome.Rate), ratioAtLeast(0.95))
	compare("CPU for each, µs", flat.pair(outcome.microsEach), ratioAtMost(1.05))
}

func allLeased(t *task, s *scenario.Scenario, want int) error {
	list, err := s.Cluster.Dynamic.Resource(v1alpha1.Resource).List(t.ctx, metav1.ListOptions{})
	t.must(err)
	raw, err := list.MarshalJSON()
	t.must(err)
	var breakers v1alpha1.EvictionBreakerList
	t.must(json.Unmarshal(raw, &breakers))
	leased := 0
	for _, b := range breakers.Items {
		if pin := cmp.Or(b.Status.Pin, b.Status.PolicyPin); pin != nil && pin.Leased() {
			leased++
		}
	}
	return scenario.Expect(leased == want, "%d of %d workloads have a pin that hangs on the Lease", leased, want)
}
