// Package fleet is the benchmark's work: many workloads with pods of realistic size, each
// under a VPA that has nothing to change. A fleet is either created in a cluster or served from memory.
package fleet

import (
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/widget"
)

// Replicas is the number of pods in each workload.
const Replicas = 5

var (
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
)

// Workload is a Deployment with one ReplicaSet, or a Widget. Its VPA has its name.
type Workload struct {
	Namespace, Name string
	Custom          bool
}

// Fleet is a list of workloads.
type Fleet []Workload

// New deals workloads out among namespaces. Every tenth is a custom resource.
func New(workloads, namespaces int) Fleet {
	f := make(Fleet, workloads)
	for i := range f {
		f[i] = Workload{Namespace: fmt.Sprint("team-", i/10%namespaces), Name: fmt.Sprintf("service-%05d", i), Custom: i%10 == 9}
	}
	return f
}

func (w Workload) labels() map[string]string {
	return map[string]string{"app": w.Name, "app.kubernetes.io/part-of": "shop", "app.kubernetes.io/version": "2.41.7"}
}

func (w Workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.Name}}
}

func (w Workload) replicaSetName() string { return w.Name + "-7c9f8d6b54" }

func (w Workload) target() *autoscalingv1.CrossVersionObjectReference {
	kind := deploymentKind
	if w.Custom {
		kind = widget.Kind
	}
	return &autoscalingv1.CrossVersionObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: w.Name}
}

// podOwner returns the kind and the name of the pods' controller.
func (w Workload) podOwner() (schema.GroupVersionKind, string) {
	if w.Custom {
		return widget.Kind, w.Name
	}
	return replicaSetKind, w.replicaSetName()
}

func ownedBy(kind schema.GroupVersionKind, name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(&metav1.ObjectMeta{Name: name, UID: uid}, kind)}
}

// NewPod returns a pod as its controller would send it, with half the recommended size.
func (w Workload) NewPod() *corev1.Pod {
	kind, owner := w.podOwner()
	template := w.template()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName, pod.OwnerReferences = w.Namespace, owner+"-", ownedBy(kind, owner, uuid.NewUUID())
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].Resources = corev1.ResourceRequirements{Requests: size(50), Limits: size(100)}
	}
	return pod
}

// Reviews returns an AdmissionReview of a new pod for each Deployment, or for each custom resource.
func (f Fleet) Reviews(like *Specimen, custom bool) ([][]byte, error) {
	kind, resource := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	var reviews [][]byte
	for _, w := range f {
		if w.Custom != custom {
			continue
		}
		pod, fresh := like.NewPod.DeepCopy(), w.NewPod()
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		pod.Namespace, pod.Name, pod.GenerateName, pod.Labels, pod.OwnerReferences = w.Namespace, "", fresh.GenerateName, fresh.Labels, fresh.OwnerReferences
		review, err := json.Marshal(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
			Request: &admissionv1.AdmissionRequest{
				UID: uuid.NewUUID(), Kind: kind, Resource: resource, RequestKind: &kind, RequestResource: &resource,
				Namespace: w.Namespace, Operation: admissionv1.Create, Object: runtime.RawExtension{Object: pod}, DryRun: new(false),
				UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:replicaset-controller"},
			},
		})
		if err != nil {
			return nil, err
		}
		reviews = append(reviews, review)
	}
	return reviews, nil
}
