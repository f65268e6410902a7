package main

import (
	"fmt"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

// inContainer is what our servers make of a container's limit of 512Mi.
const inContainer = "GOMEMLIMIT=460MiB"

// role is one of the two servers.
type role struct {
	name     string
	commands [2]tools.Command
	last     string // the resource that shows it has begun to load
}

// startUp is what it costs both sides to load a fleet.
type startUp struct{ seconds, cpu, peak pair }

// growth starts each server alone on served fleets of several sizes.
func growth(t *task, set settings) {
	s := apiOnly(t)
	like := recordedSpecimen(t, s)
	small, large := set.growth[0], set.growth[1]
	factor := float64(large) / float64(small)
	roles := []role{
		{"Updater", [2]tools.Command{sides[ours].updater, sides[theirs].updater}, "pods"},
		{"Webhook", [2]tools.Command{sides[ours].webhook, sides[theirs].webhook}, "replicasets"},
	}
	startOn := func(r role, side, pods int, env ...string) (time.Duration, proc.Usage) {
		v := prepare(s, r.commands[side])
		defer v.Kill()
		v.Env = env
		served := fleet.New(pods/fleet.Replicas, set.namespaces).Serve(v.API, like)
		began := time.Now()
		start(v)
		s.Eventually(func() error {
			return scenario.Expect(served.Listed(r.last) && served.Listed("verticalpodautoscalers"), "%s has not listed the fleet", v.Account.Name)
		})
		took, used := settle(t, v.Process).Sub(began), usage(t, v.Process)
		set.profile(t, v, fmt.Sprint("heap-", pods), "heap?gc=1")
		return took, used
	}

	for _, r := range roles {
		measure := func(pods int) (cost startUp) {
			for i, env := range [2][]string{ours: {inContainer}} {
				took, used := startOn(r, i, pods, env...)
				cost.seconds[i], cost.cpu[i], cost.peak[i] = took.Seconds(), used.CPU.Seconds(), mebibytes(used.PeakRSS)
			}
			return cost
		}
		a, b := measure(small), measure(large)

		comparison(r.name + "'s start-up, served, ours as in a container of 512Mi")
		rows := func(name string, a, b pair, each, grown goal) {
			compare(fmt.Sprintf("%s, %d pods", name, small), a, each)
			compare(fmt.Sprintf("%s, %d pods", name, large), b, each)
			compare(fmt.Sprintf("Growth for %g times the pods", factor), pair{b[ours] / a[ours], b[theirs] / a[theirs]}, grown)
		}
		rows("Seconds until at rest", a.seconds, b.seconds, ratioAtMost(1), atMost(factor+1))
		rows("CPU seconds", a.cpu, b.cpu, goal{}, atMost(factor))
		rows("Peak RSS in MiB", a.peak, b.peak, atMost(512), atMost(factor))
	}

	table("Peak RSS in MiB with no memory limit, served", "Pods", roles[0].name, roles[1].name)
	for _, pods := range set.sizing {
		row := []string{fmt.Sprint(pods)}
		for _, r := range roles {
			_, used := startOn(r, ours, pods)
			row = append(row, figure(mebibytes(used.PeakRSS)))
		}
		cells(row...)
	}
}
