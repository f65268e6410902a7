package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// surging returns two pods of a Deployment that may surge.
func surging(to v1alpha1.Size) *fixture {
	f := newFixture(2)
	f.cfg.Surge = true
	home := pods.Owner{Kind: "ReplicaSet", Name: "web-"}
	f.Groups[""] = model.Group{Desired: 2, Owner: home, Deployment: pods.Owner{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}, MaxSurge: 1}
	f.Pods[0].Owner, f.Pods[1].Owner = home, home
	f.recommend(to)
	return f
}

// announced, as a Pending pod's node, stands for an autoscaler's event.
const announced = "announced"

// carryOut makes every call that is asked for, for some time, and returns them and any alarm in words.
func (f *fixture) carryOut(d time.Duration, born func(*pods.Pod)) string {
	var story []string
	drop := func(p *pods.Pod) { f.Pods = slices.DeleteFunc(f.Pods, func(o *pods.Pod) bool { return o == p }) }
	f.drive(d, nil, func(action model.Action) {
		if reason := string(f.last.State.Stored.Reason); reason != "" && !slices.Contains(story, reason) {
			story = append(story, reason)
		}
		for _, c := range action.Changes {
			switch action.Verb {
			case model.Disrupt:
				if story, c.Pod.Holder = append(story, string(c.Method)), &c.Holder; c.Method == v1alpha1.MethodEvict {
					drop(c.Pod)
				}
				p := f.admit(c.Size)
				p.Owner, p.UID = c.Pod.Owner, types.UID(fmt.Sprint("new-", len(story)))
				born(p)
			case model.Undo:
				story, c.Pod.Holder = append(story, "back"), nil
				drop(c.Replacement)
			case model.Retire:
				story = append(story, "retire")
				drop(c.Pod)
			default:
			}
		}
	})
	return strings.Join(story, " ")
}

func TestWhatFollowsASurgeThatComesToNothing(t *testing.T) {
	pending := func(down pods.Down) func(*fixture, *pods.Pod) {
		return func(_ *fixture, p *pods.Pod) { p.Scheduled, p.Phase, p.Downtime = false, corev1.PodPending, &down }
	}
	for name, tc := range map[string]struct {
		to    v1alpha1.Size
		born  func(*fixture, *pods.Pod)
		after time.Duration
		want  string
	}{
		"a smaller pod needs the old one's room":             {tiny, pending(pods.Down{Crowded: true}), 11 * time.Minute, "Surge back Evict"},
		"it waits for something else":                        {tiny, pending(pods.Down{}), 11 * time.Minute, "Surge back"},
		"a larger pod finds no room":                         {large, pending(pods.Down{Crowded: true}), 90 * time.Second, "Surge Unschedulable back"},
		"the old one repels it":                              {large, pending(pods.Down{Repelled: true}), 11 * time.Minute, "Surge back Evict"},
		"one node is full of pods, and nine lack the memory": {large, pending(pods.Down{Crowded: true, Repelled: true}), 90 * time.Second, "Surge Unschedulable back"},
		"its spread leaves only the old one's node":          {large, pending(pods.Down{Crowded: true, Repelled: true, Confined: true}), 90 * time.Second, "Surge back Evict"},
		"its scheduler speaks another language":              {large, pending(pods.Down{Barred: "queue is closed"}), 11 * time.Minute, "Surge back"},
		"an autoscaler adds a node":                          {large, pending(pods.Down{Crowded: true, Node: announced}), 9 * time.Minute, "Surge"},
		"its node is lost":                                   {large, func(_ *fixture, p *pods.Pod) { p.Downtime = &pods.Down{NodeLost: true} }, 21 * time.Second, "Surge back Surge back Surge back"},
		"it preempts another pod": {tiny, func(f *fixture, p *pods.Pod) {
			p.Ready, p.Nominated, f.Victims = true, true, preemptedBatch
		}, 2 * time.Minute, "Surge retire Evict"},
		"every pod is down, so serves nobody": {tiny, func(f *fixture, _ *pods.Pod) {
			for _, p := range f.Pods {
				p.Ready, p.Troubles = false, []pods.Trouble{{Container: "app", Restarts: 1}}
			}
		}, 20*time.Minute + 8*time.Second, "Surge back Evict"},
	} {
		f := surging(tc.to)
		if got := f.carryOut(tc.after, func(p *pods.Pod) { tc.born(f, p) }); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestASurgeThatProvesNothingIsNotRepeatedAtOnce(t *testing.T) {
	f := surging(memory(256*mi, 0))
	f.cfg.Off = []model.Guard{model.GuardRescue}
	killed := func(p *pods.Pod) { p.Troubles = []pods.Trouble{{Container: "app", OOMAt: f.now, Restarts: 1}} }
	killed(f.Pods[0])
	killed(f.Pods[1])
	if got := f.carryOut(4*time.Minute, killed); got != "Surge back" {
		t.Errorf("got %q", got)
	}
}
