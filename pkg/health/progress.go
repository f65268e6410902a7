package health

import (
	"fmt"
	"sync"
	"time"
)

// Progress is liveness for a loop. The loop reports each step that it finishes,
// idle ticks included, so a long queue is no hang and a stuck step is.
type Progress struct {
	timeout time.Duration

	mu   sync.Mutex
	last time.Time // zero while no progress is expected
}

// NewProgress returns a Progress that expects nothing until the first Advance.
func NewProgress(timeout time.Duration) *Progress {
	return &Progress{timeout: timeout}
}

// Advance records a finished step.
func (p *Progress) Advance(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = now
}

// Suspend expects nothing until the next Advance, as while waiting to lead.
func (p *Progress) Suspend() { p.Advance(time.Time{}) }

// Check returns an error if no step has finished within the timeout.
func (p *Progress) Check(now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := now.Sub(p.last); !p.last.IsZero() && idle > p.timeout {
		return fmt.Errorf("no progress for %s (limit %s)", idle.Round(time.Second), p.timeout)
	}
	return nil
}
