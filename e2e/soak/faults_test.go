//go:build slow

package soak

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/widget"
)

// cure ends a fault. Until then the churn goes on, and further faults may begin.
type cure struct {
	at    time.Time
	apply func()
}

func (r *run) cure(now time.Time) {
	r.cures = slices.DeleteFunc(r.cures, func(c cure) bool {
		if c.at.After(now) {
			return false
		}
		c.apply()
		return true
	})
}

func (r *run) begins(kind, format string, args ...any) {
	r.faults[kind]++
	r.T.Logf("%s", r.note("FAULT: "+format, args...))
}

func (r *run) kill(server *scenario.Server, down time.Duration) {
	if !server.Running() {
		return
	}
	r.begins(server.Command.Name()+" killed", "%s is killed for %v", server.Account.Name, down.Round(time.Second))
	server.Kill()
	r.cures = append(r.cures, cure{time.Now().Add(down), func() {
		r.start(server)
		r.note("FAULT ends: %s is ready", server.Account.Name)
	}})
}

func (r *run) killUpdater()       { r.kill(r.updaters[r.dice.IntN(2)], between(r.dice, 0, 15)) }
func (r *run) killWebhook()       { r.kill(r.webhooks[r.dice.IntN(2)], between(r.dice, 0, 15)) }
func (r *run) killSecondWebhook() { r.kill(r.webhooks[1], between(r.dice, 0, 15)) }

func (r *run) killLeader() {
	down := between(r.dice, 0, 15)
	for _, updater := range r.updaters {
		if updater.Running() && updater.Metric("vpa_breaker_leader") == 1 {
			r.kill(updater, down)
		}
	}
}

func (r *run) killWebhooks() {
	for _, webhook := range r.webhooks {
		r.kill(webhook, between(r.dice, 5, 20))
	}
}

// failRenewals lets the Lease go stale while dry runs pass, so that it alone holds the updater back.
func (r *run) failRenewals() {
	lasts := rules.LeaseTimeout + rules.Lag + between(r.dice, 2, 10)
	r.begins("Lease stopped", "the webhooks cannot write their Lease for %v", lasts.Round(time.Second))
	for _, webhook := range r.webhooks {
		webhook.API.Inject(func(q fault.Request) bool {
			return q.Method != http.MethodGet && strings.Contains(q.Path, "/leases")
		}, fault.Fail(http.StatusInternalServerError))
		r.cures = append(r.cures, cure{time.Now().Add(lasts), webhook.API.Clear})
	}
}

// killAPIServer has the servers' connections refused, or answered by a load balancer with no backend.
func (r *run) killAPIServer() {
	refused, down := r.dice.IntN(2) == 0, between(r.dice, 0, 8)
	r.begins("API server killed", "the API server is killed for %v; connections refused: %t", down.Round(time.Second), refused)
	r.Cluster.KillAPIServer()
	if refused {
		for _, server := range r.servers() {
			server.API.Down()
		}
	}
	r.Throughout(down, func() error { return nil })
	ctx := r.T.Context()
	r.Must(r.Cluster.RestartAPIServer(ctx))
	// A ReplicaSet whose new pod came and went while the watch was down would wait for it for minutes.
	r.Must(r.Cluster.RestartControllers())
	for _, server := range r.servers() {
		r.Must(server.API.Up())
	}
	r.Within(patience, func() error {
		_, noVPAs := r.Cluster.VPAs.AutoscalingV1().VerticalPodAutoscalers(r.System).List(ctx, metav1.ListOptions{})
		_, noWidgets := r.Cluster.Dynamic.Resource(widget.Resource).Namespace(r.System).List(ctx, metav1.ListOptions{})
		return errors.Join(noVPAs, noWidgets)
	})
	r.note("FAULT ends: the API server is ready")
}
