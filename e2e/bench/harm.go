package main

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/load"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// harm times the way from an OOM kill to the webhook's giving the old size. It returns the workloads that are left.
func harm(t *task, set settings, in installation, churn *fleet.Churn, like *fleet.Specimen) (left fleet.Fleet) {
	var victims fleet.Fleet
	for i, w := range churn.Fleet {
		if i%10 == 1 && len(victims) < set.harmed {
			churn.Spare(w)
			victims = append(victims, w)
		} else {
			left = append(left, w)
		}
	}
	reviews, err := victims.Reviews(like, false)
	t.must(err)
	getsCut := func(i int) bool {
		patch, err := load.New(in.webhook.Port, in.Cluster.CA.ClientTLS(), reviews[i:i+1]).Patch()
		t.must(err)
		return strings.Contains(patch, fleet.CutMemory)
	}
	t.sleep(fleet.Unready + time.Second) // for the churn to let go of them

	pods := make([]*corev1.Pod, len(victims))
	t.each(len(victims), 8, func(i int) {
		w := victims[i]
		t.must(churn.Cut(t.ctx, w))
		in.Eventually(func() error { return scenario.Expect(getsCut(i), "%s does not get the smaller size", w.Name) })
		t.must(churn.Replace(t.ctx, w))
		in.Eventually(func() error {
			breaker, err := in.Cluster.Dynamic.Resource(v1alpha1.Resource).Namespace(w.Namespace).Get(t.ctx, w.Name, metav1.GetOptions{})
			t.must(err)
			_, onProbation, _ := unstructured.NestedFieldNoCopy(breaker.Object, "status", "probation")
			for _, p := range churn.Pods(w) {
				if p.Spec.Containers[0].Resources.Requests.Memory().String() == fleet.CutMemory && p.Status.Phase == corev1.PodRunning {
					pods[i] = p
				}
			}
			return scenario.Expect(onProbation && pods[i] != nil, "%s has no pod on probation", w.Name)
		})
	})

	var took []time.Duration
	for i, w := range victims {
		t.must(scenario.Expect(getsCut(i), "%s is pinned before its harm", w.Name))
		began := time.Now()
		in.Cluster.Kubelet.SetPod(pods[i], kubelet.Behaviour{Failure: kubelet.OOMKilled})
		for getsCut(i) {
			t.must(scenario.Expect(time.Since(began) < time.Minute, "%s is not pinned", w.Name))
			t.sleep(10 * time.Millisecond)
		}
		took = append(took, time.Since(began))
		// Three harmed workloads at once would stop all shrinking, and so pin the others beforehand.
		t.must(in.Cluster.VPAs.AutoscalingV1().VerticalPodAutoscalers(w.Namespace).Delete(t.ctx, w.Name, metav1.DeleteOptions{}))
		in.Cluster.Kubelet.SetPod(pods[i], kubelet.Behaviour{})
		t.sleep(200 * time.Millisecond)
	}
	slices.Sort(took)
	alone("From an OOM kill to the pin being served, median, ms", milliseconds(took[len(took)/2]), goal{})
	alone("The same, p99", milliseconds(took[len(took)*99/100]), atMost(1000))
	return left
}
