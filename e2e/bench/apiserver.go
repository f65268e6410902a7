package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// What is seen only through the API server's own calls to a webhook.

func bytesAdded(t *task, installations [2]installation) {
	var added pair
	for i, in := range installations {
		w := fleet.Workload{Namespace: in.Namespace, Name: "measured"}
		like, err := fleet.Fleet{w}.Create(t.ctx, in.Cluster)
		t.must(err)
		plain, err := json.Marshal(like.NewPod)
		t.must(err)
		in.route()
		in.Eventually(func() error {
			pod, err := w.TryPod(t.ctx, in.Cluster)
			t.must(err)
			admitted, err := json.Marshal(pod)
			t.must(err)
			added[i] = float64(len(admitted) - len(plain))
			return scenario.Expect(!scenario.SizeOf(like.NewPod.Spec.Containers[0].Resources.Requests).Is(pod.Spec.Containers[0].Resources.Requests), "the pod is not resized")
		})
	}
	comparison("Through the API server")
	compare("Bytes added to a pod's JSON, managedFields counted", added, ratioAtMost(1))
}

// protocols shows which HTTP version the API server picks when a webhook offers both.
func protocols(t *task, s *scenario.Scenario) {
	var seen sync.Map // path → protocol
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen.Store(r.URL.Path, r.Proto) }))
	server.TLS = s.Cluster.CA.Issue("probe." + s.Namespace + ".svc").ServerTLS()
	server.TLS.NextProtos, server.EnableHTTP2 = []string{"h2", "http/1.1"}, true
	server.StartTLS()
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: probe, namespace: $NS}, spec: {type: ExternalName, externalName: localhost}}`)

	observe := func(path string, config registrationv1.WebhookClientConfig) (protocol any) {
		config.CABundle = s.Cluster.CA.PEM
		s.Misregister(func(w *registrationv1.MutatingWebhook) { w.ClientConfig = config })
		s.Eventually(func() error {
			_, err := fleet.Workload{Namespace: s.Namespace, Name: "probe"}.TryPod(t.ctx, s.Cluster)
			protocol, _ = seen.Load(path)
			return scenario.Expect(protocol != nil, "the API server has not called %s: %v", path, err)
		})
		return protocol
	}
	fmt.Printf("\nThe API server speaks %s to a webhook behind a Service, and %s to a URL on loopback.\n",
		observe("/service", registrationv1.WebhookClientConfig{
			Service: &registrationv1.ServiceReference{Namespace: s.Namespace, Name: "probe", Port: new(int32(port)), Path: new("/service")},
		}),
		observe("/url", registrationv1.WebhookClientConfig{URL: new(server.URL + "/url")}))
}
