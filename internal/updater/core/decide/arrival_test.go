package decide

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// settled returns one pod that has had the recommended size for a day. Its template asks for more.
func settled() *fixture {
	f := newFixture(1)
	f.Declared = memory(512*mi, 0)
	f.recommend(small)
	f.step(24*time.Hour, model.Result{})
	return f
}

// arrive has the pod replaced by one of a template, which takes the offer of the recommended size.
func (f *fixture) arrive(size v1alpha1.Size, revision string) *pods.Pod {
	f.recommend(size)
	f.step(time.Second, model.Result{})
	f.offer()
	return f.replace(size, revision)
}

func (f *fixture) replace(size v1alpha1.Size, revision string) *pods.Pod {
	p := f.admit(size)
	p.Revision, p.Generation, p.Name = revision, 1, p.Name+f.now.String()
	p.UID, f.Pods = types.UID(p.Name), []*pods.Pod{p}
	f.step(time.Second, model.Result{})
	return p
}

func (f *fixture) newLeader() { f.last.State = model.Resume(f.cfg, f.last.State.Stored, f.now) }

func TestTheSizeToGoBackTo(t *testing.T) {
	less, least := memory(64*mi, 0), memory(32*mi, 0)
	for name, tc := range map[string]struct {
		given func(*fixture)
		want  v1alpha1.Bytes
	}{
		"the last that worked":             {func(f *fixture) { f.arrive(less, "") }, 128 * mi},
		"after a restart too":              {func(f *fixture) { f.arrive(less, ""); f.newLeader() }, 128 * mi},
		"after a restart that came before": {func(f *fixture) { f.newLeader(); f.arrive(less, "") }, 128 * mi},
		"not one that was Ready for a moment": {func(f *fixture) {
			f.arrive(less, "").Ready = true
			f.step(time.Second, model.Result{})
			f.arrive(least, "")
		}, 128 * mi},
		"a template that was raised with it": {func(f *fixture) { f.arrive(less, "new"); f.Declared = memory(1024*mi, 0) }, 1024 * mi},
	} {
		f := settled()
		tc.given(f)
		f.edit(f.oomKill, 0)
		if s := f.step(0, model.Result{}).State.Stored; s.Rollback == nil || s.Offer != nil || f.approved()[0].Requests.Memory != tc.want {
			t.Errorf("%s: got %v, the offer %+v and the rollback %+v; want %v", name, f.approved(), s.Offer, s.Rollback, tc.want)
		}
	}
}

func TestAnExperimentAlarmsOnlyIfTheOldSizeWorks(t *testing.T) {
	for name, tc := range map[string]struct {
		shows func(*fixture)
		want  string
	}{
		"it runs well":             {func(f *fixture) { f.Pods[0].Ready = true }, "CrashLoop, rolled back"},
		"it crashes too":           {func(f *fixture) { f.edit(f.crash, 0) }, ""},
		"it is starting":           {func(*fixture) {}, "an experiment for CrashLoop"},
		"the deploy is taken back": {func(f *fixture) { f.Pods[0].Revision, f.Pods[0].Ready = "", true }, ""},
	} {
		f := settled()
		f.arrive(tiny, "new").Started = f.now
		f.edit(f.crash, 0)
		if got := f.settle(0); got != "an experiment for CrashLoop" || f.last.ShrinkClaim.Fault.Cause != "" {
			t.Fatalf("got %s, and the fault %+v", got, f.last.ShrinkClaim.Fault)
		}
		f.replace(small, "new")
		f.newLeader()
		tc.shows(f)
		if got := f.settle(time.Minute); tc.want == "" && f.last.State.Stored.Breaker.Cause != "" || tc.want != "" && got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAnExperimentsPodThatMissesTheRollbackClearsNoSize(t *testing.T) {
	f := settled()
	broken := f.arrive(tiny, "new")
	broken.Started = f.now
	f.edit(f.crash, 0)
	f.settle(0)
	if d := f.step(0, f.proofs()); d.Action.Verb != model.Disrupt {
		t.Fatalf("no rollback: %+v", d.Gates)
	}
	f.step(0, model.Result{Replies: []model.Reply{{UID: broken.UID, Answer: model.Done}}})
	// It was admitted just before the rollback.
	f.replace(tiny, "new")
	if got := f.settle(0); got != "an experiment for CrashLoop" || !f.last.State.Stored.Rollback.Stalled {
		t.Fatalf("got %q, and the rollback %+v", got, f.last.State.Stored.Rollback)
	}
	facts := model.NewFacts(&f.cfg, &f.Snapshot, f.last.State, f.last.State.Stored.Breaker.RetryAt.Time)
	if facts.Take(model.Event{Kind: model.RollbackFailed}); !model.Alarmed(facts.Stored) {
		t.Error("a second pod that misses it raises no alarm")
	}
	f.replace(small, "new").Ready = true
	if got := f.settle(time.Minute); got != "CrashLoop, rolled back" {
		t.Errorf("once a pod runs well at the approved size: %q", got)
	}
}

func TestInModeInitialTheRollbackStaysAndThePodsAreNamed(t *testing.T) {
	f := settled()
	p := f.arrive(memory(64*mi, 0), "new")
	initial := &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeInitial)}
	f.VPA.Spec.UpdatePolicy = initial
	f.edit(f.oomKill, 0)
	if got := f.settle(24 * time.Hour); got != "OOMKilled, rolled back" || !slices.Equal(f.last.Broken, []string{p.Name}) || f.verb() != model.Nothing {
		t.Fatalf("got %s, %v and the action %v", got, f.last.Broken, f.verb())
	}
	f.recommend(small)
	if f.VPA.Spec.UpdatePolicy = initial; f.settle(0) == "" {
		t.Error("a better recommendation ends the alarm while the pod is still broken")
	}
	f.Pods = f.Pods[1:]
	if f.settle(0) != "" {
		t.Errorf("a better recommendation leaves %+v", f.last.State.Stored)
	}
}

