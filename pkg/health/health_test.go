package health

import (
	"errors"
	"testing"
	"time"
)

var (
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	defaults = RatioConfig{Window: 2 * time.Minute, MinFailures: 3, MinRatio: 0.9, Hold: 5 * time.Minute}
)

func add(r *Ratio, now time.Time, tenant string, successes, failures int) {
	for range successes {
		r.Success(now, tenant)
	}
	for range failures {
		r.Failure(now, tenant)
	}
}

func TestRatioVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		tenants map[string]tally
		healthy bool
	}{
		"idle":                             {nil, true},
		"one of two fails":                 {map[string]tally{"a": {1, 1}}, true},
		"all fail, below the baseline":     {map[string]tally{"a": {0, 2}}, true},
		"all fail, at the baseline":        {map[string]tally{"a": {0, 3}}, false},
		"exactly at the ratio":             {map[string]tally{"a": {27, 3}}, true},
		"just below the ratio":             {map[string]tally{"a": {26, 3}}, false},
		"one tenant fails, another works":  {map[string]tally{"a": {0, 500}, "b": {1, 0}}, true},
		"and the other has a rare failure": {map[string]tally{"a": {0, 500}, "b": {50, 1}}, true},
		"two tenants fail, a third works":  {map[string]tally{"a": {0, 2}, "b": {0, 2}, "c": {1, 0}}, false},
	} {
		r := NewRatio(defaults)
		for tenant, n := range c.tenants {
			add(r, epoch, tenant, n.successes, n.failures)
		}
		if err := r.Check(epoch); (err == nil) != c.healthy {
			t.Errorf("%s: got %v, want healthy=%t", name, err, c.healthy)
		}
	}
}

func TestRatioWindowSlides(t *testing.T) {
	r, now := NewRatio(defaults), epoch
	for range 100 {
		now = now.Add(61 * time.Second)
		r.Failure(now, "a")
		if err := r.Check(now); err != nil {
			t.Fatalf("two failures in a window: %v", err)
		}
	}
	r = NewRatio(defaults)
	add(r, epoch, "a", 0, 119)
	for s := range 119 {
		now = epoch.Add(time.Duration(s) * time.Second)
		r.Success(now, "a")
	}
	if got := r.Value(now); got != 0.5 {
		t.Errorf("steady traffic pushed results out early: the ratio is %v, want 0.5", got)
	}
}

// recovery fails three requests, and returns how long the silence after them must last.
func recovery(r *Ratio, now *time.Time) time.Duration {
	start := *now
	add(r, start, "a", 0, 3)
	for r.Check(*now) != nil {
		*now = now.Add(time.Second)
	}
	return now.Sub(start)
}

func TestSilenceRecoversOnlyAfterAHoldThatDoubles(t *testing.T) {
	r, now := NewRatio(defaults), epoch
	for _, minutes := range []int{5, 10, 20, 40, 80, 80} {
		if got := recovery(r, &now); got != time.Duration(minutes)*time.Minute {
			t.Fatalf("held for %s, want %d minutes", got, minutes)
		}
	}
	now = now.Add(81 * time.Minute)
	if got := recovery(r, &now); got != defaults.Hold {
		t.Errorf("after a long quiet spell: held for %s, want %s", got, defaults.Hold)
	}
}

func TestSuccessesEndTheHold(t *testing.T) {
	for name, c := range map[string]struct {
		after               time.Duration
		tenant              string
		successes, failures int
		healthy             bool
	}{
		"too few to outweigh the failures": {time.Second, "a", 26, 0, false},
		"enough to outweigh them":          {time.Second, "a", 27, 0, true},
		"one in another tenant":            {time.Second, "b", 1, 0, true},
		"one after the failures aged out":  {3 * time.Minute, "a", 1, 0, true},
		"one, but with a new failure":      {3 * time.Minute, "a", 1, 1, false},
	} {
		r := NewRatio(defaults)
		add(r, epoch, "a", 0, 3)
		_ = r.Check(epoch)
		add(r, epoch.Add(c.after), c.tenant, c.successes, c.failures)
		if err := r.Check(epoch.Add(c.after)); (err == nil) != c.healthy {
			t.Errorf("%s: got %v, want healthy=%t", name, err, c.healthy)
		}
	}
}

func TestFreshnessCountsFromTheFirstFailure(t *testing.T) {
	f, refused := NewFreshness(15*time.Second), errors.New("refused")
	f.Lost(epoch, refused)
	f.Lost(epoch.Add(10*time.Second), nil)
	if f.Stale(epoch.Add(15*time.Second)) || !f.Stale(epoch.Add(16*time.Second)) || !errors.Is(f.Cause(), refused) {
		t.Errorf("want stale just after 15s, with the cause; got cause %v", f.Cause())
	}
	f.Regained()
	if f.Stale(epoch.Add(time.Hour)) || f.Cause() != nil {
		t.Error("still stale after it was regained")
	}
}

func TestProgress(t *testing.T) {
	p, later := NewProgress(time.Minute), epoch.Add(time.Hour)
	if p.Check(later) != nil {
		t.Error("stalled before the first step")
	}
	p.Advance(epoch)
	if p.Check(epoch.Add(time.Minute)) != nil || p.Check(later) == nil {
		t.Error("want a stall only past the timeout")
	}
	p.Suspend()
	if p.Check(later) != nil {
		t.Error("stalled while suspended")
	}
}
