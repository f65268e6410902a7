package main

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/load"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// harm times the way from an OOM kill at an approved size to the webhook's giving the old one again.
// It returns the workloads that are left.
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
		// Only the container that is killed goes back.
		return strings.Count(patch, fleet.CutMemory) >= len(like.NewPod.Spec.Containers)
	}
	t.sleep(fleet.Unready + time.Second) // for the churn to let go of them

	isCut := func(p *corev1.Pod) bool {
		return p.Spec.Containers[0].Resources.Requests.Memory().String() == fleet.CutMemory
	}
	t.each(len(victims), 8, func(i int) {
		w := victims[i]
		t.must(churn.Cut(t.ctx, w))
		in.Eventually(func() error {
			// A dry run leaves the offer to the next pod, and a review of ours would take it.
			pod, err := w.TryPod(t.ctx, in.Cluster)
			t.must(err)
			return scenario.Expect(isCut(pod), "%s is not offered the smaller size", w.Name)
		})
		t.must(churn.Replace(t.ctx, w))
	})
	pods := make([]*corev1.Pod, len(victims))
	for i, w := range victims {
		in.Within(3*time.Minute, func() error { // the canaries soak side by side
			all := churn.Pods(w)
			canary := slices.IndexFunc(all, isCut)
			if canary >= 0 {
				pods[i] = all[canary]
			}
			return scenario.Expect(canary >= 0 && getsCut(i), "the smaller size of %s is not approved", w.Name)
		})
	}

	var took []time.Duration
	for i, w := range victims {
		t.must(scenario.Expect(getsCut(i), "%s is rolled back before its harm", w.Name))
		began := time.Now()
		in.Cluster.Kubelet.SetPod(pods[i], kubelet.Behaviour{Failure: kubelet.OOMKilled})
		for getsCut(i) {
			t.must(scenario.Expect(time.Since(began) < time.Minute, "%s is not rolled back", w.Name))
			t.sleep(10 * time.Millisecond)
		}
		took = append(took, time.Since(began))
		// Three harmed workloads at once would stop all shrinking.
		t.must(in.Cluster.VPAs.AutoscalingV1().VerticalPodAutoscalers(w.Namespace).Delete(t.ctx, w.Name, metav1.DeleteOptions{}))
		in.Cluster.Kubelet.SetPod(pods[i], kubelet.Behaviour{})
		t.sleep(200 * time.Millisecond)
	}
	slices.Sort(took)
	alone("From an OOM kill to the old size being served, median, ms", milliseconds(took[len(took)/2]), goal{})
	alone("The same, p99", milliseconds(took[len(took)*99/100]), atMost(1000))
	return left
}
