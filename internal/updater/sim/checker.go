package sim

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// checker holds the updater to its promises. It goes by the model's own books,
// and blames the updater only for what its caches had shown it.
type checker struct {
	// off is for scripts that turn guards off to show what happens then.
	off bool
	// calm means that there is no fault, so no breaker may open.
	calm bool
	// excused names the workloads for which calm does not hold.
	excused []string
	// admits means that admission has no fault, so nothing may blame it.
	admits bool
	// frozen means that some updater has stood still.
	frozen bool
	// writes counts those of each record in the minute that began at writesSince.
	writes      map[types.NamespacedName]int
	writesSince time.Time
	// onStep, if set, sees each decision.
	onStep func(*workload, *decide.Decision)
}

// history is the model's books on one workload.
type history struct {
	disruptions []*disruption
	// lastRound is when, and by whom, pods were last chosen, and lastDesired how many the cache wanted then.
	lastRound   time.Time
	lastRoundBy *process
	lastDesired int
	retrying    bool
	// bornAt is when each pod was created, by the true clock.
	bornAt map[types.UID]time.Time
	// wholeAt is when all its pods last served, at sizes that work.
	wholeAt time.Time
	// retired holds the detached pods that were evicted.
	retired map[types.UID]bool
	given   []given
	sizes   sizeBook
	down    downBook
	// unanswered is a pod about which a check was last asked, and when and by whom.
	unanswered   types.UID
	unansweredAt time.Time
	unansweredBy *process
	// meddled means that someone else has resized a pod.
	meddled bool
}

type disruption struct {
	model.Change
	by *process
	at time.Time
	// rollback is set if it gave the approved size while the breaker was open, or after a kill.
	rollback, rescue bool
	// replicas is how many pods the workload wanted when it was decided.
	replicas    int
	confirmedAt time.Time
	replacement types.UID
	// missed means that the replacement did not get the size.
	missed bool
	// undone means that the pod was resized back, and unmade that this came before the kubelet.
	undone, unmade bool
}

func (d *disruption) shownBy(view *model.Workload) bool {
	p := find(view.Pods, d.Pod.UID)
	return p == nil || !p.Live() || d.undone || p.Detached() || d.Method == v1alpha1.MethodResize && !sizing.Same(p.Spec, d.Pod.Spec)
}

func isRollback(status *v1alpha1.Status, change model.Change) bool {
	injected := func(c v1alpha1.ContainerSize) bool { return c.Name == "proxy" }
	return status != nil && slices.ContainsFunc(status.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == change.Pod.UID && d.Role == v1alpha1.RoleRollback }) && status.Rollback != nil && !sizing.Shrinks(slices.DeleteFunc(slices.Clone(status.Approved.Size), injected), change.Size, sizing.Rounding)
}

func (c *checker) disrupted(by *process, w *workload, change model.Change) {
	stored := w.s.store[w.key].Status
	if !slices.ContainsFunc(stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == change.Pod.UID }) && w.s.updater == by {
		w.s.failf("%s was disrupted before that was stored", change.Pod.Name)
	}
	w.history.disruptions = append(w.history.disruptions, &disruption{Change: change, by: by, at: w.s.now, replicas: w.history.lastDesired, rollback: isRollback(&stored, change) || isRescue(&stored, change), rescue: isRescue(&stored, change)})
	if slices.ContainsFunc(stored.Disruptions, func(d v1alpha1.Disruption) bool {
		return d.UID == change.Pod.UID && d.Role == v1alpha1.RoleCanary && d.Method == v1alpha1.MethodResize
	}) {
		w.history.sizes.attempts++
	}
	if change.Method == v1alpha1.MethodResize {
		c.sized(w, change.Pod, change.Size)
	}
}

func (*checker) confirmed(by *process, w *workload, change model.Change) {
	for _, d := range w.history.disruptions {
		if d.by == by && d.Pod == change.Pod && d.confirmedAt.IsZero() {
			d.confirmedAt = w.s.now
		}
	}
}

func (*checker) created(w *workload, p *pods.Pod) {
	model.Put(&w.history.bornAt, p.UID, w.s.now)
	for _, d := range w.history.disruptions {
		if d.Method != v1alpha1.MethodResize && d.replacement == "" && d.Pod.Identity == p.Identity {
			d.replacement, d.missed = p.UID, !sizing.Same(d.Size, p.Size)
			return
		}
	}
}

