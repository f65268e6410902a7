package model

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/breaker"
)

// Standing is the state of a workload. It follows from the stored status, and
// changes only by the events that After takes, or by the end of a wait.
type Standing int

const (
	// Closed updates the pods that are due. It is left by Failed or MismatchSeen.
	Closed Standing = iota
	// Unconfirmed follows a replacement at a size that may have been recommended
	// unseen. It raises no alarm, and waits as long as Open before the next canary.
	// It is left by that canary's Passed or Failed, by MismatchLapsed or by Reset.
	Unconfirmed
	// Open disrupts nothing, but for rescues if the hourly cap is the cause. It is
	// left for HalfOpen when the wait ends or by RecommendationMoved, for RollingBack
	// by a Failed with a good size, and by Reset.
	Open
	// RollingBack is Open with a pin, which the pods that the failed size has harmed
	// are given. It is left as Open is, and by RollbackFailed or RollbackOff.
	RollingBack
	// Experimenting is RollingBack for harm that may have another cause, and replaces
	// broken pods only. It is left for RollingBack by SizeConvicted, for Closed by
	// SizeCleared, and as Open is. After RollbackFailed it replaces no more pods.
	Experimenting
	// RollbackStalled keeps the pin and replaces no more pods. It is left as Open is.
	RollbackStalled
	// HalfOpen finishes a rollback, and then sends one probe. It is left for Closed
	// by the probe's Passed, by NothingDue or by Reset, and for a longer wait by
	// Failed, ProbeLost or RollbackFailed.
	HalfOpen
)

// Standing returns the workload's state.
func (f *Facts) Standing() Standing {
	switch s, state := &f.Stored, f.Breaker().State(f.Now); {
	case state == breaker.HalfOpen:
		return HalfOpen
	case state == breaker.Closed && s.Doubt != nil:
		return Unconfirmed
	case state == breaker.Closed:
		return Closed
	case s.Pin == nil:
		return Open
	case s.Pin.Is(v1alpha1.PinExperiment):
		return Experimenting
	case s.Pin.Stalled:
		return RollbackStalled
	default:
		return RollingBack
	}
}

// Tripped reports whether the breaker is open or half-open.
func (f *Facts) Tripped() bool { return !f.Stored.Breaker.RetryAt.IsZero() }

// Capped reports whether the breaker was opened by the hourly cap, and by no lost pod.
func (f *Facts) Capped() bool { return f.Stored.Breaker.Cause == v1alpha1.ReasonHourlyCapReached }

// Breaker returns the workload's breaker.
func (f *Facts) Breaker() breaker.Breaker { return ledger.LoadBreaker(&f.Stored.Breaker) }

// Event is something that has happened to a workload.
type Event struct {
	Kind EventKind
	// Of is the disruption of a Landed or a Passed, and of a Failed that is not late.
	Of v1alpha1.Disruption
	// Pod is the replacement of a MismatchSeen.
	Pod string
	// Harm goes with Failed and RollbackFailed.
	Harm Harm
	// Probation and Arrival go with SizeArrived, Pin with Pinned, and PolicyPin, which may be nil, with Steered.
	Probation *v1alpha1.Probation
	Arrival   *pods.Pod
	Pin       v1alpha1.Pin
	PolicyPin *v1alpha1.Pin
}

// Harm is why a breaker opens.
type Harm struct {
	Why Hold
	// Size was tried, and Good is the size to go back to, if the size is the cause.
	Size, Good v1alpha1.Size
	// Late means that it showed in probation, After the size had run that long.
	Late  bool
	After time.Duration
	// Template is set if that, or something else, may be the cause as well as the size.
	Template string
	// Born is when the pod was created.
	Born time.Time
}

// EventKind names an event.
type EventKind int

