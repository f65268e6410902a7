package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/due"
	"github.com/vpa-breaker/vpa-breaker/internal/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Whole stories are in the scripts of package sim. These tests place events more
// exactly than its model can.

var small, middle, large = sizeOf(100), sizeOf(300), sizeOf(500)

func sizeOf(cpu v1alpha1.Millicores) v1alpha1.Size {
	return v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: cpu, Memory: 128 << 20}}}
}

type fixture struct {
	Snapshot
	cfg  Config
	now  time.Time
	last Decision
}

func newFixture(replicas int) *fixture {
	f := &fixture{cfg: Defaults(), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	f.Grant.Slots, f.Groups = 50, map[types.UID]Group{"": {Desired: replicas}}
	for range replicas {
		f.addPod(small).Ready = true
	}
	f.recommend(large)
	f.now = f.now.Add(time.Minute)
	return f
}

func (f *fixture) addPod(size v1alpha1.Size) *pods.Pod {
	name := fmt.Sprintf("web-%04d", len(f.Pods))
	p := &pods.Pod{
		Name: name, UID: types.UID(name), Shape: pods.Shape{Size: size}, Spec: size,
		Created: f.now.Truncate(time.Second), GraceSeconds: 30, Phase: corev1.PodRunning, Scheduled: true, Sized: true,
	}
	f.Pods = append(f.Pods, p)
	return p
}

func (f *fixture) recommend(size v1alpha1.Size) {
	target := sizing.List(size[0].Requests)
	f.VPA = &vpav1.VerticalPodAutoscaler{Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: &vpav1.RecommendedPodResources{
		ContainerRecommendations: []vpav1.RecommendedContainerResources{{ContainerName: "app", Target: target, LowerBound: target, UpperBound: target}},
	}}}
	f.Judge = due.NewJudge(f.VPA, sizing.Limits{})
}

func (f *fixture) step(after time.Duration, result Result) *Decision {
	f.now = f.now.Add(after)
	f.last = Step(&f.cfg, &f.Snapshot, &f.last.State, result, f.now)
	return &f.last
}

// proofs passes the dry runs that the last step asked for.
func (f *fixture) proofs(quotas ...Headroom) Result {
	var result Result
	for _, c := range f.last.Action.Changes {
		result.Proofs = append(result.Proofs, Proof{Change: c, Trial: &pods.Pod{Shape: pods.Shape{Size: c.Size}, Sized: true}, Quotas: quotas})
	}
	return result
}

// evict takes the first pod through its preflight, and answers its eviction.
func (f *fixture) evict(t *testing.T, answer Answer) {
	t.Helper()
	f.step(0, Result{})
	if d := f.step(0, f.proofs()); d.Action.Verb != Disrupt {
		t.Fatalf("no eviction: %+v", d.Gates)
	}
	f.Pods[0].Terminating = answer == Done
	f.step(0, Result{Replies: []Reply{{UID: f.Pods[0].UID, Answer: answer}}})
}

func TestStepLeavesItsInputAlone(t *testing.T) {
	f := newFixture(4)
	f.evict(t, Done)
	f.addPod(small).Sized = false
	state := f.last.State
	before := fmt.Sprintf("%+v", state)
	if d := f.step(time.Second, Result{}); d.State.Stored.State != v1alpha1.StateOpen || fmt.Sprintf("%+v", state) != before {
		t.Errorf("the step ended %s, and changed its input from\n%+v to\n%+v", d.State.Stored.State, before, state)
	}
}

func TestAReplacementMayOutrunItsRecommendation(t *testing.T) {
	for _, arrives := range []bool{true, false} {
		f := newFixture(4)
		f.evict(t, Done)
		f.addPod(middle)
		if f.step(0, Result{}); arrives {
			f.recommend(middle)
		}
		if open := f.step(secondTry, Result{}).State.Stored.State == v1alpha1.StateOpen; open == arrives {
			t.Errorf("the recommendation arrives: %v; the breaker is open: %v", arrives, open)
		}
	}
}