// resized checks that the kubelet applies no size that nobody is going to verify.
func (c *checker) resized(w *workload, p *pods.Pod) {
	followed := slices.ContainsFunc(w.s.store[w.key].Status.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == p.UID })
	if !c.off && !followed && !w.history.meddled && large(p.Spec) && !large(p.Size) {
		w.s.failf("%s is resized after the updater has stopped looking", p.Name)
	}
}

// wrote checks that no record is written in a loop. Under a silent watch, a pod that has gone is tried in each round.
func (c *checker) wrote(s *Sim, key types.NamespacedName) {
	const mostInAMinute = 100
	if s.now.Sub(c.writesSince) > time.Minute || s.has(silentWatch, everywhere) {
		c.writes, c.writesSince = map[types.NamespacedName]int{}, s.now
	}
	if c.writes[key]++; c.writes[key] > mostInAMinute {
		s.failf("%s is written without end: %+v", key.Name, s.store[key].Status)
	}
}

// stepped checks that a step draws no conclusion that its view does not bear out.
func (c *checker) stepped(w *workload, before *v1alpha1.Status, d *decide.Decision) {
	if c.onStep != nil {
		c.onStep(w, d)
	}
	if a := d.State.Stored.Approved; a != nil && before.Approved != nil && !slices.Equal(a.Size, before.Approved.Size) {
		// The cache may not have shown yet that the canary has gone.
		for _, p := range w.cached.Pods {
			w.credit(p)
		}
	}
	if d.Claim.Missed && slices.Equal(w.cached.Pods, w.pods) {
		w.s.failf("%s calls a cache stale that shows every pod as it is", w.key.Name)
	}
	if w.cached.Target.Set() && before.Rollback != nil && d.State.Stored.Rollback == nil && w.cached.VPA.Annotations[v1alpha1.AnnotationReset] == "" {
		w.s.failf("%s ends its rollback before it has seen its pods", w.key.Name)
	}
}

func (c *checker) calmFor(name string) bool { return c.calm && !slices.Contains(c.excused, name) }

// raised checks what vpa_breaker_open shows. With no bad size and no fault of
// admission it shows only what a calm story has really done wrong: a mistyped
// annotation, a frozen updater, lost replies, restless recommendations.
func (c *checker) raised(s *Sim, name string, reason v1alpha1.Reason) {
	done := []v1alpha1.Reason{"", v1alpha1.ReasonInvalidAnnotation, v1alpha1.ReasonHourlyCapReached}
	if c.frozen {
		done = append(done, v1alpha1.ReasonUpdaterBlind)
	}
	if s.lossy > 0 {
		done = append(done, v1alpha1.ReasonAPIUnavailable)
	}
	if c.calmFor(name) && !slices.Contains(done, reason) || c.admits && reason == v1alpha1.ReasonPreflightMismatch {
		s.failf("%s raises the alarm for %s, with no fault", name, reason)
	}
}

// decided checks a job at the moment that the engine hands it out.
func (c *checker) decided(p *process, job *engine.Job) {
	if job.Action.Verb != model.Disrupt && job.Action.Verb != model.Retire || c.off {
		return
	}
	w := p.s.workload(job.Key)
	checks := []func(*process, *workload, []model.Change) string{stoppedWhenStale, stoppedByPeople, keepsServing}
	if job.Action.Verb == model.Disrupt && isRescue(p.states[w.key], job.Action.Changes[0]) {
		checks = append(checks, costsNothing)
	} else if job.Action.Verb == model.Disrupt {
		checks = append(checks, stoppedByBreakers, withinAvailability, withinHourlyCap, withinSlowStart, patient, useful, withinPolicy)
		w.history.lastDesired = w.cached.Groups[w.owner()].Desired
		defer func() { w.history.lastRound, w.history.lastRoundBy = p.s.now, p }()
	}
	for _, check := range checks {
		if broken := check(p, w, job.Action.Changes); broken != "" {
			p.s.failf("%s: disrupts %s %s", w.key.Name, job.Action.Changes[0].Pod.Name, broken)
		}
	}
}
