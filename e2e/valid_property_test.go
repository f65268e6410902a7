package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/controlplane"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/sample"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var (
	validCases = flag.Int("valid-cases", 2000, "the least number of valid pods that TestValidPodsStayValid sends through the webhook")
	validSeed  = flag.Uint64("valid-seed", 1, "its first seed")
)

// A seed makes one namespace. Each of its valid pods under each of its VPAs is a case.
const (
	vpasPerSeed  = 5
	podsPerSeed  = 5
	drawsPerSeed = 25
)

// seeded is what one seed made.
type seeded struct {
	seed      uint64
	namespace string
	ranges    []corev1.LimitRangeSpec
	workloads []seededWorkload
	// pods are as drawn, and plain as the API server admitted them with no webhook.
	pods, plain []*corev1.Pod

	resized, adjusted int
}

type seededWorkload struct {
	owner    metav1.OwnerReference
	VPA      *vpav1.VerticalPodAutoscaler `json:"vpa"`
	Approved v1alpha1.Size                `json:"approved,omitempty"`
}

func TestValidPodsStayValid(t *testing.T) {
	t.Parallel()
	s := scenario.Alone(t, cluster.Options{Options: controlplane.Options{APIOnly: true}})
	var all []*seeded
	cases, started := 0, time.Now()
	for seed := *validSeed; cases < *validCases; {
		batch := make([]*seeded, min(16, 1+(*validCases-cases)/(vpasPerSeed*podsPerSeed)))
		for i := range batch {
			batch[i] = &seeded{seed: seed, namespace: s.AddNamespace(strconv.FormatUint(seed, 10))}
			seed++
		}
		s.Must(errors.Join(eachSeeded(batch, func(n *seeded) error { return n.create(t.Context(), s.Cluster) })...))
		for _, n := range batch {
			cases += len(n.pods) * len(n.workloads)
		}
		all = append(all, batch...)
	}

	// Each webhook starts last, so its caches hold everything. Boosts need a feature gate.
	for half, gates := range []string{"default gates", "alpha gates"} {
		webhook := s.NewServer(tools.Admission).Start(gateSettings[gates]...)
		s.Route.SetBackends(proc.Loopback(webhook.Port))
		s.Register(scenario.Timeout(30), func(w *registrationv1.MutatingWebhook) { w.FailurePolicy = new(registrationv1.Fail) })
		mine := slices.DeleteFunc(slices.Clone(all), func(n *seeded) bool { return n.seed%2 != uint64(half) })
		faults := eachSeeded(mine, func(n *seeded) error { return n.try(t.Context(), s.Cluster) })
		if len(faults) > 0 {
			t.Errorf("%s: %d of %d seeds failed; the first:\n%v", gates, len(faults), len(mine), errors.Join(faults[:min(3, len(faults))]...))
		}
		s.Must(expect(webhook.Metric("vpa_breaker_admission_requests_total", "outcome=failed") == 0, "some admissions failed"))
		webhook.Kill()
	}

	var resized, adjusted int
	for _, n := range all {
		resized, adjusted = resized+n.resized, adjusted+n.adjusted
	}
	t.Logf("%d cases from %d seeds in %v: %d resized, %d of those adjusted to stay valid", cases, len(all), time.Since(started).Round(time.Second), resized, adjusted)
	s.Must(expect(resized >= cases*2/3, "only %d of %d pods were resized", resized, cases))
	s.Must(expect(adjusted >= cases/50, "only %d of %d pods got the nearest valid size", adjusted, cases))
}

