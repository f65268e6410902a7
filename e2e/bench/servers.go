package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/controlplane"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

// installation is one side's servers, with a lease of their own.
type installation struct {
	*scenario.Scenario
	webhook, updater *scenario.Server
}

func apiOnly(t *task) *scenario.Scenario {
	return scenario.Alone(t, cluster.Options{Options: controlplane.Options{APIOnly: true}})
}

// specimen creates one Deployment, for a served fleet to copy.
func specimen(t *task, s *scenario.Scenario) *fleet.Specimen {
	like, err := fleet.Fleet{{Namespace: s.Namespace, Name: "specimen"}}.Create(t.ctx, s.Cluster)
	t.must(err)
	return like
}

// recordedSpecimen is specimen with records, so that a served fleet looks as it does after the updater's first start.
func recordedSpecimen(t *task, s *scenario.Scenario) *fleet.Specimen {
	f := fleet.Fleet{{Namespace: s.Namespace, Name: "specimen"}, {Namespace: s.Namespace, Name: "custom", Custom: true}}
	like, err := f.Create(t.ctx, s.Cluster)
	t.must(err)
	updater, began := prepare(s, tools.Updater), time.Now()
	defer updater.Kill()
	start(updater)
	awaitRecords(t, s, began)
	t.must(f.AddRecords(t.ctx, s.Cluster, like))
	return like
}

func prepare(s *scenario.Scenario, command tools.Command) *scenario.Server {
	v := s.NewServer(command)
	v.Unhurried = true
	return v
}

func install(s *scenario.Scenario, side side) installation {
	return installation{s, prepare(s, side.webhook), prepare(s, side.updater)}
}

func (in installation) servers() []*scenario.Server {
	return []*scenario.Server{in.webhook, in.updater}
}

// start starts a server with its default flags, except that upstream's logs less than by default.
func start(v *scenario.Server, flags ...string) {
	if v.Command.Upstream() {
		v.Start(append(flags, "-v=1")...)
	} else {
		v.Start(append(flags, "--profiling")...)
	}
}

// route sends the pods of the installation's own namespace to its webhook.
func (in installation) route() {
	in.Route.SetBackends(proc.Loopback(in.webhook.Port))
	in.Register()
}

func usage(t *task, p *proc.Process) proc.Usage {
	u, err := p.Usage()
	t.must(err)
	return u
}

// settle waits until a process has used under a tenth of a core for a second, and returns when that began.
func settle(t *task, p *proc.Process) time.Time {
	const step, steps = 100 * time.Millisecond, 10
	var used []time.Duration
	var at []time.Time
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); t.sleep(step) {
		used, at = append(used, usage(t, p).CPU), append(at, time.Now())
		if from := len(used) - 1 - steps; from >= 0 && used[len(used)-1]-used[from] < step {
			return at[from]
		}
	}
	t.Fatalf("%s does not come to rest", p.Spec.Path)
	return time.Time{}
}

// requests counts what a server has sent to the API server since a time.
func requests(v *scenario.Server, since time.Time, match fault.Match) float64 {
	return float64(len(v.API.Seen(func(r fault.Request) bool { return r.At.After(since) && match(r) })))
}

// upkeep matches watches, and the requests that keep leases.
func upkeep(r fault.Request) bool { return r.Watch || strings.Contains(r.Path, "/leases") }

func notUpkeep(r fault.Request) bool { return !upkeep(r) }

// profile stores one of our servers' pprof profiles, if a folder for them is set.
func (set settings) profile(t *task, v *scenario.Server, name, query string) {
	if set.profiles == "" || v.Command.Upstream() {
		return
	}
	t.must(os.MkdirAll(set.profiles, 0o750))
	t.must(os.WriteFile(filepath.Join(set.profiles, v.Command.Name()+"-"+name+".pprof"), pprof(t, v, query), 0o600))
}

func pprof(t *task, v *scenario.Server, query string) []byte {
	reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + v.Address + "/debug/pprof/" + query)
	t.must(err)
	defer reply.Body.Close()
	profile, err := io.ReadAll(reply.Body)
	t.must(err)
	return profile
}
