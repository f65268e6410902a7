package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/due"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// spec is what is fixed about a workload.
type spec struct {
	key      types.NamespacedName
	kind     string
	mode     vpav1.UpdateMode
	replicas int
	// budget is its PodDisruptionBudget's maxUnavailable, or 0 for none.
	budget int
	// restarts means that a resize restarts its containers.
	restarts     bool
	doNotDisrupt bool
}

func sizeOf(cpu v1alpha1.Millicores, memory v1alpha1.Bytes) v1alpha1.Size {
	return v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: cpu, Memory: memory}}}
}

var template = sizeOf(100, 128*mi)

// workload is the truth about one workload: its VPA, controller, budget and pods.
type workload struct {
	spec
	s     *Sim
	vpa   *vpav1.VerticalPodAutoscaler
	judge *due.Judge
	// pods is replaced, never changed, so that a cache can keep an old one.
	pods       []*pods.Pod
	made       int
	revision   int
	rollingOut bool
	// upAt is when each pod's containers are next done starting.
	upAt map[types.UID]time.Time

	// cached is what the updater's caches show; deliveredAt keeps changes in order.
	cached      decide.Workload
	deliveredAt time.Time
	history     history
}

func (s *Sim) add(spec spec) {
	w := &workload{spec: spec, s: s, upAt: map[types.UID]time.Time{}}
	w.setVPA(&vpav1.VerticalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: spec.key.Namespace, Name: spec.key.Name, UID: types.UID("vpa/" + spec.key.String())},
		Spec:       vpav1.VerticalPodAutoscalerSpec{UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: &spec.mode}},
	})
	for i := range spec.replicas {
		p := w.newPod(i, template, false)
		p.Created, p.Started = epoch.Add(-time.Minute), epoch.Add(-time.Minute)
		p.Phase, p.Scheduled, p.Ready = corev1.PodRunning, true, true
		w.put(p)
	}
	s.workloads, w.cached = append(s.workloads, w), w.view()
}

func (w *workload) has(f fault) bool { return w.s.has(f, w.key.Namespace) }
func (w *workload) ordered() bool    { return w.kind == "StatefulSet" }
func (w *workload) owner() types.UID { return types.UID(w.key.Name) }

func (w *workload) setVPA(vpa *vpav1.VerticalPodAutoscaler) {
	w.vpa, w.judge = vpa, due.NewJudge(vpa, sizing.Limits{})
}

func (w *workload) recommend(size v1alpha1.Size) {
	target := size[0].Requests
	share := func(percent int64) corev1.ResourceList {
		return sizing.List(v1alpha1.Resources{
			CPU: target.CPU * v1alpha1.Millicores(percent) / 100, Memory: target.Memory * v1alpha1.Bytes(percent) / 100,
		})
	}
	vpa := *w.vpa
	vpa.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
		{ContainerName: "app", Target: share(100), LowerBound: share(95), UpperBound: share(105)},
	}}
	w.setVPA(&vpa)
	w.changed()
}

// annotate sets an annotation on the VPA. The empty value removes it.
func (w *workload) annotate(key, value string) {
	vpa := *w.vpa
	vpa.Annotations = map[string]string{}
	maps.Copy(vpa.Annotations, w.vpa.Annotations)
	vpa.Annotations[key] = value
	if value == "" {
		delete(vpa.Annotations, key)
	}
	w.setVPA(&vpa)
	w.changed()
}

func (w *workload) scale(replicas int) {
	w.replicas = replicas
	w.changed()
	w.reconcile()
}

// rollOut replaces the pods one by one, as a new template does.
func (w *workload) rollOut() {
	w.revision++
	w.rollingOut = true
	w.changed()
	var next func()
	next = func() {
		i := slices.IndexFunc(w.pods, func(p *pods.Pod) bool { return p.Live() && p.Revision != strconv.Itoa(w.revision) })
		w.rollingOut = i >= 0
		if w.rollingOut {
			w.terminate(w.pods[i])
			w.s.after(30*time.Second, next)
		}
		w.changed()
	}
	w.s.after(time.Second, next)
}

func (w *workload) pod(uid types.UID) *pods.Pod { return find(w.pods, uid) }

func find(list []*pods.Pod, uid types.UID) *pods.Pod {
	if i := slices.IndexFunc(list, func(p *pods.Pod) bool { return p.UID == uid }); i >= 0 {
		return list[i]
	}
	return nil
}