// eachSeeded works on a few namespaces at a time, and returns the errors in their order.
func eachSeeded(all []*seeded, do func(*seeded) error) []error {
	errs, slots := make([]error, len(all)), make(chan struct{}, 4)
	var running sync.WaitGroup
	for i, n := range all {
		slots <- struct{}{}
		running.Go(func() {
			errs[i] = do(n)
			<-slots
		})
	}
	running.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// create fills the namespace, and finds pods that are valid there.
func (n *seeded) create(ctx context.Context, c *cluster.Cluster) error {
	draw := sample.New(n.seed)
	n.ranges = draw.EdgyLimitRanges()
	for i, spec := range n.ranges {
		limits := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "range-" + strconv.Itoa(i)}, Spec: spec}
		if _, err := c.Client.CoreV1().LimitRanges(n.namespace).Create(ctx, limits, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for i := range vpasPerSeed {
		if err := n.addWorkload(ctx, c, draw, "w"+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	for i := 0; i < drawsPerSeed && len(n.pods) < podsPerSeed; i++ {
		pod := draw.EdgyPod()
		plain, err := dryRun(ctx, c, n.namespace, pod)
		if err == nil {
			n.pods, n.plain = append(n.pods, pod), append(n.plain, plain)
		} else if !refusedPod(err) {
			return err
		}
	}
	return nil
}

func (n *seeded) addWorkload(ctx context.Context, c *cluster.Cluster, draw sample.Source, name string) error {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}
	set, err := c.Client.AppsV1().ReplicaSets(n.namespace).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{scenario.NewContainer("app", small)}}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	w := seededWorkload{owner: *metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	w.VPA = &vpav1.VerticalPodAutoscaler{ObjectMeta: meta, Spec: draw.EdgySpec(), Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: draw.EdgyRecommendation()}}
	w.VPA.Spec.TargetRef = &autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name}
	vpas := c.VPAs.AutoscalingV1().VerticalPodAutoscalers(n.namespace)
	stored, err := vpas.Create(ctx, w.VPA, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	stored.Status = w.VPA.Status
	if _, err = vpas.UpdateStatus(ctx, stored, metav1.UpdateOptions{}); err == nil && draw.Chance(20) {
		w.Approved = draw.Approved()
		_, err = c.Dynamic.Resource(v1alpha1.Resource).Namespace(n.namespace).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": v1alpha1.Resource.GroupVersion().String(), "kind": "EvictionBreaker", "metadata": map[string]any{"name": name},
			"status": v1alpha1.Status{Format: v1alpha1.Format, Approved: &v1alpha1.Approved{Size: w.Approved}},
		}}, metav1.CreateOptions{})
	}
	n.workloads = append(n.workloads, w)
	return err
}

// try sends each case through the webhook, and returns the first that is refused.
func (n *seeded) try(ctx context.Context, c *cluster.Cluster) (first error) {
	for _, w := range n.workloads {
		for i, pod := range n.pods {
			pod = pod.DeepCopy()
			pod.Labels, pod.OwnerReferences = w.VPA.Labels, []metav1.OwnerReference{w.owner}
			admitted, err := dryRun(ctx, c, n.namespace, pod)
			if err == nil && slices.ContainsFunc(admitted.Spec.Containers, absurd) {
				err = errors.New("a request is far above every amount that was drawn")
			}
			switch {
			case err != nil && first == nil:
				inputs, _ := json.Marshal(map[string]any{"pod": pod.Spec, "limitRanges": n.ranges, "workload": w}) // these types always encode
				first = fmt.Errorf("-valid-seed=%d: %w\n%s", n.seed, err, inputs)
			case err == nil && !slices.EqualFunc(admitted.Spec.Containers, n.plain[i].Spec.Containers, sameResources):
				n.resized++
				if slices.Contains(words(admitted.Annotations["vpaUpdates"]), "adjusted") {
					n.adjusted++
				}
			}
		}
	}
	return first
}

// absurd spots a size that is valid, but that no node could hold.
func absurd(c corev1.Container) bool {
	return c.Resources.Requests.Cpu().CmpInt64(10_000) > 0 || c.Resources.Requests.Memory().CmpInt64(10<<40) > 0
}

func sameResources(a, b corev1.Container) bool {
	return equality.Semantic.DeepEqual(a.Resources, b.Resources)
}

func dryRun(ctx context.Context, c *cluster.Cluster, namespace string, pod *corev1.Pod) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	pod.GenerateName = "trial-"
	return c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// refusedPod tells the verdict of validation or of LimitRanger from a call that failed.
func refusedPod(err error) bool { return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) }
