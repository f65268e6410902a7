// Package lease tells one process that another is healthy, through a Lease that
// is renewed only while it is.
//
// It is not a lock: every healthy replica renews the same Lease. So that a
// healthy replica cannot hide a failing one, the failing one keeps renewing a
// mark, a labelled Lease of its own, and its peers stop renewing while any mark
// is fresh.
//
// Clocks need not agree. A Lease is fresh when the observing process saw it
// change a short time ago by its own clock, so a timestamp from the future
// proves nothing. The price is that a new observer must wait for one renewal.
package lease

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/clock"
)

// State is what an Observer knows of the process behind a Lease.
type State int

const (
	// Starting means that no renewal was seen yet, and the timeout has not
	// passed. It is left by the first renewal, or by the timeout.
	Starting State = iota
	// Fresh means that a renewal was seen within the timeout and that no replica
	// says it is unhealthy.
	Fresh
	// Stale means that no renewal was seen within the timeout, or that a replica
	// says it is unhealthy.
	Stale
)

func (s State) String() string { return [...]string{"Starting", "Fresh", "Stale"}[s] }

// Status is an Observer's verdict at one moment.
type Status struct {
	State State
	// Age is the time since the last renewal was seen, or since observing began.
	Age time.Duration
	// Unhealthy has one line for each replica with a fresh mark: who, and why.
	Unhealthy []string
}

// ObserverConfig configures an Observer.
type ObserverConfig struct {
	// Timeout is how long a renewal counts.
	Timeout time.Duration
	// OnChange, if set, is called whenever the State changes, by the passing of
	// time too. It may call Status, and must not block.
	OnChange func(Status)
}

// Observer follows a Lease and its marks. Feed it from a watch.
type Observer struct {
	config ObserverConfig
	marks  *Marks

	mu      sync.Mutex
	since   time.Time
	renewed bool

	notifying sync.Mutex // keeps calls of OnChange in order
	announced State
	timer     *time.Timer
}

// NewObserver returns an Observer in the state Starting.
func NewObserver(config ObserverConfig) *Observer {
	o := &Observer{config: config, marks: NewMarks(clock.RealClock{}), since: time.Now()}
	o.notify()
	return o
}

// ObserveLease takes a change of the shared Lease; before or after is nil when
// it did not exist. live is false when the change may be old news, as in a
// first list or after an outage. Such a change is no sign of life.
func (o *Observer) ObserveLease(before, after *coordinationv1.Lease, live bool) {
	if !live || !renewed(before, after) {
		return
	}
	o.mu.Lock()
	o.since, o.renewed = time.Now(), true
	o.mu.Unlock()
	o.notify()
}

// ObserveMark takes a change of a Lease that matches MarkSelector.
func (o *Observer) ObserveMark(before, after *coordinationv1.Lease, live bool) {
	o.marks.Observe(before, after, live)
	o.notify()
}

// renewed tells a renewal from an edit of labels or annotations.
func renewed(before, after *coordinationv1.Lease) bool {
	return after != nil && (before == nil || before.UID != after.UID ||
		(after.Spec.RenewTime != nil && !after.Spec.RenewTime.Equal(before.Spec.RenewTime)))
}

// Status returns the verdict as of now.
func (o *Observer) Status() Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	status := Status{Age: time.Since(o.since), Unhealthy: o.marks.fresh("")}
	switch {
	case status.Age >= o.config.Timeout || len(status.Unhealthy) > 0:
		status.State = Stale
	case o.renewed:
		status.State = Fresh
	}
	return status
}

// notify announces a new state, and arranges to look again when time alone can change it.
func (o *Observer) notify() {
	o.notifying.Lock()
	defer o.notifying.Unlock()
	if o.config.OnChange == nil {
		return
	}
	// Read before the status, so that a mark which expires in between is not missed.
	next := o.marks.remaining()
	status := o.Status()
	if next <= 0 {
		next = o.config.Timeout - status.Age
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	if next > 0 {
		o.timer = time.AfterFunc(next, o.notify)
	}
	if status.State != o.announced {
		o.announced = status.State
		o.config.OnChange(status)
	}
}
