package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// TestScripts plays each file in testdata. Pods start at 100m/128Mi and take two
// seconds to turn Ready. Run with -rewrite to take a new trace as the expected one.
//
//	new [shadow] [surge] [breaker=false] [max-restarts=] [probation=] [dry-runs]    forget everything; dry-runs shows those
//	workload name=N [count= namespace= kind= mode= replicas= budget= max-surge= quirk= restarts do-not-disrupt]
//	recommend cpu= memory=                     for every workload
//	fault F [in=NS], heal F [in=NS]            see faults.go
//	annotate key= [value=], scale to=, roll-out
//	policy R...                                one for every workload, with these rules of policies.go
//	drain, stumble                             the newest pod's node shuts down, or it restarts once
//	restart [gap=D] [skew=D], freeze for=D     the updater
//	state damaged|deleted, recreate-vpa        what people do to the objects
//	api-clock skew=D                           by which new pods are dated
//	show                                       the first workload's sizes and history
//	run for=D                                  its output is the trace
//
// The input of run is a list of these commands, to be done first.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s *Sim
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "show" {
				return show(s.workloads[0])
			}
			for text := range strings.Lines(d.Input) {
				name, args, err := datadriven.ParseLine(strings.TrimSpace(text))
				if err != nil {
					d.Fatalf(t, "%v", err)
				}
				s = command(t, s, &datadriven.TestData{Pos: d.Pos, Cmd: name, CmdArgs: args})
			}
			if s.now.Equal(epoch) {
				s.elect(0)
			}
			var length time.Duration
			d.ScanArgs(t, "for", &length)
			s.trace = nil
			if s.run(length); s.err != nil {
				d.Fatalf(t, "%v\n%s", s.err, strings.Join(s.tail(40), "\n"))
			}
			return strings.Join(s.tail(len(s.trace)), "\n")
		})
	})
}

func show(w *workload) string {
	var out strings.Builder
	for _, p := range w.pods {
		fmt.Fprintf(&out, "%s has %s\n", p.Name, sizing.Describe(p.Size))
	}
	for _, c := range w.s.store[w.key].Status.History {
		fmt.Fprintf(&out, "%-8v %s -> %s by %s: %s\n", c.At.Sub(epoch).Truncate(time.Second), c.From, c.To, c.Road, strings.TrimSpace(string(c.Outcome)+" "+string(c.Reason)))
	}
	return out.String()
}

func command(t *testing.T, s *Sim, d *datadriven.TestData) *Sim {
	t.Helper()
	text := func(key, otherwise string) string {
		d.MaybeScanArgs(t, key, &otherwise)
		return otherwise
	}
	number := func(key string, otherwise int) int {
		d.MaybeScanArgs(t, key, &otherwise)
		return otherwise
	}
	duration := func(key string, otherwise time.Duration) time.Duration {
		d.MaybeScanArgs(t, key, &otherwise)
		return otherwise
	}
	each := func(do func(*workload)) {
		for _, w := range s.workloads {
			do(w)
		}
	}
	switch d.Cmd {
	case "new":
		s = newSim(nil)
		s.cfg.Policy.Shadow, s.showDryRuns = d.HasArg("shadow"), d.HasArg("dry-runs")
		s.cfg.Policy.Surge = d.HasArg("surge")
		s.cfg.Policy.MaxRestartsPerHour = number("max-restarts", s.cfg.Policy.MaxRestartsPerHour)
		s.cfg.Policy.Probation = duration("probation", s.cfg.Policy.Probation)
		if s.watch.off = text("breaker", "") == "false"; s.watch.off {
			s.cfg.Policy.Off = model.BreakerGuards
		}
	case "workload":
		for i := range number("count", 1) {
			key := types.NamespacedName{Namespace: text("namespace", "shop"), Name: text("name", "web")}
			if d.HasArg("count") {
				key.Name += fmt.Sprint(i + 1)
			}
			s.add(spec{
				key: key, kind: text("kind", "ReplicaSet"), mode: vpav1.UpdateMode(text("mode", "Recreate")),
				replicas: number("replicas", 4), budget: number("budget", 0), maxSurge: number("max-surge", 0),
				restarts: d.HasArg("restarts"), doNotDisrupt: d.HasArg("do-not-disrupt"), quirk: quirk(text("quirk", "")),
			})
		}
	case "recommend":
		size := sizeOf(v1alpha1.MillicoresOf(resource.MustParse(text("cpu", ""))), v1alpha1.BytesOf(resource.MustParse(text("memory", ""))))
		each(func(w *workload) { w.recommend(size) })
	case "fault":
		s.inject(fault(d.CmdArgs[0].Key), text("in", everywhere))
	case "heal":
		s.heal(fault(d.CmdArgs[0].Key), text("in", everywhere))
	case "annotate":
		each(func(w *workload) { w.annotate(v1alpha1.AnnotationPrefix+text("key", ""), text("value", "")) })
	case "policy":
		var rules []rule
		for _, arg := range d.CmdArgs {
			rules = append(rules, rule(arg.Key))
		}
		s.govern(rules...)
	case "scale":
		each(func(w *workload) { w.scale(number("to", 0)) })
	case "drain":
		each((*workload).drain)
	case "stumble":
		each((*workload).stumble)
	case "roll-out":
		each((*workload).rollOut)
	case "restart":
		s.logf("restart")
		s.restart(duration("gap", time.Second), duration("skew", 0))
	case "state":
		if d.HasArg("damaged") {
			each((*workload).damageState)
		} else {
			each((*workload).deleteState)
		}
	case "recreate-vpa":
		each(func(w *workload) {
			vpa := *w.vpa
			vpa.UID += "'"
			w.setVPA(&vpa)
			w.changed()
		})
	case "freeze":
		s.freeze(duration("for", 0))
	case "api-clock":
		s.apiSkew = duration("skew", 0)
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
	return s
}