func TestWhichRefusalsKeepASizeFromTheNextPod(t *testing.T) {
	refused := model.Holdf(v1alpha1.ReasonPreflightRefused, "no")
	quota := func(left, growth, charge int64) func(*model.Proof) {
		return func(p *model.Proof) { p.Quotas = []model.Headroom{{Left: left, Growth: growth, Charge: charge}} }
	}
	for name, tc := range map[string]struct {
		missing int
		shows   func(*model.Proof)
		want    v1alpha1.Reason
	}{
		"none":                             {0, func(*model.Proof) {}, ""},
		"a policy":                         {0, func(p *model.Proof) { p.Refusal = refused }, refused.Reason},
		"no node for the size":             {0, func(p *model.Proof) { p.Misfit = "no" }, v1alpha1.ReasonNoNodeFits},
		"a quota":                          {0, quota(300, 400, 500), v1alpha1.ReasonQuotaExceeded},
		"a quota with room for one of two": {2, quota(600, 400, 500), v1alpha1.ReasonQuotaExceeded},
		"a quota with room for both":       {2, quota(1400, 400, 500), ""},
		"and none for the third to grow":   {2, quota(1000, 400, 500), v1alpha1.ReasonQuotaExceeded},
		"a quota on the number of pods":    {2, quota(0, 0, 0), ""},
	} {
		f := settled()
		f.Groups[""] = model.Group{Desired: 1 + tc.missing}
		f.recommend(large)
		for range 3 {
			result := f.proofs()
			for i := range result.Proofs {
				tc.shows(&result.Proofs[i])
			}
			f.step(0, result)
			if f.last.Action.Verb == model.Nothing {
				f.step(model.SecondTry, model.Result{})
			}
		}
		if s := f.last.State.Stored; s.Reason != tc.want || (s.Offer == nil) != (tc.want != "") || !slices.Equal(f.approved(), small) {
			t.Errorf("%s: got %q and the offer %+v", name, s.Reason, s.Offer)
		}
	}
}

func TestWhileShrinkingHasStoppedWhatGrowsGoesOn(t *testing.T) {
	f := newFixture(4)
	f.ShrinkGrant = ledger.Grant{Reason: v1alpha1.ReasonClusterBreakerOpen}
	mixed := memory(512*mi, 0)
	mixed[0].Requests.CPU = 50
	f.recommend(mixed)
	f.step(0, model.Result{})
	if changes := f.step(time.Second, model.Result{}).Action.Changes; len(changes) == 0 || !slices.Equal(changes[0].Size, memory(512*mi, 0)) {
		t.Errorf("got %+v, and the hold %+v", changes, f.last.Hold)
	}
}

func TestAWitnessThatFindsNoRoomClearsNoSize(t *testing.T) {
	f := settled()
	f.arrive(memory(64*mi, 0), "new")
	f.edit(f.oomKill, 0)
	f.step(0, model.Result{})
	f.replace(small, "new").Scheduled = false
	f.cfg.ProbeInitial = time.Hour
	if got := f.settle(f.cfg.ReplacementTimeout + time.Minute); got != "OOMKilled, rolled back" {
		t.Errorf("got %q", got)
	}
}

