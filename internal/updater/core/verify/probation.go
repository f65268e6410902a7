package verify

import (
	"cmp"
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// watchProbation looks for a size that fails after it was verified.
func watchProbation(f *model.Facts, clock *model.Clock) (model.Event, bool) {
	on := f.Stored.Probation
	if on == nil {
		return model.Event{}, false
	}
	// If it ran out while no updater looked, pods that are failing now still count for a while.
	watched, over := throughProbation, clock.Reached(on.Until.Time)
	unseen := over && on.Until.Time.Before(f.World.FreshSince) && !clock.Reached(f.World.FreshSince.Add(f.Config.ReplacementTimeout))
	if over && !unseen {
		watched = untilStarted
		if f.SeesAllPods() && !startUnproven(*f) {
			return model.Event{Kind: model.ProbationEnded}, true
		}
	}
	if f.Stored.Experiment() != nil {
		return model.Event{}, false
	}
	for _, p := range f.Pods {
		if !onProbation(*f, *on, p) || unseen && f.Healthy(p) || watched == untilStarted && !restartedSince(p, on.Since.Time) {
			continue
		}
		s := lateSuspect(f, *on, p, clock)
		s.watched = watched
		found, _ := examine(f, s, clock)
		// A pod may preempt at any size, so it takes clear growth.
		if found == nil || found.good == nil || found.growth && (f.Tripped() || !sizing.Grows(on.From, p.Size, sizing.Significant)) {
			continue
		}
		doubted := inDoubt(*f, *on, *s, *found)
		if doubted {
			// A witness that fails in another container would clear the size.
			found.container = ""
		}
		good := found.takenBack(f.Approved(), p.Spec)
		if f.Stored.Rollback != nil && sizing.Same(f.Approved(), good) {
			// The rollback deals with it.
			continue
		}
		if found.reason == v1alpha1.ReasonUnschedulable && f.Stored.Recent != nil && fitsElsewhere(*f, p) {
			// It waits in the place of a sibling that has taken the room of our eviction.
			continue
		}
		// Started is by the same clock as the evidence, and Created is not.
		at := cmp.Or(found.at, f.Now)
		harm := model.Harm{Why: model.Holdf(found.reason, "%s, during probation", found.text), Size: p.Size, Good: good, Late: true, Born: p.Created, Usual: on.Usual}
		if !found.growth {
			harm.After = max(min(at.Sub(p.Started), at.Sub(on.Since.Time), f.Config.Probation), 0)
		}
		if doubted {
			if f.Config.On(model.GuardRollback) {
				harm.Template = model.TemplateOf(p)
			} else if found.common || found.growth {
				// With no rollback, no experiment can tell.
				continue
			}
		}
		return model.Event{Kind: model.Failed, Harm: harm}, true
	}
	return model.Event{}, false
}

// onProbation reports whether what a pod shows may be held against its size.
func onProbation(f model.Facts, on v1alpha1.Probation, p *pods.Pod) bool {
	over := !p.Live() && (p.Rejected || p.Created.Before(on.Since.Truncate(time.Second)) && p.Down().End != pods.EvictedForMemory && !restartedSince(p, on.Since.Time))
	if p.Deleted() || over || f.Verifying(p) || f.Unreachable(p) || sizing.Same(on.From, p.Size) {
		return false
	}
	// A pod that no webhook has sized, and nobody has resized, has its template's size.
	return (p.Sized || p.Generation != 1) && (on.Cleared == "" || on.Cleared != model.TemplateOf(p))
}

func fitsElsewhere(f model.Facts, p *pods.Pod) bool {
	return slices.ContainsFunc(f.Pods, func(o *pods.Pod) bool { return o.Live() && o.Ready && sizing.Same(o.Size, p.Size) })
}

func restartedSince(p *pods.Pod, t time.Time) bool {
	return slices.ContainsFunc(p.Troubles, func(c pods.Trouble) bool { return c.ExitAt.After(t) })
}

func lateSuspect(f *model.Facts, on v1alpha1.Probation, p *pods.Pod, clock *model.Clock) *suspect {
	older := p.Generation > 1 || p.Created.Before(on.Since.Truncate(time.Second))
	if counts := f.Memory.Counts[p.UID]; older && counts.Base == nil {
		// Its counts are not all of this size.
		counts.Base = p
		model.Put(&f.Memory.Counts, p.UID, counts)
	}
	return &suspect{
		Pod: p, check: checkOf(*f, p, model.InProbation, on.Since.Time), since: on.Since.Time, ran: min(f.Now.Sub(on.Since.Time), f.Now.Sub(p.Created)),
		earlier: []v1alpha1.Size{on.From}, usual: on.Usual, patience: f.Config.ReplacementTimeout, overdue: downTooLong(*f, p, on.Since.Time, clock),
		// A pod that runs once fails for many reasons.
		comparable: p.Live() || ranAtBoth(on, p),
	}
}

// downTooLong reports whether a pod has been unready for longer than a replacement may be.
func downTooLong(f model.Facts, p *pods.Pod, since time.Time, clock *model.Clock) bool {
	if !p.Live() || p.Ready {
		return false
	}
	down := cmp.Or(p.Drops().Last, p.Down().Since, p.Created)
	return clock.Overdue(down.Add(f.Config.ReplacementTimeout)) && clock.Overdue(since.Add(f.Config.ReplacementTimeout))
}

func ranAtBoth(on v1alpha1.Probation, p *pods.Pod) bool {
	return slices.Contains(on.Templates, model.TemplateOf(p))
}

// inDoubt reports whether only a pod at the old size can show that the size is the cause.
func inDoubt(f model.Facts, on v1alpha1.Probation, s suspect, found finding) bool {
	if found.growth {
		// The cluster may be full for any pod.
		return found.reason == v1alpha1.ReasonUnschedulable
	}
	if asked := &f.Memory.Checked.Answered; found.reason == v1alpha1.ReasonCheckFailed && (asked.Old == nil || !asked.OldAt.IsZero()) {
		// An outage would fail the check at any size, and no pod at the old one is left to show that.
		return true
	}
	neverWell := found.reason == v1alpha1.ReasonNeverReady && s.Dropped == nil && s.Generation <= 1
	return !ranAtBoth(on, s.Pod) || neverWell || found.common && !f.Memory.Counts[s.UID].SharedAt.IsZero()
}

// startUnproven reports whether pods run with less CPU than they started with, and
// none has started with that little. Their next restart may be their last.
func startUnproven(f model.Facts) bool {
	on, cut := f.Stored.Probation, false
	for _, p := range f.Pods {
		if !p.Live() || !sizing.GainsCPU(p.Size, on.From, sizing.Significant) {
			continue
		}
		if p.Ready && (p.Generation <= 1 || restartedSince(p, on.Since.Time)) {
			return false
		}
		cut = cut || p.Generation > 1
	}
	return cut
}
