package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// ApplyFile applies the manifests in a file.
func (c *Cluster) ApplyFile(ctx context.Context, path string) error {
	manifests, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return c.Apply(ctx, manifests)
}

// Apply applies YAML manifests, and waits until each CRD among them is served.
func (c *Cluster) Apply(ctx context.Context, manifests []byte) error {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		var obj unstructured.Unstructured
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if obj.Object == nil {
			continue
		}
		_, err := c.Resource(&obj).Apply(ctx, obj.GetName(), &obj, metav1.ApplyOptions{FieldManager: "e2e", Force: true})
		if err == nil && obj.GetKind() == "CustomResourceDefinition" {
			err = c.awaitServed(ctx, &obj)
		}
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
}

// Resource returns the client for objects of obj's kind in obj's namespace.
func (c *Cluster) Resource(obj *unstructured.Unstructured) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return c.Dynamic.Resource(plural).Namespace(obj.GetNamespace())
}

func (c *Cluster) awaitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	plural, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "plural")
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var g metav1.APIGroup
		var list metav1.APIResourceList
		api := c.Client.Discovery().RESTClient()
		served := api.Get().AbsPath("/apis", group).Do(ctx).Into(&g) == nil &&
			api.Get().AbsPath("/apis", g.PreferredVersion.GroupVersion).Do(ctx).Into(&list) == nil &&
			slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural })
		return served, nil
	})
}
