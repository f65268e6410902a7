// Package breaker is a circuit breaker with jittered, capped, resetting backoff.
//
// It does not count probes: whoever holds a half-open Breaker must let only one
// through. It reads no clock and draws no random number, so that a caller can
// store it, replay it and test it. A Breaker is a value; methods return the next.
package breaker

import "time"

// State is the position of a breaker at one moment.
type State int

const (
	// Closed lets everything through. It is left by Trip.
	Closed State = iota
	// Open lets nothing through. It is left when the wait ends, or by ProbeEarly.
	Open
	// HalfOpen lets one probe through. It is left by Close or Trip.
	HalfOpen
)

// Backoff says how long a breaker stays open.
type Backoff struct {
	// Initial is the first wait. Each further one doubles, up to Max.
	Initial, Max time.Duration
	// Jitter is the largest share by which a wait is lengthened, after the cap.
	Jitter float64
	// ResetAfter is how long a breaker must stay closed to start from Initial
	// again. Closing alone does not, or a flapping fault would never back off.
	ResetAfter time.Duration
}

// API is the backoff toward a failing API server.
var API = Backoff{Initial: 800 * time.Millisecond, Max: 30 * time.Second, Jitter: 1, ResetAfter: 2 * time.Minute}

// Wait returns the wait after the given number of trips. Noise is in [0, 1).
func (b Backoff) Wait(trips int, noise float64) time.Duration {
	wait := min(b.Initial, b.Max)
	for ; trips > 1 && 0 < wait && wait < b.Max; trips-- {
		wait += min(wait, b.Max-wait)
	}
	return wait + time.Duration(float64(wait)*b.Jitter*noise)
}

// Breaker is the state of one breaker. The zero value is closed.
type Breaker struct {
	// Trips counts the openings since the last reset of the backoff.
	Trips int
	// OpenedAt and RetryAt bound the current wait. They are zero while closed.
	OpenedAt, RetryAt time.Time
	// ClosedAt is when the quiet spell began.
	ClosedAt time.Time
	// NoEarlyProbeUntil is the end of the wait whose early probe was spent.
	NoEarlyProbeUntil time.Time
}

// State returns the breaker's position.
func (b Breaker) State(now time.Time) State {
	switch {
	case b.RetryAt.IsZero():
		return Closed
	case now.Before(b.RetryAt):
		return Open
	default:
		return HalfOpen
	}
}

// Trip records a failure. One that arrives while the breaker is open belongs to
// the same incident, and changes nothing.
func (b Breaker) Trip(now time.Time, backoff Backoff, noise float64) Breaker {
	if b.State(now) == Open {
		return b
	}
	b = b.Forget(now, backoff)
	b.Trips++
	b.OpenedAt, b.RetryAt, b.ClosedAt = now, now.Add(backoff.Wait(b.Trips, noise)), time.Time{}
	return b
}

// Close records a success.
func (b Breaker) Close(now time.Time) Breaker {
	if b.State(now) != Closed {
		b.OpenedAt, b.RetryAt, b.ClosedAt = time.Time{}, time.Time{}, now
	}
	return b
}

// ProbeEarly ends the wait now, unless the wait that an earlier call cut short
// would still be running.
func (b Breaker) ProbeEarly(now time.Time) Breaker {
	if b.State(now) == Open && !now.Before(b.NoEarlyProbeUntil) {
		b.NoEarlyProbeUntil, b.RetryAt = b.RetryAt, now
	}
	return b
}

// Forget returns the zero Breaker once the quiet spell has passed.
func (b Breaker) Forget(now time.Time, backoff Backoff) Breaker {
	if b.State(now) == Closed && now.Sub(b.ClosedAt) >= backoff.ResetAfter {
		return Breaker{}
	}
	return b
}
