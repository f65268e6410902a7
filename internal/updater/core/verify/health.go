package verify

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// sandboxPoll is how often the events are read of a pod that has no sandbox. Only they say why.
const sandboxPoll = 5 * time.Second

// autoscalerAnswers is how long a node autoscaler gets to say that it adds a node for a pod. They take seconds.
const autoscalerAnswers = time.Minute

// checkHealth follows a pod that has the right size until it is available, and a
// canary through its soak.
func checkHealth(f *model.Facts, d *model.Progress) {
	p := d.Subject
	succeeded := p.Phase == corev1.PodSucceeded && p.Down().End == pods.NotEnded
	if f.Unreachable(p) || p.Down().End == pods.EndedByCluster || succeeded && !p.RunsOnce {
		d.Outcome = model.Abandoned
		return
	}
	if changes := d.Role == v1alpha1.RoleCanary || d.Role == v1alpha1.RoleFollower; changes && !f.Tripped() && f.Outgrown(p, &d.Clock) {
		d.Outcome = model.Inconclusive
		return
	}
	if !p.Ready && !d.ReadyAt.IsZero() && !d.Reprieved {
		// A soak may outlast the deadline, and one unready moment is no verdict.
		d.Reprieved, d.Deadline = true, metav1.NewTime(f.Now.Add(f.Config.ReplacementTimeout))
	}
	s := suspectOf(*f, d)
	if p.UID == d.Replacement && p.Down().NoSandbox && !s.overdue && lowersMemoryLimit(d.From, p.Spec, sizing.Rounding) {
		d.ReadEvents = d.Reached(cmp.Or(d.EventsAt, d.At.Time).Add(sandboxPoll))
	}
	s.stranded = stranded(*f, d)
	j := judge(f, s, &d.Clock)
	if j.shared && !d.Deadline.IsZero() && d.Deadline.Sub(f.Now) < f.Config.ReplacementTimeout/2 {
		// It gets time to recover after its peers have.
		d.Deadline = metav1.NewTime(f.Now.Add(f.Config.ReplacementTimeout))
	}
	if j.verdict > pending {
		conclude(*f, d, *s, j)
	}
	if d.Outcome == "" && (f.Starved(p) || f.Unmended(p)) {
		// It needs mending, which does not wait for a verdict.
		d.Outcome = model.Inconclusive
	}
	if d.Outcome != "" {
		return
	}

	// ReadyAt stays at the start of the pod's unbroken readiness.
	looked := !d.FirstLook.IsZero()
	restarted := looked && p.Restarts() != d.SeenRestarts
	if !p.Ready || restarted || looked && p.Drops().Count != d.SeenDrops {
		d.ReadyAt = metav1.Time{}
	}
	d.Relapsed = !j.shared && (d.Relapsed || d.Role == v1alpha1.RoleCanary && relapse(*s) != nil)
	d.SeenRestarts, d.SeenDrops, d.FirstLook = p.Restarts(), p.Drops().Count, cmp.Or(d.FirstLook, f.Now)
	if !succeeded && (!p.Ready || p.Resizing() || p.Unreported) {
		return
	}
	if d.Phase != v1alpha1.PhaseSoaking && d.Role != v1alpha1.RoleRollback && d.Role != v1alpha1.RoleRescue {
		d.Events = append(d.Events, model.Event{Kind: model.Landed, Of: d.Disruption})
	}
	model.Advance(&d.Disruption, v1alpha1.PhaseSoaking)
	if d.ReadyAt.IsZero() {
		d.ReadyAt = metav1.NewTime(f.Now)
	}
	if d.Role == v1alpha1.RoleCanary && f.Policies.Checks() != nil && f.Stored.Rollback != nil && !f.Probes(d.Disruption) {
		// Another pod has given the answer, and the rollback must not wait for a check that may never.
		d.Outcome = model.Abandoned
		return
	}
	// The next run of a job is all that there is to judge.
	mustSucceed := d.Method == v1alpha1.MethodAdopt && p.RunsOnce
	if succeeded || !mustSucceed && d.Reached(d.ReadyAt.Add(soak(*f, *d))) && j.verdict != pending && (d.Role != v1alpha1.RoleCanary || watchedForASoak(*f, d)) {
		if d.Relapsed && !succeeded && !f.TakenBack() {
			distrust(*f, d, *s, j)
			return
		}
		// The deploy that has brought it may have raised its heap.
		if d.Method == v1alpha1.MethodAdopt && f.WouldKill(f.Approved(), p.Size).Set() {
			d.Outcome = model.Inconclusive
			return
		}
		m := &f.Memory.Checked
		d.Soaked = !succeeded && d.Role == v1alpha1.RoleCanary && !f.TakenBack() && f.Policies.Checks() != nil &&
			(!m.Says(model.ChecksPassed, model.AfterSoak, p.UID) || m.Answered.At.Before(d.ReadyAt.Time))
		if !d.Soaked {
			d.Outcome = model.Verified
		}
	}
}

