package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/surface"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestCompatStoredBreakersPassTheCRDWhole(t *testing.T) {
	s := begin(t)
	for _, path := range matches(t, storedSamples, "*", "*.json") {
		sample := decodeFile[*unstructured.Unstructured](t, path)
		sample.SetNamespace(s.Namespace)

		stored, err := s.Cluster.Resource(sample).Create(t.Context(), sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})

		s.Must(expect(err == nil, "%s is refused: %v", path, err))
		s.Must(expect(reflect.DeepEqual(stored.Object["status"], sample.Object["status"]), "%s is stored as %v", path, stored.Object["status"]))
	}
}

// The recorded Secrets hold keys that were made for this test, and are trusted nowhere.
func TestCompatStoredSecretIsServedAsItIs(t *testing.T) {
	s := begin(t)
	allowSecret(s)
	secrets := s.Cluster.Client.CoreV1().Secrets(s.System)
	start := func() (*scenario.Server, map[string][]byte) {
		webhook := s.NewServer(tools.Admission).Start("--tls-secret=tls", "--tls-cert-lifetime=876000h",
			"--register-by-url", "--webhook-address=https://127.0.0.1", "--webhook-config-name="+s.Namespace+"-absent")
		secret, err := secrets.Get(t.Context(), "tls", metav1.GetOptions{})
		s.Must(err)
		return webhook, secret.Data
	}
	if *newRelease != "" {
		_, data := start()
		text, err := json.MarshalIndent(data, "", "  ")
		s.Must(errors.Join(err, os.WriteFile(newRecord(t, "secret.json"), append(text, '\n'), 0o600)))
		return
	}
	for _, path := range matches(t, records, "*", "secret.json") {
		recorded := decodeFile[map[string][]byte](t, path)
		_, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}, Type: corev1.SecretTypeTLS, Data: recorded}, metav1.CreateOptions{})
		s.Must(err)

		webhook, data := start()

		for key, value := range recorded {
			s.Must(expect(slices.Equal(data[key], value), "%s of %s was rewritten", key, path))
		}
		_, err = handshake(webhook, recorded["ca.crt"])
		s.Must(err)
		webhook.Kill()
		s.Must(secrets.Delete(t.Context(), "tls", metav1.DeleteOptions{}))
	}
}

// A series or a field shows only once there is something to say, so this first makes a little of everything happen.
func TestCompatMetricsRoutesAndPluginOutput(t *testing.T) {
	s := begin(t)
	two := scenario.Replicas(2)
	rolledBack := s.Deployment("rolled-back", two, scenario.Requests(large), scenario.Limits(large), incident.NeedsMemory(kubelet.OOMKilled))
	infeasible := s.Deployment("infeasible", two, inPlaceOnly, scenario.Acting(kubelet.Behaviour{Resize: kubelet.Infeasible}))
	unevictable, unresizable := s.Deployment("refused1", two), s.Deployment("refused2", two, inPlaceOnly)
	paused := s.Deployment("paused", two, scenario.Limits(small))
	paused.Annotate(v1alpha1.AnnotationPaused, "true")
	grown := s.Deployment("grown", two, scenario.Limits(small))
	s.StartWebhook(tools.Admission, alphaFeatures, "--profiling")
	// Before an updater acts on it, a workload that is due meets every gate.
	s.AwaitRenewals()
	unevictable.Recommend(large)
	s.Eventually(unevictable.Admits(large))
	fields := pluginFields(s, "explain refused1")
	unevictable.Recommend(small)
	s.StartUpdater(tools.Updater, append([]string{alphaFeatures, "--profiling"}, noProbe...)...)
	refused := func(r fault.Request) bool {
		return r.Method != http.MethodGet && !r.DryRun && strings.Contains(r.Path, "/pods/refused")
	}
	s.Updater.API.Inject(refused, fault.Fail(http.StatusBadRequest))

	rolledBack.Recommend(small)
	rolledBack.RolledBack(v1alpha1.ReasonOOMKilled, large)
	approve(s, grown, large)
	recommendAll([]*scenario.Workload{infeasible, unevictable, unresizable, paused}, large)
	infeasible.Told(v1alpha1.ReasonResizeInfeasible)
	unevictable.Told(v1alpha1.ReasonRequestFailed)
	s.Eventually(func() error {
		return expect(slices.ContainsFunc(s.Updater.API.Seen(refused), func(r fault.Request) bool { return !fault.Eviction(r) }), "no resize is refused")
	})

	served := append(routes(s, "updater", s.Updater), routes(s, "admission", s.Webhook)...)
	fields = append(fields, pluginFields(s, "status", "explain rolled-back", "explain paused", "doctor", "pause paused", "resume refused1", "reset refused1")...)
	fields = append(fields, pluginFields(s, "plan", "history rolled-back", "hold paused", "release paused", "rollback grown")...)
	metrics := surface.Metrics("admission", get(s, s.Webhook, "/metrics").body, "outcome", "result")
	s.Webhook.Kill()
	s.Eventually(reportsOpen(s, v1alpha1.ReasonLeaseStale))
	metrics = append(metrics, surface.Metrics("updater", get(s, s.Updater, "/metrics").body, "scope")...)

	s.Must(errors.Join(kept(t, "routes.txt", served), kept(t, "plugin.txt", fields), kept(t, "metrics.txt", metrics)))
}

type reply struct {
	code int
	body string
}

func get(s *scenario.Scenario, server *scenario.Server, path string) reply {
	s.T.Helper()
	resp, err := http.Get("http://" + server.Address + path)
	s.Must(err)
	body, err := io.ReadAll(resp.Body)
	s.Must(errors.Join(err, resp.Body.Close()))
	return reply{resp.StatusCode, string(body)}
}

func routes(s *scenario.Scenario, name string, server *scenario.Server) (facts []string) {
	s.T.Helper()
	for _, path := range []string{"/metrics", "/health-check", "/ready", "/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/cmdline", "/debug/pprof/symbol"} {
		facts = append(facts, fmt.Sprintf("%s GET %s %d", name, path, get(s, server, path).code))
	}
	return facts
}

func pluginFields(s *scenario.Scenario, commands ...string) (facts []string) {
	s.T.Helper()
	for _, command := range commands {
		output, err := kubectl(s, "vpa-breaker "+command+" -o json --updater-namespace "+s.System, 0)
		s.Must(err)
		var document any
		s.Must(json.Unmarshal([]byte(output), &document))
		facts = append(facts, surface.Fields(strings.Fields(command)[0]+" ", document)...)
	}
	return facts
}
