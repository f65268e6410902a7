package main

import (
	"fmt"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

// startUp is what it costs both sides to load a fleet.
type startUp struct{ seconds, cpu, peak pair }

// growth starts each server alone on served fleets of two sizes.
func growth(t *task, set settings) {
	s := apiOnly(t)
	like := specimen(t, s)
	small, large := set.growth[0], set.growth[1]
	factor := float64(large) / float64(small)

	for _, role := range []struct {
		name     string
		commands [2]tools.Command
		last     string // the resource that shows it has begun to load
		peak     goal
	}{
		{"Updater", [2]tools.Command{sides[ours].updater, sides[theirs].updater}, "pods", atMost(512)},
		{"Webhook", [2]tools.Command{sides[ours].webhook, sides[theirs].webhook}, "replicasets", goal{}},
	} {
		measure := func(pods int) (cost startUp) {
			for i, command := range role.commands {
				v := prepare(s, command)
				served := fleet.New(pods/fleet.Replicas, set.namespaces).Serve(v.API, like)
				began := time.Now()
				start(v)
				s.Eventually(func() error {
					return scenario.Expect(served.Listed(role.last) && served.Listed("verticalpodautoscalers"), "%s has not listed the fleet", v.Account.Name)
				})
				cost.seconds[i] = settle(t, v.Process).Sub(began).Seconds()
				used := usage(t, v.Process)
				cost.cpu[i], cost.peak[i] = used.CPU.Seconds(), mebibytes(used.PeakRSS)
				set.profile(t, v, fmt.Sprint("heap-", pods), "heap?gc=1")
				v.Kill()
			}
			return cost
		}
		a, b := measure(small), measure(large)

		comparison(role.name + "'s start-up, served")
		rows := func(name string, a, b pair, g goal) {
			compare(fmt.Sprintf("%s, %d pods", name, small), a, goal{})
			compare(fmt.Sprintf("%s, %d pods", name, large), b, g)
			compare(fmt.Sprintf("Growth for %g times the pods", factor), pair{b[ours] / a[ours], b[theirs] / a[theirs]}, atMost(factor))
		}
		rows("Seconds until at rest", a.seconds, b.seconds, goal{})
		rows("CPU seconds", a.cpu, b.cpu, goal{})
		rows("Peak RSS in MiB", a.peak, b.peak, role.peak)
	}
}
