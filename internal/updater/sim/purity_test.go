package sim

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"k8s.io/utils/dump"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/gate"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/method"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// eachState calls check with the facts and the candidates of the steps of some seeds,
// and of more until there are enough.
func eachState(t *testing.T, enough func() bool, check func(model.Facts, []model.Candidate)) {
	t.Helper()
	seen := map[string]bool{}
	for seed := uint64(0); seed < 32 || seed < 400 && !enough(); seed++ {
		play(seed, func(w *workload, d *decide.Decision) {
			// Most steps repeat the one before.
			kind := fmt.Sprint(seed, d.Hold.Reason, d.Action.Verb, d.State.Stored.Reason, len(d.State.Stored.Disruptions))
			if t.Failed() || seen[kind] {
				return
			}
			seen[kind] = true
			snapshot := model.Snapshot{Workload: w.view(), Grant: ledger.Grant{Slots: int(seed % 3), Reason: v1alpha1.ReasonSlowStart}}
			snapshot.ShrinkGrant = ledger.Grant{Slots: int(seed % 2), Reason: v1alpha1.ReasonSlowStart}
			snapshot.World.Lease = source{w.s.updater}.Conditions().Lease
			f := model.NewFacts(&w.s.cfg.Policy, &snapshot, d.State, w.s.now.Add(w.s.cfg.Policy.Interval))
			if purpose := d.State.Memory.PendingFor; purpose != model.Await {
				f.Purpose = purpose
			}
			var candidates []model.Candidate
			for _, c := range d.Candidates {
				p := c.Pod
				change := model.Change{Pod: p, Size: f.Judge.Verdict(p.Shape).Expected}
				candidates = append(candidates, method.Choose(f, model.Candidate{Change: change, Role: v1alpha1.RoleFollower}))
			}
			check(f, candidates)
		})
	}
}

// fingerprint follows every pointer, map and slice. The judge is left out: it is a cache.
func fingerprint(f *model.Facts, candidates []model.Candidate) string {
	snapshot := *f.Snapshot
	snapshot.Judge, snapshot.VPA = nil, nil
	return dump.ForHash(snapshot) + dump.ForHash(f.State) + dump.ForHash(candidates)
}

func TestNoGateChangesState(t *testing.T) {
	t.Parallel()
	held := map[model.Guard]bool{}
	enough := func() bool { return len(held) >= 23 && held["slots"] && held["preflight"] && held["lease"] }
	eachState(t, enough, func(f model.Facts, candidates []model.Candidate) {
		before := fingerprint(&f, candidates)
		first, lines := gate.Run(f, candidates)
		if after := fingerprint(&f, candidates); after != before {
			t.Errorf("the gates %v changed\n%s\nto\n%s", lines, before, after)
		}
		if second, _ := gate.Run(f, candidates); !reflect.DeepEqual(first, second) {
			t.Errorf("the same facts gave %+v, and then %+v", first, second)
		}
		for _, line := range lines {
			held[line.Guard] = held[line.Guard] || line.Passed == 0
		}
	})
	if !enough() {
		t.Errorf("these seeds do not reach every gate, or the ones with most to remember never hold: %v", held)
	}
}

func TestStepLeavesItsInputAlone(t *testing.T) {
	t.Parallel()
	moved := 0
	eachState(t, func() bool { return true }, func(f model.Facts, _ []model.Candidate) {
		before := fingerprint(&f, nil)
		// Later, so that deadlines pass and the step has something to change.
		d := decide.Step(f.Config, f.Snapshot, f.State, model.Result{}, f.Now.Add(11*time.Minute))
		if after := fingerprint(&f, nil); after != before {
			t.Errorf("a step changed\n%s\nto\n%s", before, after)
		}
		if !reflect.DeepEqual(d.State.Stored, f.Stored) {
			moved++
		}
	})
	if moved == 0 {
		t.Error("no step changed anything, so none could have changed its input")
	}
}
