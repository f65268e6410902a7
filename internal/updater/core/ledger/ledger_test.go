package ledger

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/breaker"
)

var (
	now    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	config = Config{MaxUnverified: 8, Backoff: breaker.Backoff{Initial: time.Minute, Max: time.Hour, ResetAfter: time.Hour}}
)

func key(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func fresh(cfg Config) *Ledger { return New(cfg, v1alpha1.Status{}, func() float64 { return 0 }) }

func TestTheAllowanceGrowsFallsAndComesToRest(t *testing.T) {
	l, web := fresh(config), key("a", "web")
	at := now
	for _, step := range []struct {
		what  string
		after time.Duration
		claim Claim
		want  int
	}{
		{"rest", 0, Claim{}, 5},
		{"two under way", 0, Claim{Slots: 2}, 3},
		{"two successes", 0, Claim{Landed: []Landing{{now, true}, {now, true}}}, 7},
		{"the cap", 0, Claim{Landed: []Landing{{now, true}, {now, true}}}, 8},
		{"a quiet spell", quietSpell, Claim{}, 5},
		{"a fault", 0, Claim{Fault: Fault{At: now}}, 1},
		{"a resize, which proves nothing", 0, Claim{Fault: Fault{At: now}, Landed: []Landing{{now, false}}}, 1},
		{"a quiet spell with the fault still open", quietSpell, Claim{Fault: Fault{At: now}}, 1},
		{"an hour, which makes it an old one", faultWindow, Claim{Fault: Fault{At: now}}, 5},
	} {
		at = at.Add(step.after)
		l.Enter(web, step.claim, at)
		if l.Dispatch(at); l.Grant(web, at).Slots != step.want {
			t.Errorf("after %s: %d slots, want %d", step.what, l.Grant(web, at).Slots, step.want)
		}
	}
}

func TestSlotsGoToTheNamespaceThatHasFewest(t *testing.T) {
	l := fresh(config)
	l.Enter(key("big", "1"), Claim{Slots: 3}, now)
	l.Enter(key("big", "2"), Claim{Wanted: 5}, now)
	l.Enter(key("small", "1"), Claim{Wanted: 1}, now)
	if got, want := l.Dispatch(now), []types.NamespacedName{key("small", "1"), key("big", "2")}; !slices.Equal(got, want) {
		t.Errorf("served %v, want %v", got, want)
	}
	l.Enter(key("small", "1"), Claim{}, now)
	if got := l.Grant(key("big", "2"), now).Slots; got != 1 {
		t.Errorf("one namespace may take %d more of five slots, having three", got)
	}
}

func TestTheRateLimitWakesThoseWhoWait(t *testing.T) {
	cfg := config
	cfg.Rate, cfg.Burst = 0.1, 1
	l, web := fresh(cfg), key("a", "web")
	l.Enter(web, Claim{Started: 1, Wanted: 1}, now)
	wake := l.Tend("", now)
	if served := l.Dispatch(wake.Add(-time.Second)); served != nil || wake.Sub(now).Round(time.Second) != 10*time.Second {
		t.Fatalf("served %v early; wakes after %v", served, wake.Sub(now))
	}
	if served := l.Dispatch(wake); len(served) != 1 {
		t.Errorf("served %v when the token was there", served)
	}
}

// The old leader stored the workloads' failures, and died before it stored the cluster's.
func TestANewLeaderOpensTheClusterFromTheWorkloadsAlone(t *testing.T) {
	l := fresh(config)
	for _, k := range []types.NamespacedName{key("a", "1"), key("a", "2"), key("b", "1")} {
		l.Enter(k, Claim{Fault: Fault{At: now.Add(-time.Second), Cause: v1alpha1.ReasonNoReplacement}}, now)
	}
	if g := l.Grant(key("c", "1"), now); g.Slots != 0 || g.Reason != v1alpha1.ReasonClusterBreakerOpen {
		t.Fatalf("got %+v", g)
	}
	l.Tend("a reset", now)
	if g := l.Grant(key("c", "1"), now); g.Slots != 1 {
		t.Errorf("after a reset: %+v", g)
	}
}

func TestANewLeaderLeavesClosedWhatAProbeHasClosed(t *testing.T) {
	var stored v1alpha1.Status
	at := now.Add(time.Minute)
	lead := func() *Ledger {
		l := New(config, stored, func() float64 { return 0 })
		l.Enter(key("c", "1"), Claim{}, at)
		for _, k := range []types.NamespacedName{key("a", "1"), key("a", "2"), key("b", "1")} {
			l.Enter(k, Claim{Fault: Fault{At: now, Cause: v1alpha1.ReasonNoReplacement}}, at)
		}
		return l
	}
	first := lead()
	first.Enter(key("b", "2"), Claim{Landed: []Landing{{at, true}}}, at)
	first.Store(&stored)
	if g := lead().Grant(key("b", "2"), at); g.Reason != v1alpha1.ReasonSlowStart {
		t.Errorf("got %+v", g)
	}
}

func TestSlowDisruptionsLeaveRoomForTheRest(t *testing.T) {
	l := fresh(Config{MaxUnverified: 50})
	big, other := key("a", "big"), key("a", "other")
	l.Enter(other, Claim{}, now)
	l.Enter(big, Claim{Wanted: 10}, now)
	if l.Dispatch(now); l.Grant(big, now).Slots != 4 || l.Grant(other, now).Slots != 1 {
		t.Errorf("one workload takes %d of five slots", l.Grant(big, now).Slots)
	}
	// At its cap it is passed over, though it came first.
	l.Enter(big, Claim{Slots: 4, Slow: 4, Wanted: 6}, now)
	l.Enter(other, Claim{Wanted: 9}, now)
	if served := l.Dispatch(now); !slices.Equal(served, []types.NamespacedName{other}) || l.Grant(other, now).Slots != 4 {
		t.Errorf("served %v, with %d slots", served, l.Grant(other, now).Slots)
	}
	l.Enter(other, Claim{Slots: 4, Slow: 4}, now)
	l.Enter(key("a", "third"), Claim{Slots: 2, Slow: 2}, now)
	if got := l.Grant(key("a", "fourth"), now).Slots; got != 0 {
		t.Errorf("ten pods are awaited, and %d more may go", got)
	}
}

func TestFaultsInTwoNamespacesLeaveTheOthersGoing(t *testing.T) {
	l, other, at := fresh(config), key("other", "web"), now
	fail := func(namespace string, names ...string) {
		for _, name := range names {
			at = at.Add(time.Second)
			l.Enter(key(namespace, name), Claim{Fault: Fault{At: at, Cause: v1alpha1.ReasonResourcesNotApplied}}, at)
		}
	}
	expect := func(what string, k types.NamespacedName, slots int, reason v1alpha1.Reason) {
		t.Helper()
		if g := l.Grant(k, at); g.Slots != slots || g.Reason != reason {
			t.Errorf("%s: %d slots and %s, want %d and %s", what, g.Slots, g.Reason, slots, reason)
		}
	}
	land := func() { l.Enter(other, Claim{Landed: slices.Repeat([]Landing{{at, true}}, 3)}, at) }
	l.Enter(other, Claim{}, at)

	l.Enter(key("a", "1"), Claim{Slots: 2}, at)
	l.Enter(key("b", "1"), Claim{Slots: 2}, at)
	expect("with four slots taken, the tenant", key("b", "2"), 0, v1alpha1.ReasonSlowStart)
	expect("with four slots taken, the others", other, 1, v1alpha1.ReasonSlowStart)

	fail("a", "1", "2")
	fail("b", "1")
	expect("the tenant", key("a", "4"), 0, v1alpha1.ReasonNamespaceBreakerOpen)
	expect("the tenant", key("b", "4"), 0, v1alpha1.ReasonNamespaceBreakerOpen)
	expect("the others", other, 1, v1alpha1.ReasonSlowStart)
	land()
	fail("a", "4")
	expect("after a further fault behind an open breaker", other, 2, v1alpha1.ReasonSlowStart)

	fail("c", "1")
	expect("after a third namespace", other, 0, v1alpha1.ReasonClusterBreakerOpen)
	at = at.Add(time.Minute)
	land()
	fail("a", "5", "6")
	fail("b", "5", "6")
	fail("c", "5", "6")
	expect("once a probe has passed elsewhere", other, 2, v1alpha1.ReasonSlowStart)
}

func TestAFaultOfTheWholeClusterCostsFivePodsInWhateverOrderItIsMet(t *testing.T) {
	for seed := range uint64(200) {
		draw, l, lost := rand.New(rand.NewPCG(seed, 0)), fresh(config), 0
		var keys []types.NamespacedName
		for i := range 18 {
			keys = append(keys, key(strconv.Itoa(i/6), strconv.Itoa(i)))
			l.Enter(keys[i], Claim{}, now)
		}
		for step := range 400 {
			// The namespaces get their work one after another.
			switch k := keys[draw.IntN(min(6+step/40*6, len(keys)))]; {
			case l.claim(k).Slots > 0 && draw.IntN(4) == 0:
				l.Enter(k, Claim{Fault: Fault{At: now}}, now)
			case l.claim(k).Slots == 0 && l.claim(k).Fault.At.IsZero() && l.Grant(k, now).Slots > 0:
				l.Enter(k, Claim{Slots: 1}, now)
				lost++
			}
		}
		if lost > restAllowance {
			t.Fatalf("seed %d: %d pods were lost", seed, lost)
		}
	}
}
