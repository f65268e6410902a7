package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// rescues times the way from an OOM kill to the resize or eviction of that pod, in one workload after another.
func rescues(t *task, in installation, churn *fleet.Churn, victims fleet.Fleet) {
	for _, w := range victims {
		churn.Spare(w)
	}
	t.sleep(fleet.Unready + time.Second) // for the churn to let go of them

	var took, unseen []time.Duration
	for _, w := range victims {
		pod := churn.Pods(w)[0]
		app := pod.Spec.Containers[0]
		needs := app.Resources.Limits.Memory().Value() * 5 / 4
		mends := func(r fault.Request) bool {
			return !r.DryRun && (strings.HasSuffix(r.Path, "/"+pod.Name+"/resize") || strings.HasSuffix(r.Path, "/"+pod.Name+"/eviction"))
		}
		began := time.Now()
		in.Cluster.Kubelet.SetPod(pod, kubelet.Behaviour{Failure: kubelet.OOMKilled, FailIn: app.Name, FailBelow: fmt.Sprint(needs)})
		in.Eventually(func() error {
			return scenario.Expect(len(in.updater.API.Seen(mends)) > 0, "%s is not mended", pod.Name)
		})
		took = append(took, in.updater.API.Seen(mends)[0].At.Sub(began))
		about := in.updater.API.Seen(func(r fault.Request) bool {
			return r.At.After(began) && (strings.Contains(r.Path, w.Name) || bytes.Contains(r.Body, []byte(w.Name)))
		})
		unseen = append(unseen, about[0].At.Sub(began))
		t.sleep(500 * time.Millisecond) // for its siblings
	}
	alone("From an OOM kill to the call that mends it, median, ms", milliseconds(median(took)), atMost(500))
	alone(fmt.Sprintf("The slowest of those %d, ms", len(took)), milliseconds(slices.Max(took)), goal{})
	alone("From the kill to the first request about that workload, median, ms", milliseconds(median(unseen)), goal{})
}
