package plugin

import (
	"slices"
	"strings"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/move"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/store"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// detachedPods names every pod that a surge has detached. A stored surge is no proof that an updater is left to finish it.
func (d *diagnosis) detachedPods(c *cluster, objects []*store.Object) {
	for _, found := range c.Detached() {
		pod, advice := found.Pod, "no surge is under way for it. Give it back"
		for _, o := range objects {
			if i := slices.IndexFunc(o.Status.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == pod.UID }); i >= 0 {
				advice = "its surge began at " + o.Status.Disruptions[i].At.UTC().Format(time.RFC3339) + ". If no updater runs, give it back"
			}
		}
		d.add(warning, "DetachedPod", pod.Namespace+"/"+pod.Name, "the pod is detached from ReplicaSet %s, and %s: kubectl patch pod -n %s %s -p '%s'",
			pod.Owner.Name, advice, pod.Namespace, pod.Name, strings.ReplaceAll(string(move.GiveBack(pod)), "'", `'\''`))
	}
}
