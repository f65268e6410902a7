package admit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/health"
)

// fixture is a Handler and the cluster as it sees it.
type fixture struct {
	t       testing.TB
	handler *Handler
	ratio   *health.Ratio

	vpa    *owner.VPA
	limits sizing.Limits
	record *record.Serving
	// read, if set, makes every pod a miss, and stands for the read.
	read func(context.Context) error
}

func newFixture(t testing.TB, vpaSpec string) *fixture {
	judge := NewHealth(health.RatioConfig{Window: time.Hour, MinFailures: 1, MinRatio: 1, Hold: time.Hour}, &targets{})
	f := &fixture{t: t, ratio: judge.own}
	f.recommend(vpaSpec, "500m")
	f.handler = NewHandler(Config{Owners: f, Records: f, Health: judge, Metrics: prometheus.NewRegistry()})
	return f
}

func (f *fixture) recommend(spec, cpu string) {
	f.vpa = &owner.VPA{VerticalPodAutoscaler: &vpav1.VerticalPodAutoscaler{}}
	f.must(yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: web}, spec: {%s}, `+
		`status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: %s, memory: 512Mi}}]}}}`, spec, cpu), f.vpa.VerticalPodAutoscaler))
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) Match(ref owner.Ref, pod labels.Labels) (*owner.VPA, error) {
	if f.read != nil || ref != owner.NewRef("ns", "apps/v1", owner.ReplicaSet, "web-1") || pod.Get("app") != "web" {
		return nil, nil
	}
	return f.vpa, nil
}

func (f *fixture) Resolve(ctx context.Context, _ owner.Ref, _ labels.Labels) (*owner.VPA, error) {
	if f.read == nil {
		return nil, nil
	}
	if err := f.read(ctx); err != nil {
		return nil, err
	}
	return f.vpa, nil
}

func (f *fixture) Limits(string) sizing.Limits { return f.limits }

func (f *fixture) Grant(vpa *vpav1.VerticalPodAutoscaler, pod record.Pod, now time.Time) record.Grant {
	return f.record.Grant(vpa, pod, false, now)
}

// approve stores a CPU request, and offers another if one is given.
func (f *fixture) approve(cpu, offered v1alpha1.Millicores) {
	s := v1alpha1.Status{Approved: &v1alpha1.Approved{Size: v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: cpu}}}}}
	if offered > 0 {
		s.Offer = &v1alpha1.Offer{Attempt: 7, Size: v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: offered}}}}
	}
	f.record = record.Serve(s, f.record)
}

// podJSON takes YAML for more metadata and for the spec.
func podJSON(metadata, spec string) []byte {
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{metadata: {labels: {app: web}, ownerReferences: [{kind: Other, name: x}, `+
		`{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}], %s}, spec: {%s}}`, metadata, spec))
	if err != nil {
		panic(err)
	}
	return data
}

var plainPod = podJSON("", `containers: [{name: app, resources: {requests: {cpu: 100m}}}]`)

func reviewJSON(group, resource string, object []byte) []byte {
	kind, served := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
	data, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "705ab4f5-6393-11e8-b7cc-42010a800002", Kind: kind, RequestKind: &kind, Resource: served, RequestResource: &served,
			Namespace: "ns", Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: object},
		},
	})
	if err != nil {
		panic(err)
	}
	return data
}

func podReview(pod []byte) []byte { return reviewJSON("", "pods", pod) }

func newRequest(ctx context.Context, body []byte) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/?timeout=5s", bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (f *fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

func (f *fixture) respond(review []byte) *admissionv1.AdmissionResponse {
	f.t.Helper()
	w := f.serve(newRequest(f.t.Context(), review))
	var reply admissionv1.AdmissionReview
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil {
		f.t.Fatalf("%d %s", w.Code, w.Body)
	}
	return reply.Response
}

// admit returns the pod as the API server would patch it.
func (f *fixture) admit(pod []byte) *corev1.Pod {
	f.t.Helper()
	response := f.respond(podReview(pod))
	if !response.Allowed {
		f.t.Fatal("the pod was denied")
	}
	if response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(response.Patch)
		f.must(err)
		pod, err = patch.Apply(pod)
		f.must(err)
	}
	admitted := &corev1.Pod{}
	f.must(json.Unmarshal(pod, admitted))
	return admitted
}

// realisticPod is about 8 KB, with managedFields, env and volumes.
func realisticPod() []byte {
	var env, volumes, mounts, fields []string
	for i := range 40 {
		env = append(env, fmt.Sprintf(`{name: SETTING_%d, value: "https://service-%[1]d.example.test/path"}`, i))
		fields = append(fields, fmt.Sprintf(`'k:{"name":"SETTING_%d"}': {".": {}, "f:name": {}, "f:value": {}}`, i))
	}
	for i := range 10 {
		volumes = append(volumes, fmt.Sprintf(`{name: config-%d, configMap: {name: config-%[1]d, defaultMode: 420}}`, i))
		mounts = append(mounts, fmt.Sprintf(`{name: config-%d, mountPath: /etc/config/%[1]d, readOnly: true}`, i))
	}
	return podJSON(
		`generateName: web-1-, annotations: {example.test/scrape: "true"}, managedFields: [{manager: kube-controller-manager, fieldsType: FieldsV1, fieldsV1: {"f:env": {`+strings.Join(fields, ",")+`}}}]`,
		`volumes: [`+strings.Join(volumes, ",")+`], containers: [{name: app, image: example.test/app, env: [`+strings.Join(env, ",")+`], volumeMounts: [`+strings.Join(mounts, ",")+
			`], resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}}, {name: proxy, image: example.test/proxy, resources: {}}]`)
}