// The events.
const (
	Landed              EventKind = iota // a replacement is Ready for the first time
	SizeArrived                          // a pod that we did not cause has come up at a new size
	Passed                               // a disruption is verified
	Failed                               // a pod was lost, or the hourly cap is reached
	RollbackFailed                       // a pod did not come up at the pinned size either
	SizeConvicted                        // the template of an experiment runs well at the pinned size
	SizeCleared                          // it fails there too, or is gone
	AlarmRaised                          // the experiment cannot be made, and the harm is plain
	ProbeLost                            // a probe has cost a pod, and ended with no verdict
	MismatchSeen                         // a replacement's size is either overruled, or was recommended unseen
	MismatchLapsed                       // no canary is going to tell which
	ProofLapsed                          // the canary no longer speaks for the rest
	ProbationEnded                       // the size has run long enough
	TrialEnded                           // a smaller size has survived its trial, or will not show whether it would
	RecommendationMoved                  // it has left the failed size in the direction that helps
	WaitEnded                            // the breaker is half-open
	NothingDue                           // a half-open breaker has nothing to probe
	QuietSpellPassed                     // the breaker has been closed long enough to forget its trips
	Reset                                // a person has asked for it, or the breaker is turned off
	RollbackOff                          // a flag forbids pins
	Pinned                               // new pods must get another size than the recommended, although none was harmed
	Unpinned                             // they need not any longer
	TemplateChanged                      // a deploy asks for more than the pin has, or no longer does
	PinRenewed                           // the pin must not expire yet
	PinLifted                            // a probe's replacement must get the recommendation
	Steered                              // policies and people ask something else of the size, or their pin must not expire yet
)

const (
	// provenFor is how long a canary speaks for the rest while none follows it.
	provenFor = 15 * time.Minute
	// trialSoaks is how many soaks a trial lasts.
	trialSoaks = 5
)

// After is the transition function: it returns the status after an event. Nothing
// else in a step writes a workload's breaker, pin, proof, probation, trial, mismatch or history.
func (f *Facts) After(e Event) v1alpha1.Status {
	s, now := f.Stored.DeepCopy(), metav1.NewTime(f.Now)
	b := &s.Breaker
	switch e.Kind {
	case Landed:
		s.Probation = f.probationAfter(s.Probation, &e.Of)
		if TriesCut(&e.Of) && f.Config.On(GuardShrinking) {
			s.Trial = &v1alpha1.Trial{Since: e.Of.At, Until: metav1.NewTime(f.Now.Add(trialSoaks * f.Config.CanarySoak))}
		}
	case TrialEnded:
		s.Trial = nil
	case SizeArrived:
		s.Probation = e.Probation
	case SizeConvicted:
		s.Pin = &v1alpha1.Pin{Size: s.Pin.Size, Cause: v1alpha1.PinRollback, Expires: s.Pin.Expires, Declared: s.Pin.Declared, Unraised: s.Pin.Unraised}
		s.Probation = nil
	case SizeCleared:
		f.clear(s)
	case AlarmRaised:
		s.Pin.Quiet = false
	case Passed:
		f.pass(s, &e.Of)
	case Failed:
		f.trip(s, e.Harm)
	case RollbackFailed:
		s.Proven = nil
		// An experiment stalls too: no pod came up at the pinned size, which clears no size.
		if s.Pin.RollsBack() {
			ledger.StoreBreaker(b, f.Breaker().Trip(f.Now, f.Config.ProbeBackoff(), f.Noise))
			b.Message, s.Pin.Stalled = fmt.Sprintf("the rollback failed too: %.*s", maxMessage, e.Harm.Why.Message), true
			// One pod may have been admitted just before the pin. After a whole wait, no verdict is in sight.
			s.Pin.Quiet = s.Pin.Quiet && f.Now.Before(f.Stored.Breaker.RetryAt.Time)
		}
	case ProbeLost:
		// It is no new failure, so OpenedAt stays.
		b.Trips++
		b.RetryAt = metav1.NewTime(f.Now.Add(f.Config.ProbeBackoff().Wait(b.Trips, f.Noise)))
	case MismatchSeen:
		// It counts as a trip, so that it costs no more pods than an open breaker.
		s.Doubt = &v1alpha1.Doubt{At: now, Pod: e.Pod}
		b.Trips, b.ClosedAt, b.Reset = b.Trips+1, now, f.Asked.Reset
	case MismatchLapsed:
		s.Doubt = nil
	case ProofLapsed:
		s.Proven = nil
	case ProbationEnded:
		s.Probation = nil
	case RecommendationMoved:
		ledger.StoreBreaker(b, f.Breaker().ProbeEarly(f.Now))
	case WaitEnded:
		s.Pin.Stalled = false
	case NothingDue:
		f.close(s)
	case QuietSpellPassed:
		*b = v1alpha1.Breaker{}
	case Reset:
		*b, s.Pin, s.Doubt, s.Recent = v1alpha1.Breaker{}, nil, nil, nil
		if s.Probation != nil {
			s.Probation.Since = now
		}
	case Pinned:
		s.Pin = &v1alpha1.Pin{Size: e.Pin.Size, Cause: e.Pin.Cause, Declared: f.declaredThen()}
	case RollbackOff, Unpinned:
		s.Pin = nil
	case TemplateChanged:
		if s.Pin.Declared == nil {
			s.Pin.Declared = f.Declared
		}
		s.Pin.Size, s.Pin.Unraised = sizing.Raised(Unraised(s.Pin), s.Pin.Declared, f.Declared), Unraised(s.Pin)
	case PinRenewed:
		f.Renew(s.Pin)
	case PinLifted:
		s.Pin.Expires = metav1.Time{}
	case Steered:
		s.PolicyPin = e.PolicyPin
	}
	f.record(s, &e)
	return *s
}

