package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// rule is one thing that a policy asks. Its figures are fixed, so that the checks need none of the product's code.
type rule string

const (
	// inWindows allows disruptions in the first 20 minutes of each hour.
	inWindows rule = "windows"
	// frozen freezes from freezeFrom to freezeUntil.
	frozen rule = "freeze"
	// inSteps lets a request fall by stepPercent.
	inSteps rule = "steps"
	// underHPA respects an HPA on CPU.
	underHPA rule = "hpa"
	// primaryLast puts each workload's first pod last.
	primaryLast rule = "last"
	// checked has a check that small pods fail, and unanswered one that has no data.
	checked    rule = "check"
	unanswered rule = "check-no-data"
	// checkOutage has that check fail at every size.
	checkOutage rule = "check-outage"
	invalid     rule = "invalid"
)

const (
	windowLength            = 20 * time.Minute
	freezeFrom, freezeUntil = 10 * time.Minute, 40 * time.Minute
	stepPercent             = 30
)

var primary = map[string]string{"role": "primary"}

// govern gives every workload one policy with these rules, or with none takes it away.
func (s *Sim) govern(rules ...rule) {
	s.rules, s.policies = rules, nil
	if rules != nil {
		p := &policy.Policy{Name: "policy", Zone: time.UTC, RespectHPA: s.asks(underHPA)}
		var windows []policy.Window
		for hour := time.Duration(0); s.asks(inWindows) && hour < 24*time.Hour; hour += time.Hour {
			windows = append(windows, policy.Window{Days: [7]bool{true, true, true, true, true, true, true}, Start: hour, End: hour + windowLength})
		}
		p.Windows = policy.WeekOf(windows...)
		if s.asks(frozen) {
			p.Freezes = []policy.Freeze{{From: epoch.Add(freezeFrom), Until: epoch.Add(freezeUntil)}}
		}
		if s.asks(inSteps) {
			p.MaxShrink = map[corev1.ResourceName]int{corev1.ResourceCPU: stepPercent, corev1.ResourceMemory: stepPercent}
		}
		if s.asks(primaryLast) {
			p.Last = labels.SelectorFromSet(primary)
		}
		if s.asks(checked) || s.asks(unanswered) || s.asks(checkOutage) {
			p.Checks = []policy.Check{{Name: "errors", Max: 0.5}}
		}
		if s.asks(invalid) {
			p.Problem = "no such zone"
		}
		s.policies = policy.Set{p}
	}
	for _, w := range s.workloads {
		w.changed()
	}
}

func (s *Sim) asks(r rule) bool { return slices.Contains(s.rules, r) }

func (s *Sim) scalers() []model.Scaler {
	if !s.asks(underHPA) {
		return nil
	}
	return []model.Scaler{{HPA: "hpa", Resource: corev1.ResourceCPU}}
}

// measure is Prometheus. It knows nothing of pods that have gone.
func (w *workload) measure(survey *model.Survey) []model.Comparison {
	read := func(names []string) model.Reading {
		r := model.Reading{Problem: "no data", Empty: true}
		for _, p := range w.pods {
			if slices.Contains(names, p.Name) && !w.s.asks(unanswered) && r.Value == 0 {
				if r = (model.Reading{}); small(p.Size) || w.s.asks(checkOutage) {
					r.Value = 1
				}
			}
		}
		return r
	}
	c := model.Comparison{New: read(survey.New), Old: read(nil)}
	if survey.OldAt.IsZero() {
		c.Old = read(survey.Old)
	}
	return []model.Comparison{c}
}

// policyStory has a healthy cluster live under a policy.
func (s *Sim) policyStory() {
	var rules []rule
	for range 1 + s.rng.IntN(3) {
		rules = append(rules, pick(s, inWindows, inWindows, frozen, frozen, inSteps, inSteps, underHPA, primaryLast, primaryLast, checked, unanswered, invalid))
	}
	s.logf("policy %v", rules)
	s.govern(rules...)
	s.watch.calm, s.watch.admits, s.lossy, s.wobbly = !s.asks(checked) && !s.asks(unanswered) && !s.asks(invalid), true, 0, false
	s.populate(1+s.rng.IntN(3), true)
	// A new installation's pins come a moment after its policy.
	s.run(time.Minute)
	for round := range 3 {
		for _, w := range s.workloads {
			s.sometimes(1+s.rng.IntN(2), func() { s.recommend(w, pick(s, sizes...)) })
			s.sometimes(s.rng.IntN(3), pick(s, w.deploy, w.drain, func() { w.scale(2 + s.rng.IntN(4)) }))
			s.sometimes(s.rng.IntN(2), func() {
				s.logf("%s: hold", w.key.Name)
				w.annotate(v1alpha1.AnnotationHold, "true")
				s.after(s.between(0, 4*time.Minute), func() { w.annotate(v1alpha1.AnnotationHold, "") })
			})
		}
		s.sometimes(s.rng.IntN(2+round%2), func() { s.restart(s.between(time.Second, 30*time.Second), 0) })
		s.run(spell)
	}
	s.logf("the policy is deleted")
	s.govern()
}

