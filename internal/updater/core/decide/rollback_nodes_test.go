package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// afterACut has pods that went from 1000Mi to 200Mi, which is on probation.
func afterACut(replicas int) *fixture {
	f := running(memory(1000*mi, 1000*mi))
	f.Groups[""] = model.Group{Desired: replicas}
	for len(f.Pods) < replicas {
		f.create(nodes{}, f.Pods[0].Size)
	}
	f.recommend(memory(200*mi, 0))
	f.on(nodes{}, 5*time.Minute)
	return f
}

// An autoscaler packs the smaller pods onto smaller nodes, and adds a larger one only for a Pending pod.
var aNodeComes, noNodeComes = largestNode(800 * mi), nodes{amend: largestNode(800 * mi).amend, full: true}

func (f *fixture) count(match func(*pods.Pod) bool) int {
	return len(slices.DeleteFunc(slices.Clone(f.Pods), func(p *pods.Pod) bool { return !match(p) }))
}

func isPending(p *pods.Pod) bool { return !p.Scheduled }

func isBack(p *pods.Pod) bool { return p.Ready && sizing.MemoryBound(p.Size, "app") == 1000*mi }

func TestARollbackAsksForTheLargerNodeThatHasGone(t *testing.T) {
	for name, tc := range map[string]struct {
		fail func(*fixture, *pods.Pod)
		back int
	}{"OOM kills": {(*fixture).staysKilled, 4}, "crashes, of which one is left to compare with": {(*fixture).crash, 3}} {
		f := afterACut(4)
		f.edit(func(p *pods.Pod) { tc.fail(f, p) }, 0, 1, 2, 3)
		if f.on(aNodeComes, time.Minute); f.count(isBack) < tc.back || f.last.Down.Pods > 0 {
			t.Errorf("%s: %d pods are back at their size, with the hold %+v and the page %+v", name, f.count(isBack), f.last.Hold, f.last.Down)
		}
	}
}

func TestARollbackStakesOnePodOnALargerNode(t *testing.T) {
	for name, fail := range map[string]func(*fixture, *pods.Pod){"OOM kills": (*fixture).staysKilled, "crashes": (*fixture).crash} {
		f := afterACut(6)
		f.edit(func(p *pods.Pod) { fail(f, p) }, 0, 1, 2, 3, 4, 5)
		if got := f.on(noNodeComes, 30*time.Minute); got != "Evict" || f.count(isPending) != 1 {
			t.Errorf("%s: got %q, and %d pods are Pending", name, got, f.count(isPending))
		}
	}
}

func TestNoSecondPodIsStakedWhileTheFirstIsPromisedANode(t *testing.T) {
	f, dryRuns := afterACut(4), 0
	counted := nodes{full: true, amend: func(p *model.Proof) { dryRuns++; noNodeComes.amend(p) }}
	f.edit(f.staysKilled, 0, 1, 2)
	for f.count(isPending) == 0 && dryRuns < 100 {
		f.on(counted, time.Second)
	}
	f.edit(func(p *pods.Pod) { p.Nominated = true }, 3)
	dryRuns = 0
	if got := f.on(counted, 4*time.Minute); got != "" || dryRuns > 30 {
		t.Errorf("got %q, after %d dry runs", got, dryRuns)
	}
}

func TestAPendingScaleUpKeepsNoExperimentFromItsWitness(t *testing.T) {
	f := afterACut(2)
	f.Groups[""] = model.Group{Desired: 3}
	f.create(noNodeComes, f.approved())
	f.on(noNodeComes, time.Minute)
	f.edit(f.crash, 0, 1)
	if got := f.on(noNodeComes, 6*time.Minute); got != "Evict" || f.last.Down.Pods == 0 {
		t.Errorf("got %q, and the page %+v", got, f.last.Down)
	}
}

func TestACanaryThatFindsNoNodeEvenWhenRolledBackPages(t *testing.T) {
	f := running(memory(100*mi, 100*mi))
	f.recommend(memory(400*mi, 0))
	if f.on(nodes{amend: largestNode(200 * mi).amend, full: true}, 20*time.Minute); f.count(isPending) != 1 || f.last.Down.Reason != v1alpha1.ReasonUnschedulable {
		t.Errorf("%d pods are Pending, and the page is %+v", f.count(isPending), f.last.Down)
	}
}