// Renew puts a pin's end off.
func (f *Facts) Renew(pin *v1alpha1.Pin) {
	pin.Expires = metav1.NewTime(f.Now.Add(f.Config.PinTTL))
	if f.World.Heartbeat == HeartbeatHeeded {
		pin.Lease()
	}
}

// probationAfter starts or lengthens probation.
func (f *Facts) probationAfter(p *v1alpha1.Probation, d *v1alpha1.Disruption) *v1alpha1.Probation {
	if !f.Config.On(GuardProbation) || f.Config.Probation <= 0 {
		return p
	}
	if p == nil || !f.Now.Before(p.Until.Time) {
		p = &v1alpha1.Probation{Since: d.At, To: Latest(d), Usual: d.Usual, Declared: f.Declared, OldPod: f.ifChecked(d.Pod)}
	}
	if d.WasReady {
		noteRanAtBoth(p, Template(d.OwnerUID, d.Revision))
	}
	p.Until, p.To = metav1.NewTime(f.Now.Add(f.Config.Probation)), sizing.Larger(Latest(d), p.To)
	// Of the sizes that worked, the one with the most memory is the safest way back.
	if d.WasReady && (p.From == nil || sizing.GainsMemory(p.From, d.From, sizing.Rounding)) {
		p.From = d.From
	} else if p.From == nil && d.Unplaced {
		p.From = f.Memory.Past.Worked
	}
	return p
}

func (f *Facts) pass(s *v1alpha1.Status, d *v1alpha1.Disruption) {
	if d.Role != v1alpha1.RoleFollower {
		s.Proven = &v1alpha1.Proven{Method: d.Method, Size: Latest(d)}
	}
	if s.Proven != nil {
		s.Proven.Until = metav1.NewTime(f.Now.Add(provenFor))
	}
	if f.TestsMismatch(d) {
		s.Doubt = nil
	}
	if f.Probes(d) {
		f.close(s)
	}
}

