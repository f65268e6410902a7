package verify

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// mostPods keeps a query short. They are a sample of the rest.
const mostPods = 100

// planSurvey returns the run of the policies' checks that is due, or nil. soaked is the
// canary that waits for one, if any.
func planSurvey(f *model.Facts, soaked model.Progress, clock *model.Clock) *model.Survey {
	checks, m := f.Policies.Checks(), &f.Memory.Checked
	hasCanary := slices.ContainsFunc(f.Stored.Disruptions, func(d v1alpha1.Disruption) bool { return d.Role == v1alpha1.RoleCanary })
	var s *model.Survey
	switch on := f.Stored.Probation; {
	case checks == nil:
	// A pod that is resized keeps its name, and so its data from the old size.
	case soaked.Soaked && soaked.Subject.Generation > 1 && !clock.Reached(soaked.ReadyAt.Add(policy.Reach(checks))):
		return nil
	case soaked.Soaked:
		s = surveyOf(*f, model.AfterSoak, []*pods.Pod{soaked.Subject}, soaked.From, oldPod(soaked), soaked.At.Time)
	case hasCanary:
		return nil
	case byCheck(*f):
		s = experimentSurvey(*f, clock)
	case on != nil && f.Now.Before(on.Until.Time) && f.Stored.Rollback == nil:
		watched := slices.DeleteFunc(slices.Clone(f.Pods), func(p *pods.Pod) bool { return !onProbation(*f, *on, p) })
		s = surveyOf(*f, model.InProbation, soakedPods(*f, watched, clock), on.From, on.OldPod, on.Since.Time)
		if s == nil && m.Verdict == model.ChecksUnanswered {
			// The loss of the pod that was asked about is no answer, and no ground for another canary.
			return nil
		}
	}
	if s == nil {
		*m = model.Checked{}
		return nil
	}
	newCanary := s.Occasion == model.AfterSoak && (m.Asked.Occasion != s.Occasion || !slices.Equal(m.Asked.Pods, s.Pods))
	if !newCanary && !clock.Reached(m.Asked.At.Add(max(f.Config.CanarySoak, model.SecondTry))) {
		return nil
	}
	s.Checks = checks
	return s
}

// oldPod names the pod that a canary has replaced, if any.
func oldPod(d model.Progress) string {
	if d.Method == v1alpha1.MethodAdopt {
		return ""
	}
	return d.Pod
}

func experimentSurvey(f model.Facts, clock *model.Clock) *model.Survey {
	alone := surveyOf(f, model.OnWitness, soakedPods(f, Witnesses(f), clock), nil, "", time.Time{})
	suspects := slices.DeleteFunc(slices.Clone(f.Pods), func(p *pods.Pod) bool {
		return model.TemplateOf(p) != f.Stored.Experiment().Template || p.Has(f.Approved())
	})
	both := surveyOf(f, model.BesideWitness, soakedPods(f, suspects, clock), nil, "", time.Time{})
	if alone == nil || both == nil {
		return alone
	}
	both.Old = alone.New
	return both
}

// checkedExperiment returns the verdict of an experiment that has had pods of both sizes to compare.
func checkedExperiment(f model.Facts) (model.Event, bool) {
	switch c := &f.Memory.Checked; {
	case c.Answered.Occasion != model.BesideWitness || c.Answered.At.Before(f.Stored.Breaker.OpenedAt.Time):
	case c.Verdict == model.ChecksFailed && c.Times > 1:
		return model.Event{Kind: model.SizeConvicted}, true
	case c.Verdict == model.ChecksPassed:
		return model.Event{Kind: model.SizeCleared}, true
	}
	return model.Event{}, false
}

// byCheck reports whether an experiment is under way that a check has begun.
func byCheck(f model.Facts) bool {
	return f.Stored.Experiment() != nil && f.Stored.Breaker.Cause == v1alpha1.ReasonCheckFailed
}

// soakedPods leaves out those that are still warming up.
func soakedPods(f model.Facts, all []*pods.Pod, clock *model.Clock) []*pods.Pod {
	return slices.DeleteFunc(all, func(p *pods.Pod) bool {
		since, warmUp := slices.MaxFunc([]time.Time{p.ReadySince, f.Memory.WellSince[p.UID]}, time.Time.Compare), f.Config.CanarySoak
		if p.Generation > 1 && f.Stored.Experiment() != nil {
			warmUp = max(warmUp, policy.Reach(f.Policies.Checks()))
		}
		return !p.Live() || !p.Ready || p.Resizing() || !clock.Reached(since.Add(warmUp))
	})
}

