package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// outage is both sides' servers, cut off from the API server. Their proxies answer 503,
// since refused connections could not be counted.
type outage struct {
	sides   [2]installation
	watches pair
	began   time.Time
}

func beginOutage(t *task, s *scenario.Scenario) *outage {
	o := &outage{}
	for i, side := range sides {
		o.sides[i] = install(s.Beside(t), side)
		for _, v := range o.sides[i].servers() {
			start(v)
		}
	}
	for i, in := range o.sides {
		for _, v := range in.servers() {
			settle(t, v.Process)
			o.watches[i] += watches(t, v)
			v.API.Inject(fault.Any, fault.Fail(http.StatusServiceUnavailable))
			t.must(v.API.Cut())
		}
	}
	o.began = time.Now()
	return o
}

// watches counts what a server watches. A refused streaming list and the watch that follows it are one.
func watches(t *task, v *scenario.Server) float64 {
	distinct := map[string]bool{}
	for _, r := range v.Requests(func(r audit.Request) bool { return r.Verb == "watch" }) {
		at, err := url.Parse(r.URI)
		t.must(err)
		distinct[at.Path+"?"+at.Query().Get("labelSelector")+"&"+at.Query().Get("fieldSelector")] = true
	}
	return float64(len(distinct))
}

// report counts the requests since the servers have had time to back off, and ends them.
func (o *outage) report(t *task, set settings) {
	since := o.began.Add(set.backingOff)
	t.sleep(time.Until(since.Add(set.idle)))
	window := time.Since(since)
	var all, spacing, lines pair
	for i, in := range o.sides {
		var reads float64
		for _, v := range in.servers() {
			all[i] += requests(v, since, fault.Any) / window.Minutes()
			reads += requests(v, since, func(r fault.Request) bool { return r.Method == http.MethodGet && (r.Watch || !upkeep(r)) })
			lines[i] += float64(strings.Count(v.Log(), "\n"))
			v.Kill()
		}
		spacing[i] = window.Seconds() * o.watches[i] / reads
	}
	comparison(fmt.Sprintf("API server down, from %.0f s to %.0f s after it fell", set.backingOff.Seconds(), (set.backingOff + window).Seconds()))
	compare("Watches, both servers", o.watches, goal{})
	compare("Seconds between requests, for each watch", spacing, goal{"about 45 (≥ 40)", func(p pair) bool { return p[ours] >= 40 }})
	compare("All requests a minute, leases included", all, goal{})
	compare("Log lines since the start", lines, goal{})
}