// trip opens the breaker, and pins the good size if there is one.
func (f *Facts) trip(s *v1alpha1.Status, h Harm) {
	s.Proven = nil
	if h.Why.Reason != v1alpha1.ReasonHourlyCapReached {
		s.Trial = nil
	}
	if !f.Config.On(GuardBreaker) {
		return
	}
	b, was := &s.Breaker, f.Breaker()
	s.Doubt = nil
	if !s.Pin.RollsBack() {
		s.Pin = nil
	}
	// Probation sees harm from a pinned size only if that was itself on probation.
	pins := h.Good != nil && (s.Pin == nil || h.Late) && f.Config.On(GuardRollback)
	if h.Template != "" && !pins {
		return
	}
	// The first cause stands, unless this one is what a rollback must go by, or
	// must stop the rescues that the hourly cap lets through.
	if was.State(f.Now) != breaker.Open || pins || f.Capped() {
		ledger.StoreBreaker(b, was.Trip(f.Now, f.Config.ProbeBackoff(), f.Noise))
		b.Cause, b.Message, b.Failed, b.Reset = h.Why.Reason, fmt.Sprintf("%.*s", maxMessage, h.Why.Message), h.Size, f.Asked.Reset
	}
	if pins {
		s.Pin = &v1alpha1.Pin{Size: h.Good, Cause: v1alpha1.PinRollback, Declared: f.declaredThen()}
	}
	if h.Late {
		b.FailedAfterSeconds, s.Probation = int32(h.After.Seconds()), nil
	}
	if h.Template != "" {
		s.Pin.Cause, s.Pin.Template, s.Probation = v1alpha1.PinExperiment, h.Template, f.Probation().DeepCopy()
		s.Pin.Born, s.Pin.Quiet = metav1.NewTime(h.Born), !f.Tripped()
	}
}

// Unraised returns a pin's size before any template raised it.
func Unraised(pin *v1alpha1.Pin) v1alpha1.Size {
	if pin.Unraised != nil {
		return pin.Unraised
	}
	return pin.Size
}

// declaredThen is the template's size when the size to go back to last worked.
func (f *Facts) declaredThen() v1alpha1.Size {
	if on := f.Probation(); on != nil && on.Declared != nil {
		return on.Declared
	}
	if declared := f.Memory.Past.Declared; declared != nil {
		return declared
	}
	return f.Declared
}

// clear ends an experiment as if the breaker had not opened. Probation goes on for other templates.
func (f *Facts) clear(s *v1alpha1.Status) {
	if s.Probation != nil {
		// Pods that fail a check at both sizes still run, and are still watched.
		s.Probation.Until = metav1.NewTime(f.Now.Add(f.Config.Probation))
		if s.Breaker.Cause != v1alpha1.ReasonCheckFailed {
			s.Probation.Cleared = s.Pin.Template
		}
	}
	f.close(s)
	if s.Breaker.Trips <= 1 {
		s.Breaker = v1alpha1.Breaker{}
	}
}

func (f *Facts) close(s *v1alpha1.Status) {
	s.Breaker = v1alpha1.Breaker{}
	if s.Pin.RollsBack() {
		s.Pin = nil
	}
	ledger.StoreBreaker(&s.Breaker, f.Breaker().Close(f.Now))
}

// Probes reports whether a disruption is a canary that began when no breaker's wait was running.
func (f *Facts) Probes(d *v1alpha1.Disruption) bool {
	return d.Role == v1alpha1.RoleCanary && !d.At.Before(&f.Stored.Breaker.RetryAt)
}

// TestsMismatch reports whether a disruption began after an unconfirmed mismatch.
func (f *Facts) TestsMismatch(d *v1alpha1.Disruption) bool {
	return f.Stored.Doubt != nil && d.At.After(f.Stored.Doubt.At.Time)
}

// MismatchWaitEnds is when the breaker would let a probe through, had it opened.
func (f *Facts) MismatchWaitEnds() time.Time {
	return f.Stored.Doubt.At.Add(f.Config.ProbeBackoff().Wait(f.Stored.Breaker.Trips, 0))
}

// FaultOf returns the fault that counts toward the breakers above a workload's.
func FaultOf(s *v1alpha1.Status) ledger.Fault {
	switch b := &s.Breaker; {
	case b.Cause == v1alpha1.ReasonResourcesNotApplied, b.Cause == v1alpha1.ReasonNoReplacement:
		return ledger.Fault{At: b.OpenedAt.Time, Cause: b.Cause}
	case s.Doubt != nil:
		return ledger.Fault{At: s.Doubt.At.Time, Cause: v1alpha1.ReasonResourcesNotApplied}
	default:
		return ledger.Fault{}
	}
}
