package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// nodes is how a cluster answers dry runs, and what becomes of its new pods. The zero value has room for all.
type nodes struct {
	amend func(*model.Proof)
	full  bool
}

// drive steps once a second for some time. It answers every call, and do gives each decision its effect on the pods.
func (f *fixture) drive(d time.Duration, amend func(*model.Proof), do func(model.Action)) {
	var result model.Result
	for end := f.now.Add(d); f.now.Before(end) || result.Proofs != nil || result.Replies != nil; {
		action := f.step(time.Second, result).Action
		if result = (model.Result{}); action.Verb == model.Try {
			result = f.proofs()
			for i := 0; amend != nil && i < len(result.Proofs); i++ {
				amend(&result.Proofs[i])
			}
		} else {
			for _, c := range action.Changes {
				result.Replies = append(result.Replies, model.Reply{UID: c.Pod.UID, Answer: model.Done, Size: c.Size, NodeComing: c.Pod.Down().Node == announced})
			}
		}
		do(action)
	}
}

// on makes every resize and eviction that is asked for, for some time, and returns their methods.
func (f *fixture) on(n nodes, d time.Duration) string {
	var methods []string
	f.drive(d, n.amend, func(action model.Action) {
		if action.Verb != model.Disrupt {
			return
		}
		for _, c := range action.Changes {
			methods = append(methods, string(c.Method))
			if i := slices.Index(f.Pods, c.Pod); c.Method == v1alpha1.MethodResize {
				f.edit(func(p *pods.Pod) { p.Size, p.Spec, p.Generation = c.Size, c.Size, p.Generation+1 }, i)
			} else {
				f.Pods = slices.Delete(slices.Clone(f.Pods), i, i+1)
				f.create(n, c.Size)
			}
		}
	})
	return strings.Join(methods, " ")
}

func (f *fixture) create(n nodes, size v1alpha1.Size) {
	p := f.admit(size)
	f.created++
	p.Name, p.Generation = fmt.Sprint("new-", f.created), 1
	if p.UID = types.UID(p.Name); n.full {
		p.Scheduled, p.Phase, p.Downtime = false, corev1.PodPending, &pods.Down{Crowded: true}
	} else {
		p.Ready, p.ReadySince = true, f.now
	}
}

func (f *fixture) staysKilled(p *pods.Pod) {
	f.oomKill(p)
	p.Troubles[0].CrashLooping = true
}

func (f *fixture) recovers(p *pods.Pod) {
	p.Ready, p.ReadySince, p.Downtime, p.Troubles = true, f.now, nil, slices.Clone(p.Troubles)
	for i := range p.Troubles {
		p.Troubles[i].CrashLooping = false
	}
}

// largestNode refuses every size above it, in a cluster whose autoscaler may add a larger one.
func largestNode(memory v1alpha1.Bytes) nodes {
	return nodes{amend: func(p *model.Proof) {
		switch {
		case sizing.MemoryBound(p.Size, "app") <= int64(memory):
		case p.Method == v1alpha1.MethodResize:
			p.Refusal = model.Holdf(v1alpha1.ReasonResizeInfeasible, "the node is too small")
		default:
			p.Misfit, p.NodesGrow, p.MostMemory = "no node is that large", true, memory
		}
	}}
}

// A kubelet can leave the pod's own cgroup at the old limit, and then no further resize helps.
func TestPodsThatServeAWhileAfterTheirResizeAndAreKilledAgain(t *testing.T) {
	for full, want := range map[bool]string{false: "Evict Evict", true: "Evict Resize"} {
		f := running(memory(100*mi, 100*mi))
		f.edit(f.staysKilled, 0, 1)
		first := f.on(nodes{}, 15*time.Second)
		f.edit(f.recovers, 0, 1)
		f.on(nodes{}, 2*time.Minute)
		f.edit(f.staysKilled, 0, 1)
		if got := f.on(nodes{full: full}, 15*time.Second); first != "Resize Resize" || got != want {
			t.Errorf("full nodes %v: got %q and then %q, want %q", full, first, got, want)
		}
	}
}

func TestAPodThatIsReadyAgainBeforeItsResizeIsEvictedAtItsNextKill(t *testing.T) {
	f := running(memory(100*mi, 100*mi))
	f.edit(func(p *pods.Pod) { f.oomKill(p); f.recovers(p) }, 0)
	first, killed := f.on(nodes{}, 2*time.Minute), f.Pods[0].UID
	f.edit(f.oomKill, 0)
	f.on(nodes{}, 15*time.Second)
	if first != "Resize Resize" || slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool { return p.UID == killed }) {
		t.Errorf("got %q, and then no eviction", first)
	}
}

func TestTheLastPodKeepsItsNodeWhileASmallerOneFindsNone(t *testing.T) {
	f := running(memory(100*mi, 100*mi))
	f.edit(f.staysKilled, 0, 1)
	f.on(nodes{}, 15*time.Second)
	f.edit(f.staysKilled, 0, 1)
	f.on(nodes{full: true}, 15*time.Second)
	f.edit(f.staysKilled, 0)
	if got := f.on(nodes{full: true}, 15*time.Minute); strings.Contains(got, "Evict") || !f.Pods[0].Scheduled || f.last.Down.Pods == 0 {
		t.Errorf("got %q, and the page %+v", got, f.last.Down)
	}
}

func TestAKilledPodThatWaitsBehindAScaleUpPagesInTime(t *testing.T) {
	f, full := running(memory(100*mi, 100*mi)), nodes{full: true, amend: func(p *model.Proof) {
		if p.Method == v1alpha1.MethodResize && !p.Pod.Ready {
			p.Refusal = model.Holdf(v1alpha1.ReasonResizeInfeasible, "the node is full")
		}
	}}
	f.edit(f.staysKilled, 0)
	f.raised(nil)
	f.Groups[""] = model.Group{Desired: 3}
	f.create(full, f.approved())
	if got := f.on(full, time.Minute); strings.Contains(got, "Evict") || f.last.Down.Pods > 0 {
		t.Errorf("while a node may be on its way: got %q, and the page %+v", got, f.last.Down)
	}
	f.on(full, f.cfg.ReplacementTimeout/2)
	// A younger one must not put the page off.
	f.create(full, f.approved())
	f.Pods[1], f.Pods[3] = f.Pods[3], f.Pods[1]
	if f.on(full, time.Second); f.last.Down.Pods != 1 || f.last.Down.Reason != v1alpha1.ReasonNoNodeFits {
		t.Errorf("the page is %+v", f.last.Down)
	}
	f.edit(f.recovers, 0)
	if f.on(full, 2*time.Minute); f.last.Down.Pods > 0 {
		t.Errorf("the scale-up alone pages: %+v", f.last.Down)
	}
}

func TestALonePodThatIsStartingIsOfferedNoSizeThatFitsNoNode(t *testing.T) {
	for most, want := range map[v1alpha1.Bytes]bool{100 * mi: false, 200 * mi: true} {
		f := newFixture(1)
		f.recommend(small)
		f.step(0, model.Result{})
		f.edit(unready, 0)
		f.recommend(large)
		if f.on(largestNode(most), 10*time.Second); (f.last.State.Stored.Offer != nil) != want {
			t.Errorf("nodes of %v: the offer is %+v", most, f.last.State.Stored.Offer)
		}
	}
}
