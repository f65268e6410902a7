package engine

import (
	"cmp"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/decide"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// survey brings the world and the ledger up to date, and wakes whom that concerns.
func (e *Engine) survey(now time.Time) {
	conditions := e.source.Conditions()
	world := WorldOf(conditions, e.cluster.damage)
	world.API, world.SightedAt = e.api.hold(now), e.world.SightedAt
	if e.ledger.Blind() && e.cfg.Policy.On(decide.GuardSight) {
		world.Sight = cmp.Or(world.Sight, decide.BlindHold)
	}
	if e.world.Sight.Set() && !world.Sight.Set() {
		world.SightedAt = now
	}
	changed := reasons(world) != reasons(e.world)
	e.world = world
	if changed {
		e.wakeActive()
		e.Wake(e.cfg.Cluster)
	}
	for _, key := range e.ledger.Dispatch(now) {
		e.Wake(key)
	}
}

// WorldOf returns the world that follows from the caches and the state of the
// cluster's own record.
func WorldOf(c Conditions, damage string) decide.World {
	world := decide.World{Lease: c.Lease, Sight: c.Sight, Paused: c.Controls.Paused}
	switch {
	case damage != "":
		world.Fault = decide.Hold{Reason: v1alpha1.ReasonStateDamaged, Message: damage, Cluster: true}
	case c.Controls.Mistake != "":
		world.Fault = decide.Hold{Reason: v1alpha1.ReasonInvalidAnnotation, Message: "on the cluster's EvictionBreaker, " + c.Controls.Mistake, Cluster: true}
	}
	return world
}

// reasons strips a world of its messages, whose changes wake nobody.
func reasons(w decide.World) decide.World {
	w.Lease.Message, w.Sight.Message, w.API.Message, w.Fault.Message = "", "", "", ""
	return w
}
