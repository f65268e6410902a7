package scenario

import (
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/node"
)

// Container is the name of a workload's first container.
const Container = "app"

const image = "example.test/app"

// Workload is a set of pods and their VPA, both of one name.
// The audit log knows pods by name, so no workload's name may be another's plus a dash and more.
type Workload struct {
	Namespace, Name string
	Replicas        int

	s         *Scenario
	resource  schema.GroupVersionResource
	template  corev1.PodTemplateSpec
	behaviour kubelet.Behaviour
	vpa       vpav1.VerticalPodAutoscaler
	hasVPA    bool
	real      bool // its pods run on the real node
	unready   bool // its creation waits for no pod
	first     []*corev1.Pod
}

func (s *Scenario) newWorkload(name string, opts []Option) *Workload {
	w := &Workload{s: s, Namespace: s.Namespace, Name: name, Replicas: 6}
	w.template.Labels = map[string]string{kubelet.AppLabel: name}
	w.template.Spec = corev1.PodSpec{Containers: []corev1.Container{NewContainer(Container, Small)}, TerminationGracePeriodSeconds: new(int64(2))}
	w.vpa.Name = name
	w.vpa.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeRecreate)}
	for _, opt := range opts {
		opt(w)
	}
	if w.real {
		node.Enact(&w.template.Spec, w.behaviour)
	}
	return w
}

func (w *Workload) create(kind schema.GroupVersionKind, typed metav1.Object) *Workload {
	s := w.s
	s.T.Helper()
	typed.SetNamespace(w.Namespace)
	typed.SetName(w.Name)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	s.Must(err)
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(kind)
	w.resource, _ = meta.UnsafeGuessKindToResource(kind)
	w.vpa.Spec.TargetRef = &autoscalingv1.CrossVersionObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: w.Name}

	s.Cluster.Kubelet.Set(w.Namespace, w.Name, w.behaviour)
	_, err = s.Cluster.Resource(obj).Create(s.T.Context(), obj, metav1.CreateOptions{})
	s.Must(err)
	if !w.unready {
		s.Eventually(w.AllAt(SizeOf(w.template.Spec.Containers[0].Resources.Requests)))
	}
	w.first = w.Pods()
	return w
}

// Act changes how the workload's pods behave from now on.
func (w *Workload) Act(b kubelet.Behaviour) {
	w.s.T.Helper()
	w.s.Must(Expect(!w.real, "a real pod acts as it was created: use Acting"))
	w.s.Cluster.Kubelet.Set(w.Namespace, w.Name, b)
}

// Patch applies a JSON merge patch to the workload.
func (w *Workload) Patch(patch string) {
	w.s.T.Helper()
	w.s.Patch(w.resource, w.Namespace, w.Name, patch)
}

