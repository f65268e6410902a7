package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// monitoring is a real Prometheus that scrapes the gauge errors of each pod, behind TLS and a bearer token.
type monitoring struct {
	flags []string
	down  atomic.Bool
	// errors holds, by workload, a func(*corev1.Pod) string. An empty value is no sample.
	errors sync.Map
}

func monitor(s *scenario.Scenario) *monitoring {
	s.T.Helper()
	m := &monitoring{}
	exporter := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for key, value := range m.errors.Range {
			for _, p := range key.(*scenario.Workload).Pods() {
				if sample := value.(func(*corev1.Pod) string)(p); sample != "" {
					_, _ = fmt.Fprintf(reply, "errors{namespace=%q,pod=%q} %s\n", p.Namespace, p.Name, sample)
				}
			}
		}
	}))
	s.T.Cleanup(exporter.Close)
	file := func(name, text string) string {
		path := filepath.Join(s.Dir, name)
		s.Must(os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	path, err := tools.Find(s.T.Context(), tools.Prometheus)
	s.Must(err)
	port, err := proc.FreePort()
	s.Must(err)
	config := fmt.Sprintf("{global: {scrape_interval: 500ms}, scrape_configs: [{job_name: pods, static_configs: [{targets: [%q]}]}]}", exporter.Listener.Addr())
	process, err := proc.Start(proc.Spec{Path: path, Log: filepath.Join(s.Dir, "prometheus.log"), Args: []string{
		"--config.file=" + file("prometheus.yaml", config), "--web.listen-address=" + proc.Loopback(port), "--storage.tsdb.path=" + filepath.Join(s.Dir, "tsdb"),
	}})
	s.Must(err)
	s.T.Cleanup(process.Kill)
	address := &url.URL{Scheme: "http", Host: proc.Loopback(port)}
	s.Eventually(func() error {
		reply, err := http.Get(address.String() + "/api/v1/query?query=up")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		return cmp.Or(err, expect(strings.Contains(string(body), `"1"]`), "Prometheus has not scraped: %s", body))
	})

	proxy := httputil.NewSingleHostReverseProxy(address)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			reply.WriteHeader(http.StatusUnauthorized)
		case m.down.Load():
			reply.WriteHeader(http.StatusServiceUnavailable)
		default:
			proxy.ServeHTTP(reply, r)
		}
	}))
	front.TLS = s.Cluster.CA.Issue().ServerTLS()
	front.StartTLS()
	s.T.Cleanup(front.Close)
	m.flags = []string{"--prometheus-url=" + front.URL, "--prometheus-ca-file=" + file("ca.pem", string(s.Cluster.CA.PEM)), "--prometheus-token-file=" + file("token", "secret\n")}
	return m
}

// report sets what a workload's pods show at the size that they began with, and at any other.
func (m *monitoring) report(w *scenario.Workload, old, other string) {
	m.errors.Store(w, func(p *corev1.Pod) string {
		if small.Is(p.Spec.Containers[0].Resources.Requests) {
			return old
		}
		return other
	})
}

func TestPolicyChecks(t *testing.T) {
	s := begin(t)
	m, workloads := monitor(s), map[string]*scenario.Workload{}
	for name, values := range map[string][2]string{
		"fine": {"0", "0.01"}, "harmed": {"0", "0.5"}, "late": {"0", "0"}, "both": {"0.5", "0.5"}, "silent": {"0", ""}, "nan": {"0", "NaN"}, "broken": {"0", "0"},
		// Its pods' names have a dot, which must reach Prometheus as text.
		"a.b": {"0", "0"},
	} {
		workloads[name] = s.Deployment(name, scenario.Replicas(2), labelled())
		m.report(workloads[name], values[0], values[1])
	}
	s.Start(append(m.flags, "--canary-soak=2s", "--breaker-backoff-initial=1h", "--breaker-backoff-max=1h")...)
	checks := governCluster(s, "errors", `checks: [{name: errors, query: 'errors{namespace="$namespace",pod=~"$pods"}', max: 0.01}]`)
	broken := governCluster(s, "broken", only("broken")+`checks: [{name: errors, query: 'sum(errors{pod=~"$pods"}', max: "1"}]`)
	s.Eventually(policySays(s, "", broken, `False: spec.checks\[0\].query: .*unclosed left parenthesis`))

	m.down.Store(true)
	fine := workloads["fine"]
	fine.Recommend(large)
	s.Must(mentions(fine.Waits(v1alpha1.ReasonCheckPending), "503"))
	s.Throughout(scenario.Glance, func() error { return cmp.Or(fine.EvictedAtMost(1)(), fine.Blameless()) })
	m.down.Store(false)

	for _, w := range workloads {
		w.Recommend(large)
	}
	for _, name := range []string{"fine", "late", "both", "a.b"} {
		workloads[name].Reaches(large, 2)
	}
	workloads["harmed"].RolledBack(v1alpha1.ReasonCheckFailed, small)
	s.Must(mentions(workloads["harmed"].Told(v1alpha1.ReasonCheckFailed), "check errors of ClusterResizePolicy "+checks, "0.5", "0 at the old size"))
	workloads["broken"].Held(0, v1alpha1.ReasonInvalidPolicy)
	m.report(workloads["late"], "0", "0.5")
	s.Eventually(func() error {
		_, err := workloads["late"].Named(v1alpha1.ReasonCheckFailed)
		return cmp.Or(err, workloads["late"].AllAt(small)())
	})
	for name, why := range map[string]string{"silent": "no data", "nan": "NaN"} {
		w := workloads[name]
		w.Told(v1alpha1.ReasonCheckPending)
		s.Must(cmp.Or(w.EvictedAtMost(1)(), expect(w.Breaker().Rollback == nil && w.ReadyAt(large) == 1, "with %s, %s has %+v", why, name, w.Breaker())))
		m.report(w, "0", "0")
		w.Reaches(large, 2)
	}
	s.Must(cmp.Or(workloads["both"].Closed(), workloads["a.b"].Closed()))

	// The manual's examples are queries that Prometheus takes.
	_, rest, _ := strings.Cut(readFile(t, "../docs/policies.md"), "```yaml\nspec:\n  checks:")
	examples, _, _ := strings.Cut(rest, "```")
	s.Apply("apiVersion: vpa-breaker.io/v1alpha1\nkind: ClusterResizePolicy\nmetadata: {name: $NS}\nspec:\n  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}\n  checks:" + examples)
	s.Must(expect(strings.Count(examples, "- name:") == 2, "the manual has these examples: %s", examples))
	s.Eventually(policySays(s, "", s.Namespace, "True$"))
}