// withinPolicy checks a disruption.
func withinPolicy(p *process, w *workload, changes []model.Change) string {
	s, status := p.s, p.states[w.key]
	if s.rules == nil || isRollback(status, changes[0]) {
		return ""
	}
	age := s.now.Sub(epoch)
	for _, c := range changes {
		canary := slices.ContainsFunc(status.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == c.Pod.UID && d.Role == v1alpha1.RoleCanary })
		tried := slices.ContainsFunc(w.cached.Pods, func(o *pods.Pod) bool { return o != c.Pod && sizing.Near(c.Size, o.Size, sizing.Significant) })
		var soak time.Duration
		if canary {
			soak = s.cfg.Policy.CanarySoak
		}
		switch {
		case rescues(c):
		case s.asks(invalid):
			return "under a policy that is not understood"
		case s.asks(inWindows) && age%time.Hour+soak > windowLength:
			return "outside the window, or too near its end"
		case s.asks(frozen) && age+soak > freezeFrom && age < freezeUntil:
			return "in a freeze, or too near its start"
		case s.asks(primaryLast) && c.Pod.Labels.Has("role") && (len(status.Disruptions) > 1 || canary && !tried):
			return "although it is to go last"
		case !canary && (s.asks(unanswered) || s.asks(checked) && small(c.Size) && !small(c.Pod.Size) && !slices.ContainsFunc(w.history.disruptions, fromSmall)):
			return "although no canary has passed the check"
		case s.asks(unanswered) && slices.ContainsFunc(w.cached.Pods, func(o *pods.Pod) bool { return o.UID == w.history.unanswered && o.Live() }) &&
			w.history.unansweredBy == p && status.Probation != nil && !w.history.unansweredAt.Before(status.Probation.Since.Time) &&
			s.now.Sub(w.history.unansweredAt) < s.cfg.Policy.CanarySoak:
			return "while a check has no answer"
		}
	}
	return ""
}

// fromSmall is a disruption after which the check may have failed at both sizes.
func fromSmall(d *disruption) bool { return small(d.Pod.Size) && !d.rollback }

// given is a size that a pod has got.
type given struct {
	at   time.Time
	size v1alpha1.Resources
}

// admitted checks the size of a new pod.
func (c *checker) admitted(w *workload, p *pods.Pod) {
	s, size := w.s, p.Size[0].Requests
	least, age := w.template[0].Requests, s.now.Sub(epoch)
	cpuKnown, memoryKnown := size.CPU == least.CPU, size.Memory == least.Memory
	for _, g := range w.history.given {
		// Probation is stored only when it has grown by a tenth.
		if s.now.Sub(g.at) > s.cfg.Policy.Probation*8/10 {
			least = v1alpha1.Resources{CPU: min(least.CPU, g.size.CPU), Memory: min(least.Memory, g.size.Memory)}
		}
		// A rollback takes back only what it blames.
		cpuKnown, memoryKnown = cpuKnown || g.size.CPU == size.CPU, memoryKnown || g.size.Memory == size.Memory
	}
	w.history.given = append(w.history.given, given{s.now, size})
	switch {
	case c.off:
	case s.asks(inSteps) && (size.CPU < least.CPU*(100-stepPercent)/100 || size.Memory < least.Memory*(100-stepPercent)/100):
		s.failf("%s gets %v, which is more than a step below any size that has proven itself", p.Name, size)
	case s.asks(underHPA) && size.CPU != w.template[0].Requests.CPU:
		s.failf("%s gets %v, although an HPA scales on its CPU", p.Name, size)
	case s.asks(frozen) && age > freezeFrom+time.Minute && age < freezeUntil && (!cpuKnown || !memoryKnown):
		s.failf("%s gets %v in a freeze, which no pod has had", p.Name, size)
	}
}