// stranded reports whether a larger pod has found no room for a while, and its events promise none.
func stranded(f model.Facts, d *model.Progress) bool {
	p, old := d.Subject, f.Pod(d.UID)
	// The old pod's room may be about to come free, and so may that of a preemption's victims.
	waits := old != nil && old != p && old.Terminating || p.Nominated
	tries := d.Role == v1alpha1.RoleCanary || d.Role == v1alpha1.RoleFollower
	if !p.Down().Crowded || waits || !tries || p.UID != d.Replacement || !sizing.Grows(d.From, p.Spec, sizing.Rounding) {
		d.CrowdedAt = time.Time{}
		return false
	}
	d.CrowdedAt = cmp.Or(d.CrowdedAt, f.Now)
	due := d.CrowdedAt.Add(autoscalerAnswers)
	d.ReadEvents = d.Reached(due) && d.EventsAt.Before(due)
	return !d.EventsAt.Before(due) && !d.NodeComing
}

// relapse returns the restart of a canary whose pods have had no such habit, if a cut can have caused it.
func relapse(s suspect) *finding {
	for _, e := range s.eachContainer(func(t pods.Trouble) string {
		if s.restarts(t) == 0 || !t.ExitAt.After(s.base.Trouble(t.Container).ExitAt) || s.usual.AtStart && failedAtStart(s.Pod, t) {
			return ""
		}
		return "has restarted"
	}) {
		sig := signalOf(v1alpha1.ReasonCrashLoop)
		if good := s.goodSize(sig, e.container); good != nil && s.usual.RestartsPerDay == 0 {
			return &finding{sig, e, good}
		}
	}
	return nil
}

// distrust ends a canary that has restarted while its peers have not. Once may be chance, so
// another is tried later. If that restarts too, the contrast with the peers convicts the size.
func distrust(f model.Facts, d *model.Progress, s suspect, j judgement) {
	if found := relapse(s); found != nil && s.alike[found.container] > 0 && j.controls > 0 {
		d.Fail(model.Holdf(found.reason, "%s, as the canary before it did, and the pods at the old size have not", found.text))
		d.Good = found.takenBack(f.Approved(), s.Spec)
		return
	}
	if d.Outcome = model.Inconclusive; !f.Tripped() {
		d.Events = append(d.Events, model.Event{Kind: model.CanaryLost, Pod: s.Name})
	}
}

// watchedForASoak reports whether this leader has watched a canary for that long. Before, it
// may have lost its readiness unseen, or have been timed by a clock that was behind.
func watchedForASoak(f model.Facts, d *model.Progress) bool {
	return !f.World.Stale.Set() && d.Reached(d.FirstLook.Add(f.Config.CanarySoak))
}

func suspectOf(f model.Facts, d *model.Progress) *suspect {
	p := d.Subject
	s := &suspect{
		Pod: p, since: d.Since, ran: f.Now.Sub(d.At.Time), excused: d.Restarts, sandboxError: d.SandboxError,
		// The API server must answer first, or it may be the one that is late.
		overdue: p.Live() && (!p.Ready || p.Unreported) && timedOut(f, d) && startedLongAgo(f, p, &d.Clock) && d.AskedSince(d.Deadline.Time),
		usual:   d.Usual, comparable: d.WasReady, standsIn: d.Method != v1alpha1.MethodAdopt && p.Revision == d.Revision, earlier: []v1alpha1.Size{d.From},
		check: checkOf(f, p, model.AfterSoak, d.At.Time),
	}
	// The approved size may not have proven itself either, and the old pod may have had another.
	if approved := f.Approved(); f.Stored.Rollback != nil {
		s.earlier, s.comparable = []v1alpha1.Size{approved, d.From}, true
	} else if d.Unplaced {
		s.earlier = []v1alpha1.Size{approved}
	} else if !sizing.Same(approved, model.Admitted(d.Disruption)) && approved != nil {
		s.earlier = []v1alpha1.Size{approved, d.From}
	}
	if on := f.Stored.Probation; on != nil && f.Stored.Rollback == nil && (d.Unplaced || sizing.GainsMemory(d.From, on.From, sizing.Rounding) && p.Scheduled && !p.Rejected) {
		s.earlier = append(s.earlier, on.From)
	}
	s.comparable = s.comparable || d.Method == v1alpha1.MethodAdopt || redeployed(d.Disruption, p)
	return s
}