// Each of these must end in an open breaker, not in the next canary.
func TestAFailureIsNotExplainedAway(t *testing.T) {
	for name, tc := range map[string]struct {
		before, after func(*fixture)
		want          v1alpha1.Reason
		pinned        bool
	}{
		"a new template, with no rollout": {after: func(f *fixture) { f.addPod(large).Revision = "new" }, want: v1alpha1.ReasonNeverReady},
		"the replacement is deleted": {after: func(f *fixture) {
			first := f.addPod(large)
			f.step(0, Result{})
			first.Terminating = true
			f.addPod(large)
		}, want: v1alpha1.ReasonNeverReady, pinned: true},
		"the old pod was still starting": {before: func(f *fixture) {
			for _, p := range f.Pods {
				p.Ready = false
			}
		}, after: func(f *fixture) { f.addPod(large).Scheduled = false }, want: v1alpha1.ReasonUnschedulable, pinned: true},
		"a StatefulSet is scaled down above it": {before: func(f *fixture) { f.Pods[0].Seat = f.Pods[0].Name }, after: func(f *fixture) {
			f.Groups[""] = Group{Desired: 2}
			f.step(0, Result{})
			f.step(0, Result{Replies: []Reply{{UID: "web-0000", Answer: Done}}})
			f.addPod(large).Seat = "web-0000"
		}, want: v1alpha1.ReasonNeverReady, pinned: true},
	} {
		f := newFixture(4)
		if tc.before != nil {
			tc.before(f)
		}
		f.evict(t, Done)
		f.Pods[0].Terminating, f.Pods[0].Phase = false, corev1.PodFailed
		tc.after(f)
		f.step(0, Result{})
		if s := f.step(11*time.Minute, Result{}).State.Stored; s.Reason != tc.want || (s.Pin != nil) != tc.pinned {
			t.Errorf("%s: reason %q, pin %v", name, s.Reason, s.Pin)
		}
	}
}

func TestRestartsOfSeveralContainersAreNoCrashLoop(t *testing.T) {
	f := newFixture(4)
	f.evict(t, Done)
	f.addPod(large).Troubles = []pods.Trouble{{Restarts: 1}, {Restarts: 1}, {Restarts: 1}}
	if d := f.step(0, Result{}); d.Outcomes != nil {
		t.Errorf("got %v", d.Outcomes)
	}
}

func TestTheRestFollowACanaryThatALaterWebhookRounded(t *testing.T) {
	f := newFixture(4)
	f.recommend(sizeOf(50))
	f.VPA.Status.Recommendation.ContainerRecommendations[0].UpperBound = sizing.List(sizeOf(70)[0].Requests)
	f.evict(t, Done)
	f.addPod(sizeOf(60)).Ready = true
	f.step(0, Result{})
	if d := f.step(f.cfg.CanarySoak, Result{}); len(d.Action.Changes) != 2 {
		t.Errorf("%d dry runs, hold %+v", len(d.Action.Changes), d.Hold)
	}
}

func TestARoundedReplacementMayHaveItsOldSizeIfTheRecommendationCameBack(t *testing.T) {
	f := newFixture(4)
	f.evict(t, Done)
	f.recommend(sizeOf(96))
	f.VPA.Status.Recommendation.ContainerRecommendations[0].UpperBound = sizing.List(small[0].Requests)
	f.addPod(small).Ready = true
	f.step(0, Result{})
	if d := f.step(f.cfg.CanarySoak, Result{}); !slices.Equal(d.Outcomes, []Outcome{Verified}) {
		t.Errorf("got %v", d.Outcomes)
	}
}

func TestARolloutHoldsBackAllButTheRescueOfAnOOMKilledPod(t *testing.T) {
	roomy := v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: 500, Memory: 512 << 20}}}
	for name, tc := range map[string]struct {
		size          v1alpha1.Size
		ready, killed bool
		want          Verb
	}{
		"killed, and would get more":    {size: roomy, killed: true, want: Try},
		"killed, and would get no more": {size: large, killed: true},
		"killed, and Ready again":       {size: roomy, killed: true, ready: true},
		"only unready":                  {size: roomy},
	} {
		f := newFixture(4)
		f.RollingOut, f.Pods[3].Ready = true, tc.ready
		if tc.killed {
			f.Pods[3].Troubles = []pods.Trouble{{Container: "app", OOMAt: f.now}}
		}
		f.recommend(tc.size)
		if d := f.step(0, Result{}); d.Action.Verb != tc.want || tc.want == Try && d.Action.Changes[0].Pod != f.Pods[3] {
			t.Errorf("%s: %+v", name, d.Action)
		}
	}
}

func TestAResizeThatIsRefusedAfterItsDryRunGetsASecondTry(t *testing.T) {
	f := newFixture(4)
	f.VPA.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeInPlaceOrRecreate)}
	f.step(0, Result{})
	for _, want := range []v1alpha1.Method{v1alpha1.MethodResize, v1alpha1.MethodEvict} {
		f.step(0, f.proofs())
		f.step(0, Result{Replies: []Reply{{UID: f.Pods[0].UID, Answer: CannotResize}}})
		if changes := f.step(2*time.Second, Result{}).Action.Changes; len(changes) == 0 || changes[0].Method != want {
			t.Fatalf("want a dry run by %s, got %+v", want, changes)
		}
	}
}

func TestALostReplyIsSettledByThePodsUID(t *testing.T) {
	f := newFixture(4)
	if f.evict(t, Unknown); f.last.Action.Verb != Nothing || f.last.Claim.Slots != 1 {
		t.Fatalf("the call may still land, but: %+v", f.last)
	}
	if d := f.step(CallTimeout, Result{}); d.Action.Verb != Check {
		t.Fatalf("action is %v", d.Action.Verb)
	}
	d := f.step(0, Result{Replies: []Reply{{UID: f.Pods[0].UID, Answer: NotDone}}})
	if d.State.Stored.Disruptions != nil || d.State.Stored.Recent != nil || d.Action.Verb != Try {
		t.Errorf("an eviction that was never made still counts: %+v", d)
	}
}