func TestARollbackOfPendingPodsPagesIfNoneServes(t *testing.T) {
	f, full := afterACut(2), nodes{full: true}
	f.edit(f.staysKilled, 0, 1)
	f.step(time.Second, model.Result{})
	cut := f.Pods[0].Size
	f.Pods = nil
	f.create(full, cut)
	f.create(full, cut)
	if f.on(full, 6*time.Minute); f.last.Down.Reason != v1alpha1.ReasonUnschedulable {
		t.Errorf("the page is %+v", f.last.Down)
	}
}

func TestAPodThatIsAboutToRestartIsNotStakedOnALargerNode(t *testing.T) {
	f := afterACut(2)
	f.edit(f.oomKill, 0, 1)
	if got := f.on(noNodeComes, 10*time.Second); got != "" || f.last.Down.Pods > 0 {
		t.Errorf("after one kill: got %q, and the page %+v", got, f.last.Down)
	}
	if got := f.on(noNodeComes, 3*time.Minute); got != "Evict" {
		t.Errorf("when they stay down: got %q", got)
	}
}

func TestOneKillAndARestartDoNotPageWhereNodesGrow(t *testing.T) {
	f := afterACut(2)
	f.edit(f.oomKill, 0)
	f.on(noNodeComes, 10*time.Second)
	f.edit(f.recovers, 0)
	for range 120 {
		if got := f.on(noNodeComes, time.Second); got != "" || f.last.Down.Pods > 0 {
			t.Fatalf("got %q, and the page %+v", got, f.last.Down)
		}
	}
}

func TestWhichPodsMayRecover(t *testing.T) {
	f := newFixture(0)
	f.recommend(small)
	drops := func(n int32) func(*pods.Pod) {
		return func(p *pods.Pod) { p.Dropped = &pods.Drops{Count: n, Last: f.now} }
	}
	exits := func(in time.Duration) func(*pods.Pod) {
		return func(p *pods.Pod) { p.Troubles = []pods.Trouble{{Container: "app", Restarts: 1, ExitAt: f.now.Add(in)}} }
	}
	for name, tc := range map[string]struct {
		given func(*pods.Pod)
		want  bool
	}{
		"killed once":                   {f.oomKill, true},
		"killed again":                  {func(p *pods.Pod) { f.oomKill(p); f.oomKill(p) }, false},
		"in a crash loop":               {f.crash, false},
		"unready just now":              {drops(1), true},
		"unready again":                 {drops(2), false},
		"down for a minute":             {exits(-time.Minute), false},
		"its kubelet is an hour ahead":  {exits(time.Hour), false},
		"its kubelet is a second ahead": {exits(time.Second), true},
	} {
		p := f.addPod(memory(100*mi, 100*mi))
		tc.given(p)
		if got := mayRecover(model.NewFacts(&f.cfg, &f.Snapshot, model.State{}, f.now), p); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestARollbackWhoseLargerNodeNeverComesPages(t *testing.T) {
	for _, stalls := range []bool{false, true} {
		f := afterACut(2)
		f.edit(f.staysKilled, 0)
		if got := f.on(noNodeComes, 3*time.Minute); got != "Evict" || f.last.Down.Pods > 0 {
			t.Errorf("while a node may be on its way: got %q, and the page %+v", got, f.last.Down)
		}
		if stalls {
			f.World.SoundSince = f.now
		}
		for range 3 {
			if got := f.on(noNodeComes, 10*time.Minute); got != "" || f.last.Down.Reason != v1alpha1.ReasonUnschedulable {
				t.Errorf("the control plane stalls %v: got %q, and the page %+v", stalls, got, f.last.Down)
			}
		}
	}
}

func TestAScaleUpThatARollbackReplacesDoesNotPage(t *testing.T) {
	f, full := afterACut(2), nodes{full: true}
	f.Groups[""] = model.Group{Desired: 3}
	f.create(full, f.approved())
	f.on(full, time.Minute)
	f.edit(f.staysKilled, 0)
	f.on(full, 15*time.Second)
	f.edit(f.recovers, 0)
	for range 4 {
		if f.on(full, 4*time.Minute); f.count(isBack) != 2 || f.last.Down.Pods > 0 {
			t.Fatalf("%d pods are back at their size, and the page is %+v", f.count(isBack), f.last.Down)
		}
	}
}

func TestAWitnessThatFindsNoNodeGetsTheSizeThatIsCleared(t *testing.T) {
	f := afterACut(2)
	f.edit(f.crash, 0, 1)
	f.on(noNodeComes, time.Minute)
	f.edit(f.recovers, 0)
	if got := f.on(aNodeComes, 15*time.Minute); got != "Evict" || f.count(isPending) > 0 {
		t.Errorf("got %q, and %d pods are Pending: %+v", got, f.count(isPending), f.last.Hold)
	}
}
