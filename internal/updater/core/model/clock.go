package model

import "time"

// CatchUp is how long a cache that was behind gets before a deadline counts.
const CatchUp = 10 * time.Second

// Clock belongs to one answer. It notes the deadlines that the answer hangs on,
// so that the answer can say when to ask again.
type Clock struct {
	now   time.Time
	world *World
	// Next is the earliest of those deadlines that lies ahead, or zero.
	Next time.Time
}

// Clock returns a clock that has noted nothing.
func (f Facts) Clock() Clock { return Clock{now: f.Now, world: &f.World} }

// WakeAt notes a deadline.
func (c *Clock) WakeAt(t time.Time) {
	if t.After(c.now) && (c.Next.IsZero() || t.Before(c.Next)) {
		c.Next = t
	}
}

// Reached notes a deadline, and reports whether it has come.
func (c *Clock) Reached(t time.Time) bool {
	c.WakeAt(t)
	return !c.now.Before(t)
}

// Overdue reports whether a deadline has passed, and the caches have had time to
// show what happened before it.
func (c *Clock) Overdue(deadline time.Time) bool {
	return !deadline.IsZero() && c.Reached(deadline) && !c.world.Stale.Set() && c.Reached(c.world.FreshSince.Add(CatchUp))
}