func TestARefusalByABudgetIsWaitedOutUnlessTheBudgetChanges(t *testing.T) {
	for answer, wait := range map[Answer]time.Duration{OverBudget: 20 * time.Second, SeveralBudgets: 3 * time.Minute} {
		for _, changes := range []bool{false, true} {
			f := newFixture(4)
			f.Budgets = []*Budget{{Version: "1", Selector: labels.Everything(), Current: true, Allowed: 1, ExpectedHealthy: 4, DesiredHealthy: 3}}
			if f.evict(t, answer); changes {
				f.Budgets[0].Version = "2"
			}
			if tries := f.step(wait-time.Second, Result{}).Action.Verb == Try; tries != changes {
				t.Errorf("answer %v, budget changes %v: tries early %v", answer, changes, tries)
			}
			if !changes && f.step(time.Second, Result{}).Action.Verb != Try {
				t.Errorf("answer %v: no try after %v", answer, wait)
			}
		}
	}
}

func TestABudgetsStaleStatusAllowsNoSecondRestart(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"its own pod": func(f *fixture) { f.Pods[0].Ready, f.Pods[0].Size = false, large },
		"another workload": func(f *fixture) {
			f.Budgets[0].ExpectedHealthy, f.Budgets[0].DesiredHealthy, f.Grant.Restarting = 8, 7, 1
		},
	} {
		f := newFixture(4)
		f.Budgets = []*Budget{{Selector: labels.Everything(), Current: true, Allowed: 1, ExpectedHealthy: 4, DesiredHealthy: 3}}
		if change(f); f.step(0, Result{}).Hold.Reason != v1alpha1.ReasonBudgetExhausted {
			t.Errorf("%s is restarting, and the hold is %+v", name, f.last.Hold)
		}
	}
}

func TestABatchSharesTheQuotaWithTheGrowthUnderWay(t *testing.T) {
	for underWay, want := range map[int64]int{0: 2, 300: 1, 700: 0} {
		f := newFixture(6)
		f.last.State.Stored.Proven = &v1alpha1.Proven{Method: v1alpha1.MethodEvict, Size: large, Until: metav1.NewTime(f.now.Add(time.Minute))}
		f.Grant.Growth[ledger.RequestsCPU] = underWay
		f.step(0, Result{})
		// The other replacement is charged while the dry runs are made.
		f.Grant.Growth = ledger.Footprint{}
		d := f.step(0, f.proofs(Headroom{Dimension: ledger.RequestsCPU, Left: 1000, Growth: 400}))
		if got := len(d.State.Stored.Disruptions); got != want || d.Hold.Fault() {
			t.Errorf("with %dm under way: %d evictions, want %d; hold %+v", underWay, got, want, d.Hold)
		}
	}
}

func TestANewLeaderKeepsDeadlinesAndProbes(t *testing.T) {
	f := newFixture(4)
	f.evict(t, Done)
	f.Pods[0].Terminating, f.Pods[0].Phase = false, corev1.PodFailed
	f.addPod(large)
	restart := func(after time.Duration) *Decision {
		f.now = f.now.Add(after)
		f.last.State = Resume(&f.cfg, &f.last.State.Stored, f.now)
		return f.step(0, Result{})
	}
	restart(9 * time.Minute)
	if s := restart(90 * time.Second).State.Stored; s.Reason != v1alpha1.ReasonNeverReady {
		t.Fatalf("restarts have put the deadline off: %+v", s)
	}

	f = newFixture(4)
	f.evict(t, Done)
	first := f.addPod(small)
	first.Sized, first.Ready = false, true
	f.step(0, Result{})
	f.Pods = f.Pods[1:]
	f.now = f.now.Add(f.cfg.ProbeInitial)
	f.evict(t, Done)
	miss := f.addPod(small)
	miss.UID, miss.Sized = "second", false
	if b := restart(-time.Minute).State.Stored.Breaker; b.Trips != 2 {
		t.Errorf("a probe that failed under a clock set back was not counted: %+v", b)
	}
}

func BenchmarkStep(b *testing.B) {
	for _, replicas := range []int{5, 1000} {
		for name, size := range map[string]v1alpha1.Size{"idle": small, "due": large} {
			b.Run(fmt.Sprintf("%s/%d", name, replicas), func(b *testing.B) {
				f := newFixture(replicas)
				f.recommend(size)
				b.ReportAllocs()
				for b.Loop() {
					f.Judge = due.NewJudge(f.VPA, sizing.Limits{})
					Step(&f.cfg, &f.Snapshot, &State{}, Result{}, f.now)
				}
			})
		}
	}
}