// surveyOf compares pods with those at an old size, or else with one that had it at a time.
func surveyOf(f model.Facts, occasion model.Occasion, subjects []*pods.Pod, old v1alpha1.Size, gone string, then time.Time) *model.Survey {
	if len(subjects) == 0 {
		return nil
	}
	s := &model.Survey{Occasion: occasion, At: f.Now}
	for _, p := range subjects[:min(len(subjects), mostPods)] {
		s.New, s.Pods = append(s.New, p.Name), append(s.Pods, p.UID)
	}
	for _, p := range f.Pods {
		if old != nil && p.Live() && p.Ready && sizing.Same(old, p.Size) && !slices.Contains(subjects, p) && len(s.Old) < mostPods {
			s.Old = append(s.Old, p.Name)
		}
	}
	if s.Old == nil && gone != "" {
		s.Old, s.OldAt = []string{gone}, then
	}
	return s
}

// Weigh returns what is known of the checks once the last survey has come back.
func Weigh(was model.Checked, results []model.Comparison) model.Checked {
	s := &was.Asked
	if len(results) != len(s.Checks) {
		return was
	}
	now := model.Checked{Asked: *s, Answered: *s, Verdict: model.ChecksPassed, Since: s.At, Times: 1}
	for i, r := range results {
		check := &s.Checks[i]
		verdict, why, shared := weighCheck(*s, *check, r, slices.Contains(was.Shared, check.Name))
		if shared {
			now.Shared = append(now.Shared, check.Name)
		}
		if verdict == model.ChecksFailed && now.Verdict != verdict || now.Verdict == model.ChecksPassed {
			now.Verdict, now.Why = verdict, why
		}
	}
	if now.Verdict == was.Verdict && s.Occasion == was.Answered.Occasion {
		now.Since, now.Times = was.Since, was.Times+1
	}
	return now
}

// weighCheck blames the new size only for what the old one does not suffer. shared
// means that both fail, and stays set once the old pods are gone.
func weighCheck(s model.Survey, check policy.Check, r model.Comparison, wasShared bool) (_ model.CheckVerdict, why string, shared bool) {
	subject := "pod " + s.New[0]
	if len(s.New) > 1 {
		subject = fmt.Sprintf("%d pods at the new size", len(s.New))
	}
	why = fmt.Sprintf("check %s gives %.4g for %s, above its max of %v", check.Name, r.New.Value, subject, check.Max)
	gone := s.Old == nil || !s.OldAt.IsZero()
	switch {
	case r.New.Problem != "":
		return model.ChecksUnanswered, fmt.Sprintf("check %s has no answer for %s: %s", check.Name, subject, r.New.Problem), wasShared
	case r.New.Value <= check.Max:
		return model.ChecksPassed, "", false
	case gone && wasShared && s.Occasion != model.OnWitness:
		return model.ChecksPassed, "", true
	// With nothing to compare with, an experiment follows.
	case s.Old == nil, s.Occasion != model.AfterSoak && gone && r.Old.Empty:
		return model.ChecksFailed, why, s.Occasion == model.OnWitness
	case r.Old.Problem != "":
		return model.ChecksUnanswered, why + ", and has no answer for the old size: " + r.Old.Problem, wasShared
	}
	why += fmt.Sprintf(", and %.4g at the old size", r.Old.Value)
	switch {
	case r.Old.Value <= check.Max:
		return model.ChecksFailed, why, false
	case r.New.Value > r.Old.Value+math.Abs(r.Old.Value)*sizing.Significant:
		return model.ChecksUnanswered, why + ", so the size may be making a fault worse", true
	default:
		return model.ChecksPassed, "", true
	}
}

// failedCheck is the signal of checks that have failed. Its evidence is put there by whoever knows the occasion.
func failedCheck(s suspect) []evidence {
	if s.check == "" {
		return nil
	}
	return []evidence{{text: s.check}}
}

func changes(from, to v1alpha1.Size, share float64) bool { return !sizing.Near(from, to, share) }

// checkOf returns why a pod has failed the checks, often enough for the occasion and since a time.
func checkOf(f model.Facts, p *pods.Pod, on model.Occasion, since time.Time) string {
	c := &f.Memory.Checked
	if !c.Says(model.ChecksFailed, on, p.UID) || c.Answered.At.Before(since) || on != model.AfterSoak && c.Times < 2 {
		return ""
	}
	return c.Why
}
