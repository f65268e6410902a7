// Package health judges whether a server is doing its job, which is more than
// being alive: whether its requests succeed, its caches follow the cluster, and
// its work advances. It does no I/O, and time is passed in. Every type is safe
// for concurrent use.
package health

import (
	"sync"
	"time"
)

// Freshness tells whether a cache can still be trusted. A cache is stale once
// it has been out of touch with its source for longer than a grace period.
type Freshness struct {
	grace time.Duration

	mu    sync.Mutex
	since time.Time // zero while in touch
	cause error
}

// NewFreshness returns the freshness of a cache that is in touch.
func NewFreshness(grace time.Duration) *Freshness {
	return &Freshness{grace: grace}
}

// Lost records that the cache is out of touch. The grace period runs from the
// first such call. The cause is nil while an attempt is merely unanswered.
func (f *Freshness) Lost(now time.Time, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.since.IsZero() {
		f.since = now
	}
	if cause != nil {
		f.cause = cause
	}
}

// Regained records that the cache follows its source again.
func (f *Freshness) Regained() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.since, f.cause = time.Time{}, nil
}

// Stale reports whether the grace period has run out.
func (f *Freshness) Stale(now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.since.IsZero() && now.Sub(f.since) > f.grace
}

// Cause returns the latest error since the cache was last in touch, if any.
func (f *Freshness) Cause() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cause
}