// Scale changes the number of replicas.
func (w *Workload) Scale(replicas int) {
	w.s.T.Helper()
	w.Replicas = replicas
	w.Patch(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

// Deploy rolls out a new template, with the same resources.
func (w *Workload) Deploy() {
	w.s.T.Helper()
	w.Patch(fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"deploy":"%d"}}}}}`, serial.Add(1)))
}

// DeletePods deletes every pod, as a person or a failing node might.
func (w *Workload) DeletePods() {
	w.s.T.Helper()
	for _, pod := range w.Pods() {
		w.s.Must(w.s.Cluster.Client.CoreV1().Pods(w.Namespace).Delete(w.s.T.Context(), pod.Name, metav1.DeleteOptions{}))
	}
}

// Delete deletes the workload, and leaves its VPA.
func (w *Workload) Delete() {
	w.s.T.Helper()
	w.s.Must(w.s.Cluster.Dynamic.Resource(w.resource).Namespace(w.Namespace).Delete(w.s.T.Context(), w.Name, metav1.DeleteOptions{}))
}

// CreateVPA creates the VPA, with no recommendation, unless it exists.
func (w *Workload) CreateVPA() {
	w.s.T.Helper()
	if !w.hasVPA {
		_, err := w.s.Cluster.VPAs.AutoscalingV1().VerticalPodAutoscalers(w.Namespace).Create(w.s.T.Context(), &w.vpa, metav1.CreateOptions{})
		w.s.Must(err)
		w.hasVPA = true
	}
}

// SecondVPA returns the same workload under a further VPA, which Recommend creates.
func (w *Workload) SecondVPA(name string) *Workload {
	second := *w
	second.vpa.Name, second.hasVPA = name, false
	return &second
}

// Recommend writes a recommendation as a recommender would, with bounds of 90% and 125%.
// It is for the first container, and for any others named.
func (w *Workload) Recommend(target Size, others ...string) {
	w.s.T.Helper()
	targets := map[string]Size{Container: target}
	for _, name := range others {
		targets[name] = target
	}
	w.RecommendEach(targets)
}

// Annotate sets an annotation on the VPA, or removes it if value is empty.
func (w *Workload) Annotate(key, value string) {
	w.s.T.Helper()
	w.CreateVPA()
	w.s.Annotate(vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers"), w.Namespace, w.vpa.Name, key, value)
}

// TryPod creates one more pod like the first as a dry run, and returns it as admitted.
// Unlike the other methods, it may be called from any goroutine.
func (w *Workload) TryPod() (*corev1.Pod, error) {
	like := w.first[0]
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: w.Name + "-", Labels: like.Labels, OwnerReferences: like.OwnerReferences},
		Spec:       w.template.Spec,
	}
	return w.s.Cluster.Client.CoreV1().Pods(w.Namespace).Create(w.s.T.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// Admits checks that a new pod would get the size.
func (w *Workload) Admits(size Size) func() error {
	return func() error {
		pod, err := w.TryPod()
		if err != nil {
			return err
		}
		return Expect(size.Is(requests(pod)), "a new pod of %s gets %v, not %v", w.Name, SizeOf(requests(pod)), size)
	}
}

// Pods returns the pods that have not ended and are not being deleted. They must not be changed.
func (w *Workload) Pods() []*corev1.Pod {
	pods, _ := w.s.Cluster.Pods.Pods(w.Namespace).List(labels.SelectorFromSet(w.template.Labels)) // a lister cannot fail
	return slices.DeleteFunc(pods, func(p *corev1.Pod) bool {
		return p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
	})
}

// Ready counts the Ready pods.
func (w *Workload) Ready() int {
	return len(slices.DeleteFunc(w.Pods(), func(p *corev1.Pod) bool { return !ready(p) }))
}

// ReadyAt counts the Ready pods whose first container runs with the size.
func (w *Workload) ReadyAt(size Size) int {
	return len(slices.DeleteFunc(w.Pods(), func(p *corev1.Pod) bool { return !ready(p) || !size.Is(requests(p)) || !size.Is(inForce(p)) }))
}

// Untouched counts the pods that are still there from when the workload was created.
func (w *Workload) Untouched() int {
	return len(slices.DeleteFunc(w.Pods(), func(p *corev1.Pod) bool {
		return !slices.ContainsFunc(w.first, func(old *corev1.Pod) bool { return old.UID == p.UID })
	}))
}

// Requests returns the audit log's matching requests about the workload's pods.
func (w *Workload) Requests(match func(audit.Request) bool) []audit.Request {
	w.s.T.Helper()
	return w.s.Requests(func(r audit.Request) bool {
		return r.Namespace == w.Namespace && strings.HasPrefix(r.Name, w.Name+"-") && match(r)
	})
}

// Evictions counts the evictions that the API server has granted.
func (w *Workload) Evictions() int { return len(w.Requests(audit.Request.Eviction)) }

// Resizes counts the in-place resizes that the API server has granted.
func (w *Workload) Resizes() int { return len(w.Requests(audit.Request.Resize)) }

func requests(p *corev1.Pod) corev1.ResourceList { return p.Spec.Containers[0].Resources.Requests }

// inForce falls back on the spec where the cluster is too old to report resources in the status.
func inForce(p *corev1.Pod) corev1.ResourceList {
	if statuses := p.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].Resources != nil {
		return statuses[0].Resources.Requests
	}
	return requests(p)
}

func ready(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
