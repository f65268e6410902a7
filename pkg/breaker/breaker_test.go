package breaker

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	start   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	backoff = Backoff{Initial: time.Minute, Max: 5 * time.Minute, Jitter: 0.5, ResetAfter: time.Hour}
)

func TestWaitsDoubleToTheCapAndResetOnlyAfterAQuietSpell(t *testing.T) {
	var b Breaker
	now := start
	for i, step := range []struct{ closedFor, want time.Duration }{
		{0, time.Minute},
		{0, 2 * time.Minute},
		{time.Hour - time.Second, 4 * time.Minute},
		{0, 5 * time.Minute},
		{0, 5 * time.Minute},
		{time.Hour, time.Minute},
	} {
		if step.closedFor > 0 {
			b, now = b.Close(now), now.Add(step.closedFor)
		}
		b = b.Trip(now, backoff, 0)
		now = now.Add(step.want)
		if b.State(now.Add(-1)) != Open || b.State(now) != HalfOpen {
			t.Fatalf("trip %d waits %v, want %v", i+1, b.RetryAt.Sub(b.OpenedAt), step.want)
		}
	}
}

func TestFailuresWhileOpenAreOneIncident(t *testing.T) {
	b := Breaker{}.Trip(start, backoff, 0)
	if again := b.Trip(start.Add(time.Second), backoff, 0); again != b {
		t.Errorf("got %+v, want %+v", again, b)
	}
}

func TestOneEarlyProbeInEachWait(t *testing.T) {
	now := start.Add(time.Second)
	b := Breaker{}.Trip(start, backoff, 0).ProbeEarly(now)
	if b.State(now) != HalfOpen {
		t.Fatal("the first early probe was refused")
	}
	b = b.Trip(now, backoff, 0)
	if b.ProbeEarly(now).State(now) != Open {
		t.Error("a second early probe was let through in the same wait")
	}
	if now = start.Add(time.Minute); b.ProbeEarly(now).State(now) != HalfOpen {
		t.Error("the next wait has no early probe")
	}
}

func TestJitterOnlyLengthens(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		trips := []int{1, 2, 3, 70, math.MaxInt}[rng.IntN(5)]
		plain, got := backoff.Wait(trips, 0), backoff.Wait(trips, rng.Float64())
		if plain > backoff.Max || got <= plain || got > plain+plain/2 {
			t.Fatalf("after %d trips: %v with jitter, %v without", trips, got, plain)
		}
	}
}
