// Package widget is a small operator: its custom resource has a scale subresource,
// and owns its pods with no ReplicaSet between them.
package widget

import (
	"context"
	_ "embed"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// CRD is the manifest that defines Widgets.
//
//go:embed crd.yaml
var CRD []byte

// The names of the API.
var (
	Kind     = schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Widget"}
	Resource = Kind.GroupVersion().WithResource("widgets")
)

const workers = 16

// Widget keeps a number of pods running.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas int32                  `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status struct {
		Replicas int32  `json:"replicas"`
		Selector string `json:"selector"`
	} `json:"status"`
}

// New returns a Widget that selects the template's labels.
func New(meta metav1.ObjectMeta, replicas int32, template corev1.PodTemplateSpec) *Widget {
	w := &Widget{ObjectMeta: meta}
	w.SetGroupVersionKind(Kind)
	w.Spec.Replicas, w.Spec.Template = replicas, template
	w.Status.Replicas, w.Status.Selector = replicas, labels.FormatLabels(template.Labels)
	return w
}

type controller struct {
	client  kubernetes.Interface
	widgets cache.GenericLister
	queue   workqueue.TypedDelayingInterface[cache.ObjectName]
}

// Start runs the operator until ctx ends. The caller runs the pod informer.
func Start(ctx context.Context, client kubernetes.Interface, dyn dynamic.Interface, pods cache.SharedInformer) error {
	widgets := dynamicinformer.NewFilteredDynamicInformer(dyn, Resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil)
	c := &controller{client: client, widgets: widgets.Lister(), queue: workqueue.NewTypedDelayingQueue[cache.ObjectName]()}
	context.AfterFunc(ctx, c.queue.ShutDown)
	for range workers {
		go c.work(ctx)
	}
	go widgets.Informer().RunWithContext(ctx)

	handler := cache.ResourceEventHandlerFuncs{AddFunc: c.enqueue, UpdateFunc: func(_, obj any) { c.enqueue(obj) }, DeleteFunc: c.enqueue}
	if _, err := widgets.Informer().AddEventHandler(handler); err != nil {
		return err
	}
	_, err := pods.AddEventHandler(handler)
	return err
}

func (c *controller) enqueue(obj any) {
	switch obj := obj.(type) {
	case cache.DeletedFinalStateUnknown:
		c.enqueue(obj.Obj)
	case *unstructured.Unstructured:
		c.queue.Add(cache.MetaObjectToName(obj))
	case *corev1.Pod:
		if owner := metav1.GetControllerOf(obj); owner != nil && owner.Kind == Kind.Kind {
			c.queue.Add(cache.NewObjectName(obj.Namespace, owner.Name))
		}
	}
}

func (c *controller) work(ctx context.Context) {
	for {
		name, stopped := c.queue.Get()
		if stopped {
			return
		}
		if err := c.sync(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			c.queue.AddAfter(name, time.Second)
		}
		c.queue.Done(name)
	}
}

func (c *controller) sync(ctx context.Context, name cache.ObjectName) error {
	obj, err := c.widgets.ByNamespace(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	var w Widget
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.(*unstructured.Unstructured).Object, &w); err != nil {
		return err
	}
	// A live list, since a cache may not yet show the pods of the last round.
	api := c.client.CoreV1().Pods(w.Namespace)
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: w.Status.Selector})
	if err != nil {
		return err
	}
	live := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || !metav1.IsControlledBy(&p, &w) })

	for n := len(live); n < int(w.Spec.Replicas); n++ {
		pod := &corev1.Pod{ObjectMeta: w.Spec.Template.ObjectMeta, Spec: w.Spec.Template.Spec}
		pod.GenerateName, pod.OwnerReferences = w.Name+"-", []metav1.OwnerReference{*metav1.NewControllerRef(&w, Kind)}
		if _, err := api.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for n := int(w.Spec.Replicas); n < len(live); n++ {
		if err := api.Delete(ctx, live[n].Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}