func timedOut(f model.Facts, d *model.Progress) bool {
	if p := d.Subject; !p.Scheduled && !p.Down().Unjudged {
		return f.TimedOutPending(d.Deadline.Time, &d.Clock)
	}
	return f.TimedOut(d.Deadline.Time, &d.Clock)
}

// startedLongAgo reports whether a pod has had its time since it got a node. It is not its fault if that came late.
func startedLongAgo(f model.Facts, p *pods.Pod, clock *model.Clock) bool {
	return p.Started.After(f.Now.Add(f.Config.ReplacementTimeout)) || clock.Reached(p.Started.Add(f.Config.ReplacementTimeout))
}

// conclude says what a signal means for a disruption.
func conclude(f model.Facts, d *model.Progress, s suspect, j judgement) {
	found := j.finding
	why := model.Hold{Reason: found.reason, Message: found.text}
	switch down := !s.Ready || !s.Live(); {
	// A rescue tries no size, and a pod that is killed again gets another.
	case d.Role == v1alpha1.RoleRescue, !j.blames() && f.Starved(s.Pod), d.Role == v1alpha1.RoleRollback && f.Killed(s.Pod) != nil && found.reason == v1alpha1.ReasonOOMKilled:
		d.Outcome = model.Inconclusive
	case d.Role == v1alpha1.RoleRollback && f.Stored.Experiment() != nil:
		// The experiment has its own verdict.
		if found.reason.State() == v1alpha1.StateOpen {
			d.Outcome = model.Inconclusive
		}
	// The rollback is over, and nobody waits for this pod.
	case d.Role == v1alpha1.RoleRollback && !f.Tripped():
		d.Outcome = model.Inconclusive
	case j.blames():
		h := j.harm(f, s)
		d.Fail(why)
		d.Good, d.Experiment = h.Good, h.Experiment
	// The size that fails is the one that worked, or the probe of a size that failed
	// has nothing to be compared with.
	case found.reason.State() == v1alpha1.StateOpen && down && !j.shared &&
		(d.Role == v1alpha1.RoleRollback || f.Stored.Rollback == nil && signalOf(f.Stored.Breaker.Cause) != nil):
		d.Fail(why)
	case !down:
	case d.Method == v1alpha1.MethodAdopt && s.Live() && !f.Tripped():
		// It would only be adopted again.
		d.Stall = failing(found)
	// There is nothing to learn from a pod that was ended, was failing before, has a
	// new template, or is about to be mended, or is left to an experiment or a rollback.
	case !s.Live() && !s.failed(), d.Method == v1alpha1.MethodAdopt, !d.WasReady && !f.Tripped(), f.RollingOut && s.Revision != d.Revision, f.Stored.Experiment() != nil,
		f.Stored.Rollback != nil && d.Role != v1alpha1.RoleRollback && !f.Probes(d.Disruption),
		found.reason == v1alpha1.ReasonOOMKilled && lowersMemory(f.Judge.Verdict(s.Shape).Expected, s.Size, sizing.Rounding):
		d.Outcome = model.Inconclusive
	default:
		d.Stall = failing(found)
	}
}

func failing(found finding) model.Hold {
	return model.Holdf(v1alpha1.ReasonReplacementFailing, "%s. Its size is not the cause, and the update waits until it is Ready", found.text)
}

// soak is how long a pod must stay Ready.
func soak(f model.Facts, d model.Progress) time.Duration {
	if d.Role == v1alpha1.RoleCanary || f.Precedes(d.Disruption) {
		return f.Soak(f.Groups[d.OwnerUID])
	}
	return f.Groups[d.OwnerUID].MinReady
}