func (w *workload) put(p *pods.Pod) {
	w.drop(p.UID)
	w.pods = append(w.pods, p)
	slices.SortFunc(w.pods, func(a, b *pods.Pod) int { return cmp.Compare(a.Name, b.Name) })
}

func (w *workload) drop(uid types.UID) {
	w.pods = slices.DeleteFunc(slices.Clone(w.pods), func(p *pods.Pod) bool { return p.UID == uid })
}

func (w *workload) edit(p *pods.Pod, change func(*pods.Pod)) {
	edited := *p
	change(&edited)
	w.put(&edited)
	w.changed()
}

func (w *workload) newPod(ordinal int, size v1alpha1.Size, sized bool) *pods.Pod {
	name := fmt.Sprintf("%s-%d", w.key.Name, w.made)
	p := &pods.Pod{
		Shape: pods.Shape{Size: size}, Spec: size, Sized: sized,
		Namespace: w.key.Namespace, Name: name, UID: types.UID(name),
		Owner:    pods.Owner{Kind: w.kind, Name: w.key.Name, UID: w.owner()},
		Revision: strconv.Itoa(w.revision), Created: w.s.now.Truncate(time.Second), GraceSeconds: 30, Phase: corev1.PodPending,
		DoNotDisrupt: w.doNotDisrupt, RestartsForMemory: w.restarts,
	}
	w.made++
	if w.ordered() {
		p.Name = fmt.Sprintf("%s-%d", w.key.Name, ordinal)
		p.Seat = p.Name
	}
	return p
}

func count(list []*pods.Pod, is func(*pods.Pod) bool) int {
	n := 0
	for _, p := range list {
		if is(p) {
			n++
		}
	}
	return n
}

func serving(p *pods.Pod) bool { return p.Live() && p.Ready }

func (w *workload) budgets() []*decide.Budget {
	if w.budget == 0 {
		return nil
	}
	b := &decide.Budget{
		Name: w.key.Name, Selector: labels.Everything(), Current: true, AlwaysAllowUnready: true,
		Healthy: count(w.pods, serving), ExpectedHealthy: w.replicas, DesiredHealthy: max(w.replicas-w.budget, 0),
	}
	if w.has(strictBudget) {
		b.DesiredHealthy = w.replicas
	}
	b.Allowed = max(b.Healthy-b.DesiredHealthy, 0)
	b.Version = strconv.Itoa(b.Healthy*100 + b.DesiredHealthy)
	if w.has(twoBudgets) {
		return []*decide.Budget{b, b}
	}
	return []*decide.Budget{b}
}

func (w *workload) view() decide.Workload {
	if w.has(unreadable) {
		return decide.Workload{VPA: w.vpa, Judge: w.judge, Target: decide.Hold{Reason: v1alpha1.ReasonTargetUnreadable}}
	}
	return decide.Workload{
		VPA: w.vpa, Judge: w.judge, RollingOut: w.rollingOut, Pods: w.pods, Budgets: w.budgets(),
		Groups: map[types.UID]decide.Group{w.owner(): {Desired: w.replicas, Ordered: w.ordered(), Fragile: w.kind == "Job"}},
	}
}

// changed sends the workload's present state down the watch: late, sometimes
// twice, and sometimes only as part of the next change.
func (w *workload) changed() {
	s := w.s
	if s.has(apiDown, everywhere) {
		return
	}
	view, silent := w.view(), s.has(silentWatch, everywhere)
	at := s.now.Add(s.between(10*time.Millisecond, 800*time.Millisecond))
	if at.Before(w.deliveredAt) {
		at = w.deliveredAt
	}
	w.deliveredAt = at
	sentTo := s.updater
	s.after(at.Sub(s.now), func() {
		if s.updater == nil || s.updater != sentTo || s.noise() > 0.8 && w.deliveredAt.After(at) {
			return
		}
		if silent && !view.Target.Set() {
			view.Pods = s.updater.lastPods[w]
		} else if !view.Target.Set() {
			s.updater.lastPods[w] = view.Pods
		}
		w.cached = view
		s.updater.engine.Wake(w.key)
		if s.noise() > 0.9 {
			s.after(time.Second, func() { sentTo.engine.Wake(w.key) })
		}
	})
}
