package verify

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// watchExperiment judges a size by how the template that failed fares at the approved one.
func watchExperiment(f *model.Facts, clock *model.Clock) (model.Event, bool) {
	experiment, b := f.Stored.Experiment(), &f.Stored.Breaker
	if experiment == nil {
		f.Memory.Witnesses = nil
		return model.Event{}, false
	}
	if !f.SeesAllPods() {
		return model.Event{}, false
	}
	// It must outlast the failure.
	soak, checked := f.Soak(model.Group{}), byCheck(*f) && f.Policies.Checks() != nil
	witnesses, well := Witnesses(*f), false
	for _, p := range witnesses {
		seen := f.Memory.Witnesses[p.UID]
		if !p.Ready || !p.Live() {
			seen.ReadyAt = time.Time{}
		} else if seen.ReadyAt.IsZero() {
			seen.First, seen.ReadyAt = cmp.Or(seen.First, p), f.Now
		}
		model.Put(&f.Memory.Witnesses, p.UID, seen)
		if failsToo(*f, p, seen.First, clock) || checkOf(*f, p, model.OnWitness, b.OpenedAt.Time) != "" {
			return model.Event{Kind: model.SizeCleared}, true
		}
		passes := !checked || f.Memory.Checked.Says(model.ChecksPassed, model.OnWitness, p.UID)
		well = well || passes && !seen.ReadyAt.IsZero() && clock.Reached(seen.ReadyAt.Add(soak)) || p.RunsOnce && p.Phase == corev1.PodSucceeded
	}
	if e, ok := checkedExperiment(*f); ok && checked {
		return e, true
	}
	if well {
		return model.Event{Kind: model.SizeConvicted}, true
	}
	sig := signalOf(b.Cause)
	// Pods that have come up after all, and stayed so, are no evidence against their size.
	gone := witnesses == nil && !slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool {
		return model.TemplateOf(p) == experiment.Template && (!f.Healthy(p) || !clock.Reached(p.ReadySince.Add(max(soak, f.Config.ReplacementTimeout))))
	})
	switch plain := sig != nil && !sig.common && !sig.growth && !byCheck(*f); {
	case gone && f.Stored.Disruptions == nil && f.Missing() == 0 && !plain:
		return model.Event{Kind: model.SizeCleared}, true
	case experiment.Quiet && plain && !slices.ContainsFunc(witnesses, placed) && f.Stored.Disruptions == nil &&
		(f.Untouchable() || clock.Reached(b.OpenedAt.Add(f.Config.CanarySoak+model.CallTimeout))):
		return model.Event{Kind: model.AlarmRaised}, true
	default:
		return model.Event{}, false
	}
}

func placed(p *pods.Pod) bool { return p.Scheduled && !p.Rejected }

// failsToo reports whether a pod at the approved size shows a signal of harm.
func failsToo(f model.Facts, p, first *pods.Pod, clock *model.Clock) bool {
	began := f.Stored.Breaker.OpenedAt.Time
	s := &suspect{
		Pod: p, base: &pods.Pod{}, ran: f.Now.Sub(began), earlier: []v1alpha1.Size{f.Approved()},
		usual: f.Stored.Experiment().Usual, watched: throughProbation, overdue: downTooLong(f, p, began, clock),
	}
	if p.Generation > 1 {
		// It was resized, and what it did until it was Ready again may be the failed size's doing.
		if s.base = first; first == nil {
			return s.overdue
		}
		for _, t := range first.Troubles {
			s.since = slices.MaxFunc([]time.Time{s.since, t.ExitAt.Add(time.Second), t.OOMAt.Add(time.Second)}, time.Time.Compare)
		}
	}
	found := s.examine()
	// A pod that finds no room has not shown how it runs.
	cause := signalOf(f.Stored.Breaker.Cause)
	return found != nil && found.reason.State() == v1alpha1.StateOpen && (!found.growth || cause != nil && cause.growth)
}

// Witnesses returns the pods of an experiment's template that have got the approved size since it began.
func Witnesses(f model.Facts) (found []*pods.Pod) {
	experiment := f.Stored.Experiment()
	if experiment == nil {
		return nil
	}
	for _, p := range f.Pods {
		since := p.Generation > 1 || !p.Created.Before(experiment.Born.Time)
		approved := !f.AtApproved(p.Shape).Changes && !p.Resizing()
		// Each run of a CronJob has an owner of its own.
		same := model.TemplateOf(p) == experiment.Template || p.RunsOnce
		if since && same && approved && !p.Terminating && !f.Unreachable(p) && p.Down().End != pods.EndedByCluster {
			found = append(found, p)
		}
	}
	return found
}
