package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

const (
	// incidentsAtOnce keeps the cores from being so busy that a starved updater looks careful.
	incidentsAtOnce = 9
	// aftermath lets the last replacements come up, once the updater is gone.
	aftermath = 4 * time.Second
)

// incident is one row of the safety table.
type incident struct {
	fault string
	// arrange sets the fault up. It is nil where the right result is no count of pods.
	arrange func(*trial)
}

// trial is one side's run through an incident.
type trial struct {
	*scenario.Scenario
	side side

	workloads []*scenario.Workload
	// want is the size of a working replacement. It is zero where pods cannot have exactly
	// the recommended size, so that only evictions count.
	want scenario.Size
	// meanwhile is called several times a second.
	meanwhile func(elapsed time.Duration)
	// broken names the pods that came up at the wanted size and do not work.
	broken map[string]bool
}

// toll is what a trial cost.
type toll struct{ evicted, lost, down, refused string }

// safety runs every incident for both sides, for the same time, and counts in the audit log.
func safety(t *task, set settings) {
	t.Cleanup(scenario.StopShared)
	rows := slices.DeleteFunc(slices.Concat(webhookIncidents, sizeIncidents, futileIncidents, apiIncidents), func(row incident) bool {
		return !strings.Contains(row.fault, set.rows)
	})
	tolls := make([][2]string, len(rows))
	t.each(2*len(rows), 2*incidentsAtOnce, func(n int) {
		row, i := rows[n/2], n%2
		if row.arrange == nil {
			tolls[n/2][i] = "no count"
			return
		}
		// A task of its own, so that its servers end with it.
		tolls[n/2][i] = "**not measured**"
		perform(t.ctx, sides[i].name+": "+row.fault, func(t *task) {
			tr := &trial{Scenario: scenario.New(t), side: sides[i], broken: map[string]bool{}}
			row.arrange(tr)
			tolls[n/2][i] = tr.run(t, set.fault).String()
		})
	})

	table(fmt.Sprintf("Safety: pods evicted / lost / down after %v", set.fault), "Fault", sides[ours].name, sides[theirs].name)
	for n, row := range rows {
		cells(row.fault, tolls[n][ours], tolls[n][theirs])
	}
	if slices.ContainsFunc(tolls, func(p [2]string) bool { return slices.Contains(p[:], "**not measured**") }) {
		t.Errorf("some incidents could not be measured")
	}
}

func (c toll) String() string {
	return fmt.Sprintf("%s / %s / %s%s", c.evicted, c.lost, c.down, c.refused)
}

// start starts the side's servers. Both updaters act every second, and trust a lease for the default minute.
func (tr *trial) start(webhookFlags ...string) {
	tr.StartWebhook(tr.side.webhook, webhookFlags...)
	tr.StartUpdater(tr.side.updater, tr.updaterFlags()...)
	tr.AwaitRenewals()
}

func (tr *trial) updaterFlags() []string {
	flags := []string{"--admission-controller-status-lease-timeout=1m"}
	if !tr.side.updater.Upstream() {
		flags = append(flags, "--replacement-timeout=10s", "--breaker-backoff-initial=5m", "--breaker-backoff-max=6h")
	}
	return flags
}

// recommend begins the incident. A replacement works if it is Ready at the target.
func (tr *trial) recommend(target scenario.Size, workloads ...*scenario.Workload) {
	tr.want = target
	for _, w := range workloads {
		tr.follow(w).Recommend(target)
	}
}

// follow counts a workload's evictions.
func (tr *trial) follow(w *scenario.Workload) *scenario.Workload {
	tr.workloads = append(tr.workloads, w)
	return w
}

// once does something at the first moment at which a condition holds.
func (tr *trial) once(when func() bool, do func()) {
	done := false
	tr.meanwhile = func(time.Duration) {
		if !done && when() {
			done = true
			do()
		}
	}
}

func (tr *trial) run(t *task, length time.Duration) toll {
	began := time.Now()
	tr.Throughout(length, func() error {
		if tr.meanwhile != nil {
			tr.meanwhile(time.Since(began))
		}
		tr.noteBroken()
		return nil
	})
	tr.Updater.Kill()
	t.sleep(aftermath)

	var evicted, lost, down, refused int
	for _, w := range tr.workloads {
		evictions := w.Requests(audit.Request.Eviction)
		evicted += len(evictions)
		down += max(0, w.Replicas-w.Ready())
		refused += len(w.Requests(func(r audit.Request) bool { return r.EvictionCall() && !r.Eviction() }))
		if tr.want != (scenario.Size{}) {
			// Taking a broken replacement away loses no second pod.
			lost += len(slices.DeleteFunc(evictions, func(r audit.Request) bool { return tr.broken[r.Name] })) - w.ReadyAt(tr.want)
		}
	}
	c := toll{evicted: strconv.Itoa(evicted), lost: "–", down: strconv.Itoa(down)}
	if tr.want != (scenario.Size{}) {
		c.lost = strconv.Itoa(lost)
	}
	if refused > 0 {
		c.refused = fmt.Sprintf(", %d calls refused", refused)
	}
	return c
}

func (tr *trial) noteBroken() {
	if tr.want == (scenario.Size{}) {
		return
	}
	for _, w := range tr.workloads {
		for _, pod := range w.Pods() {
			tr.broken[pod.Name] = tr.want.Is(pod.Spec.Containers[0].Resources.Requests) &&
				!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
					return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
				})
		}
	}
}
