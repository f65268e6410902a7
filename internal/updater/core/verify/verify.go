// Package verify judges pods at a new size. One judgement, from one table of signals, serves for a
// disruption until it has an outcome, for the whole workload through probation, and for an experiment.
package verify

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/method"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Findings is what a look at the pods has found, beside the workload's next state.
type Findings struct {
	// Outcomes are those of the disruptions that have ended.
	Outcomes []model.Outcome
	// Landed holds those whose replacement has turned Ready, and Survived a trial that is over.
	Landed, Survived []ledger.Landing
	// Checks are the disruptions to ask the API server about, and Undos those to take back.
	Checks, Undos []model.Change
	// Retire is the one detached pod that is to be evicted, if any. The next must count without it.
	Retire *model.Change
	// Survey is the run of the policies' checks that is due, if any.
	Survey *model.Survey
	// Missed means that the cache has not shown a disruption that was made.
	Missed bool
	model.Clock
}

// Run follows each disruption under way, and then watches probation.
func Run(f model.Facts) (model.State, Findings) {
	if canary, ok := adopted(f); ok {
		return run(withCanary(f, canary))
	}
	if m := &f.Memory; model.AtRest(f.Stored) && m.WellSince == nil && m.Checked.Asked.Occasion == 0 {
		return f.State, Findings{Clock: f.Clock()}
	}
	return run(f)
}

func run(f model.Facts) (model.State, Findings) {
	f.State = f.Clone()
	found := Findings{Clock: f.Clock()}
	var ended []types.UID
	var soaked model.Progress
	for i := range f.Stored.Disruptions {
		d := model.Progress{Disruption: f.Stored.Disruptions[i], Clock: f.Clock()}
		d.Track = f.Memory.Tracks[d.UID]
		follow(&f, &d)
		over := d.Outcome != ""
		if d.Phase == v1alpha1.PhaseUndoing {
			over = found.undo(f, &d)
		}
		found.note(f, d)
		if d.Soaked && d.Outcome == "" {
			soaked = d
		}
		f.Stored.Disruptions[i] = d.Disruption
		model.Put(&f.Memory.Tracks, d.UID, d.Track)
		for _, e := range append(d.Events, ending(f, d)...) {
			f.Take(e)
		}
		if over {
			ended = append(ended, d.UID)
			delete(f.Memory.Tracks, d.UID)
		}
	}
	f.Stored.Disruptions = model.Without(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return slices.Contains(ended, d.UID) })
	if f.Stored.Disruptions != nil {
		f.Stored.Seen = f.Watermark()
	}
	if p := f.Stored.Proven; p != nil && (f.RollingOut || found.Reached(p.Until.Time)) {
		f.Take(model.Event{Kind: model.ProofLapsed})
	}

	watch(&f, &found.Clock)
	found.Survey = planSurvey(&f, soaked, &found.Clock)
	trying := slices.ContainsFunc(f.Stored.Disruptions, model.TriesCut)
	switch t := f.Stored.Trial; {
	case t == nil:
	case !trying && !f.TargetHidden() && found.Overdue(t.Until.Time):
		found.Survived = []ledger.Landing{{StartedAt: t.Since.Time, Admitted: true}}
		fallthrough
	case f.Failing().Set(), f.CheckHold().Set() && found.Reached(t.Until.Time), f.TargetHidden() && found.Reached(t.Until.Add(f.Config.ReplacementTimeout)):
		f.Take(model.Event{Kind: model.TrialEnded})
	}
	return f.State, found
}

func (found *Findings) note(f model.Facts, d model.Progress) {
	found.WakeAt(d.Next)
	found.Missed = found.Missed || d.Missed
	if d.Ask {
		pod := &pods.Pod{Namespace: f.VPA.Namespace, Name: d.Pod, UID: d.UID}
		found.Checks = append(found.Checks, model.Change{Pod: pod, Method: d.Method, Size: model.Admitted(d.Disruption)})
	}
	if d.Retire && found.Retire == nil {
		found.Retire = &model.Change{Pod: f.Pod(d.UID), Method: d.Method, Size: model.Latest(d.Disruption), Replacement: d.Subject}
	}
	if d.ReadEvents {
		found.Checks = append(found.Checks, model.Change{Pod: d.Subject})
	}
	if d.Method == v1alpha1.MethodAdopt {
		return
	}
	if slices.ContainsFunc(d.Events, func(e model.Event) bool { return e.Kind == model.Landed }) {
		found.Landed = append(found.Landed, ledger.Landing{StartedAt: d.At.Time, Admitted: method.Of(d.Method).Replaces()})
	}
	if d.Outcome != "" && f.Config.On(model.GuardVerification) {
		found.Outcomes = append(found.Outcomes, d.Outcome)
	}
}

