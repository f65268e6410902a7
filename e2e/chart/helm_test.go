// Package chart tests what is shipped: the Helm chart with real Helm, its alerts and dashboard
// with real Prometheus, and the images.
package chart

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

const (
	root  = "../.."
	chart = root + "/deploy/helm/vpa-breaker"

	// The release's name, and what the chart derives from it.
	name          = "vpa-breaker"
	updaterName   = name + "-updater"
	admissionName = name + "-admission"
)

var expect = scenario.Expect

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, program tools.Program, args ...string) (string, error) {
	t.Helper()
	path, err := tools.Find(t.Context(), program)
	must(t, err)
	return proc.Output(t.Context(), dir, path, args...)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// template runs helm template for the namespace "vpa".
func template(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	return run(t, "", tools.Helm, append([]string{"template", name, chart, "--namespace=vpa", "--values=" + write(t, values)}, args...)...)
}

// manifest holds rendered objects by "Kind/name".
type manifest map[string]*unstructured.Unstructured

func render(t *testing.T, values string, args ...string) manifest {
	t.Helper()
	text, err := template(t, values, args...)
	must(t, err)
	return parse(t, text)
}

func parse(t *testing.T, text string) manifest {
	t.Helper()
	objects := manifest{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if object.Object != nil {
			key := object.GetKind() + "/" + object.GetName()
			must(t, expect(objects[key] == nil, "%s is rendered twice", key))
			objects[key] = &object
		}
	}
}

func get[T any](t *testing.T, m manifest, key string) *T {
	t.Helper()
	must(t, expect(m[key] != nil, "%s is not rendered", key))
	typed := new(T)
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(m[key].Object, typed))
	return typed
}

func (m manifest) args(t *testing.T, deployment string) []string {
	t.Helper()
	return get[appsv1.Deployment](t, m, "Deployment/"+deployment).Spec.Template.Spec.Containers[0].Args
}