func TestARollbackFollowsItsTemplateUpAndDown(t *testing.T) {
	for _, release := range []string{"this", "the first"} {
		f := settled()
		f.arrive(memory(64*mi, 0), "")
		f.edit(f.oomKill, 0)
		if a := f.step(0, model.Result{}).State.Stored.Approved; release == "the first" {
			*a = v1alpha1.Approved{Size: a.Size}
		}
		for _, step := range [][2]v1alpha1.Bytes{{512, 128}, {4096, 4096}, {1024, 1024}, {512, 128}} {
			f.Declared = memory(step[0]*mi, 0)
			if f.step(time.Second, model.Result{}); f.approved()[0].Requests.Memory != step[1]*mi {
				t.Errorf("a rollback of %s release gives %v under a template of %dMi", release, f.approved(), step[0])
			}
		}
	}
}

func TestWhichPreemptionsAreTheSizes(t *testing.T) {
	var at time.Time
	resizedByHand := func(p *pods.Pod) { p.Size, p.Spec, p.Generation = large, large, 2 }
	grow := func(f *fixture) {
		f.recommend(large)
		f.VPA.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeInPlaceOrRecreate)}
		f.answer(time.Minute, passes)
		f.edit(func(p *pods.Pod) { p.Spec, p.Generation, p.Resize = large, 2, pods.ResizeDeferred }, 0)
		f.step(0, model.Result{Replies: []model.Reply{{UID: f.Pods[0].UID, Answer: model.Done}}})
	}
	for name, tc := range map[string]struct {
		given func(*fixture)
		want  string
	}{
		"a pod that has grown":                {func(f *fixture) { f.arrive(large, "") }, "PreemptedOthers, rolled back"},
		"one that grew in place since":        {func(f *fixture) { at = f.now.Add(-time.Hour); grow(f) }, ""},
		"one that is edited after its start":  {func(f *fixture) { at = f.now.Add(-time.Hour); f.arrive(large, "").Generation = 2 }, "PreemptedOthers, rolled back"},
		"one that a person has resized since": {func(f *fixture) { at = f.now.Add(-time.Hour); f.recommend(large); f.edit(resizedByHand, 0) }, ""},
		"one whose resize waits for room":     {func(f *fixture) { grow(f); at = f.now }, "PreemptedOthers, rolled back"},
		"one that a new leader finds well":    {func(f *fixture) { f.arrive(large, "").Ready = true; f.last.State = model.State{} }, ""},
	} {
		f := settled()
		at = f.now
		tc.given(f)
		f.Victims = func(uid types.UID, since time.Time) []types.NamespacedName {
			if at.Before(since) {
				return nil
			}
			return preemptedBatch(uid, since)
		}
		for _, p := range f.Pods {
			p.Nominated = true
		}
		if got := f.settle(0); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAnOOMKillThatTheOldSizeSuffersTooBlamesOnlyAClearCut(t *testing.T) {
	for size, want := range map[v1alpha1.Bytes]string{126 * mi: "a rescue", 64 * mi: "OOMKilled, rolled back"} {
		f := settled()
		f.recommend(memory(size, 0))
		f.Groups[""] = model.Group{Desired: 2}
		f.addPod(memory(size, 0)).Generation = 1
		f.step(time.Second, model.Result{})
		f.edit(f.oomKill, 0, 1)
		if got := f.settle(0); got != want {
			t.Errorf("%v: got %q, want %q", size, got, want)
		}
	}
}

func TestACanaryThatIsOvertakenByAFailureEndsNoRollback(t *testing.T) {
	f := newFixture(4)
	f.Declared = small
	f.recommend(memory(64*mi, 0))
	f.evict(t, model.Done)
	other := f.admit(memory(64*mi, 0))
	other.Generation, other.Identity = 1, "elsewhere"
	f.step(time.Second, model.Result{})
	f.edit(f.oomKill, 4)
	if f.step(time.Second, model.Result{}).State.Stored.Rollback == nil || f.last.State.Stored.Offer != nil {
		t.Errorf("the rollback is %+v, and the offer %+v", f.last.State.Stored.Rollback, f.last.State.Stored.Offer)
	}
	f.admit(small)
	if got := f.step(time.Second, model.Result{}).Outcomes; !slices.Equal(got, []model.Outcome{model.Abandoned}) {
		t.Errorf("its replacement at the approved size ends as %v", got)
	}
}
