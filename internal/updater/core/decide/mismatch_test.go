package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// missWhileTheVPAChanges has the first pod's replacement come up at a third size.
func (f *fixture) missWhileTheVPAChanges(t *testing.T) *v1alpha1.Status {
	t.Helper()
	f.evict(t, model.Done)
	f.VPA.ResourceVersion += "1"
	f.addPod(middle).Ready = true
	f.step(0, model.Result{})
	return &f.step(model.SecondTry, model.Result{}).State.Stored
}

func TestMismatchesThatRecurBackOffAndThenOpenTheBreaker(t *testing.T) {
	for trips, wantOpen := range []bool{false, false, true} {
		f := newFixture(4)
		f.last.State.Stored.Breaker.Trips, f.last.State.Stored.Breaker.ClosedAt.Time = trips, f.now
		s := f.missWhileTheVPAChanges(t)
		if open := s.State == v1alpha1.StateOpen; open != wantOpen || s.Breaker.Trips != trips+1 {
			t.Errorf("after %d trips: %+v", trips, s)
		}
		if wait := f.cfg.ProbeInitial << trips; f.verbAfter(wait-time.Second) != model.Nothing || f.verbAfter(time.Second) != model.Try {
			t.Errorf("after %d trips, the next canary does not wait %v", trips, wait)
		}
	}
}

func TestAResetEndsAnUnconfirmedMismatch(t *testing.T) {
	f := newFixture(4)
	f.VPA.Annotations = map[string]string{v1alpha1.AnnotationReset: "old"}
	if f.missWhileTheVPAChanges(t).Doubt == nil || f.verbAfter(time.Second) != model.Nothing {
		t.Fatalf("no mismatch: %+v", f.last)
	}
	f.VPA.Annotations[v1alpha1.AnnotationReset] = "new"
	if f.verbAfter(time.Second) != model.Try {
		t.Errorf("still held: %+v", f.last.Hold)
	}
}

func TestAMismatchThatNoCanaryTestsIsForgotten(t *testing.T) {
	f := newFixture(4)
	f.missWhileTheVPAChanges(t)
	f.World.Pause.On = true
	if f.step(f.cfg.ProbeInitial, model.Result{}).Claim.Fault.At.IsZero() || !f.step(mismatchKeptFor, model.Result{}).Claim.Fault.At.IsZero() {
		t.Errorf("the mismatch does not count for just %v: %+v", mismatchKeptFor, f.last.State.Stored)
	}
}

func TestAStaleCacheWaitsForTheRecommendationThatAReplacementGot(t *testing.T) {
	f := newFixture(4)
	f.evict(t, model.Done)
	f.World.Stale = model.MissedDisruption
	f.addPod(middle).Ready = true
	f.step(0, model.Result{})
	f.step(time.Minute, model.Result{})
	f.World.Stale = model.Hold{}
	f.recommend(middle)
	f.step(0, model.Result{})
	if d := f.step(f.cfg.CanarySoak, model.Result{}); !slices.Equal(d.Outcomes, []model.Outcome{model.Verified}) {
		t.Errorf("got %v, and the state %+v", d.Outcomes, d.State.Stored)
	}
}

func TestADryRunsMismatchIsConfirmedOnlyForTheSameRecommendation(t *testing.T) {
	for name, tc := range map[string]struct {
		recommended []v1alpha1.Size
		want        v1alpha1.Reason
	}{
		"it stays":              {[]v1alpha1.Size{large, large}, v1alpha1.ReasonPreflightMismatch},
		"it moves":              {[]v1alpha1.Size{large, middle}, ""},
		"it moves, and stays":   {[]v1alpha1.Size{large, middle, middle}, v1alpha1.ReasonPreflightMismatch},
		"it moves only by then": {[]v1alpha1.Size{large, large, middle}, v1alpha1.ReasonPreflightMismatch},
	} {
		f := newFixture(4)
		for _, size := range tc.recommended {
			f.recommend(size)
			if f.verbAfter(model.SecondTry) != model.Try {
				t.Fatalf("%s: no dry run: %+v", name, f.last.Hold)
			}
			result := f.proofs()
			for _, proof := range result.Proofs {
				proof.Trial.Size = sizeOf(800)
			}
			f.step(0, result)
		}
		if got := f.last.State.Stored.Reason; got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