// follow takes a disruption through as many phases as the snapshot allows.
func follow(f *model.Facts, d *model.Progress) {
	d.Stall, d.Missed = model.Hold{}, false
	if d.Phase == v1alpha1.PhaseUndoing {
		return
	}
	if !method.Shown(*f, d.Disruption) {
		awaitCache(*f, d)
		return
	}
	model.Advance(&d.Disruption, v1alpha1.PhaseApplying)
	switch {
	case !f.Config.On(model.GuardVerification):
		d.Outcome = model.Abandoned
	case !f.TargetHidden():
		method.Of(d.Method).Follow(*f, d)
	}
	if p := d.Subject; p != nil {
		if p.UID == d.UID && (d.Phase == v1alpha1.PhaseApplying || f.Memory.Counts[p.UID].Base == nil) {
			// What it did at its old size does not count, and a new leader cannot tell that apart.
			model.Put(&f.Memory.Counts, p.UID, model.Counts{Base: p})
		}
		grew := p.UID == d.UID && d.Phase == v1alpha1.PhaseApplying && sizing.Grows(d.From, p.Size, sizing.Rounding)
		if grew && !d.WasReady && f.Stored.Experiment() == nil && f.Config.On(model.GuardRescue) {
			model.Put(&f.Memory.Grown, p.UID, model.Grown{At: f.Now, LastExit: p.LastExit()})
		}
		model.Advance(&d.Disruption, v1alpha1.PhaseStarting)
		checkHealth(f, d)
	}
	method.Of(d.Method).Conclude(f, d)
}

// awaitCache handles a disruption that the cache does not show: it was never made,
// someone has reverted it, or the cache is stale. Only the API server can tell which.
func awaitCache(f model.Facts, d *model.Progress) {
	p := f.Pod(d.UID)
	if d.CheckedAt.IsZero() && p != nil {
		// A leader before us may have its call on the wire even now.
		d.CheckedAt = f.Now
	}
	switch {
	case p == nil:
	case d.Reverted:
		d.Fail(model.Holdf(v1alpha1.ReasonResourcesNotApplied, "pod %s was given %s, and something has set it to %s",
			p.Name, sizing.Describe(model.Admitted(d.Disruption)), sizing.Describe(p.Spec)))
	case d.Phase != v1alpha1.PhaseRequested:
		d.Ask = d.Reached(d.AskedAt.Add(model.SecondTry))
	case d.DoneAt.IsZero():
		d.Ask = d.Reached(d.CheckedAt.Add(model.CallTimeout))
	default:
		d.Ask = d.AskedAt.Before(d.DoneAt) && d.Reached(d.DoneAt.Add(f.Config.StaleAfter/2)) || d.Reached(d.CheckedAt.Add(model.CallTimeout))
		d.Missed = d.Reached(d.DoneAt.Add(f.Config.StaleAfter)) && !d.AskedAt.Before(d.DoneAt) && (d.Generation == 0 || p.Generation == d.Generation)
	}
}

// undo asks for a change to be taken back, and reports whether that is over.
func (found *Findings) undo(f model.Facts, d *model.Progress) bool {
	p := f.Pod(d.UID)
	if p == nil || !p.Live() || d.Final {
		return !f.TargetHidden()
	}
	change, over := method.Of(d.Method).Undo(f, *d, p, &d.Clock)
	if change != nil && d.Reached(d.UndoneAt.Add(model.CallTimeout)) {
		found.Undos = append(found.Undos, *change)
	}
	return over
}

// ending returns what a disruption's outcome means for its workload.
func ending(f model.Facts, d model.Progress) []model.Event {
	harm := model.Harm{Why: model.Hold{Reason: v1alpha1.Reason(d.Outcome), Message: d.Evidence}, Size: model.Latest(d.Disruption), Good: d.Good, Experiment: d.Experiment}
	switch p := d.Subject; {
	case d.Role == v1alpha1.RoleRescue && d.Evidence == "":
		return nil
	case d.Outcome == model.Verified:
		passed := model.Event{Kind: model.Passed, Of: d.Disruption, Size: model.Admitted(d.Disruption)}
		if p != nil {
			passed.Size = p.Given(passed.Size)
		}
		return []model.Event{passed}
	case d.Outcome != "" && d.Evidence == "" && d.GivenUp == "" && d.Role == v1alpha1.RoleCanary && f.Standing() == model.HalfOpen:
		return []model.Event{{Kind: model.ProbeLost}}
	case d.Evidence == "":
		return nil
	case d.Role == v1alpha1.RoleRollback:
		return []model.Event{{Kind: model.RollbackFailed, Harm: harm}}
	default:
		return []model.Event{{Kind: model.Failed, Harm: harm, Of: d.Disruption}}
	}
}
