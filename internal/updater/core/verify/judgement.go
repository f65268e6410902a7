package verify

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// verdict is what a pod says of its size. It is zero for one that shows no signal.
type verdict int

const (
	// pending means that it shows a signal, which its peers may be about to show too.
	pending verdict = iota + 1
	// excused means that it shows one that the size cannot have caused.
	excused
	// suspected means that the size may be the cause. How a pod fares at the earlier one will tell.
	suspected
	// convicted means that the signal speaks for itself.
	convicted
)

// judgement is the one answer about a pod at a size, be it a canary, on probation, or a witness.
type judgement struct {
	verdict
	// finding is set from excused on.
	finding
	// controls counts the pods at the earlier size, and shared means that they suffer too.
	controls int
	shared   bool
}

func (j judgement) blames() bool { return j.verdict >= suspected }

// judge compares a suspect with its past and with the pods at the earlier size.
func judge(f *model.Facts, s *suspect, clock *model.Clock) (j judgement) {
	counts, known := f.Memory.Counts[s.UID]
	s.base = cmp.Or(counts.Base, &pods.Pod{})
	s.victims = f.Preempted(s.Pod, s.since)
	if s.Ready && s.Live() && s.Troubles == nil && s.Dropped == nil && !s.Resizing() && s.victims == nil && s.check == "" {
		if known {
			f.Memory.Counts[s.UID] = model.Counts{Base: counts.Base}
		}
		return j
	}
	j.controls, j.shared = peers(*f, s.Pod, s.earlier[0], clock)
	if !known && s.Ready && exitedToo(*f, s.Pod, s.earlier[0]) {
		// A leader before us has seen that outage.
		counts.Base, s.base = s.Pod, s.Pod
	}
	switch since := cmp.Or(counts.SharedAt, f.Now); {
	case !j.shared:
		counts.SharedAt = time.Time{}
	case s.patience == 0 || !clock.Reached(since.Add(s.patience)):
		// What it has done so far was an outage.
		counts, s.base = model.Counts{Base: s.Pod, SharedAt: since}, s.Pod
	default:
		j.shared = false
	}
	on := f.Stored.Probation
	cleared := on != nil && on.Cleared == model.TemplateOf(s.Pod)
	if s.comparable = s.comparable && !j.shared && !cleared; on != nil && s.Troubles != nil {
		countAlike(*f, s, on.Since.Time)
	}
	if found := s.examine(); found != nil {
		j.finding = *found
		j.verdict = weigh(*f, *s, j, cleared)
	}
	if j.verdict != suspected || !j.common || j.controls == 0 {
		counts.SuspectAt = time.Time{}
	} else if counts.SuspectAt = cmp.Or(counts.SuspectAt, f.Now); !clock.Overdue(counts.SuspectAt.Add(model.SecondTry)) {
		j.verdict = pending
	}
	if known || counts != (model.Counts{}) {
		model.Put(&f.Memory.Counts, s.UID, counts)
	}
	return j
}

func weigh(f model.Facts, s suspect, j judgement, cleared bool) verdict {
	switch {
	case j.good == nil:
		return excused
	case j.reason == v1alpha1.ReasonOOMKilled && !lowersMemory(j.good, s.Spec, sizing.Significant) && killedToo(f, s.Pod, j.good):
		return excused
	case j.common:
		return suspected
	case j.reason == v1alpha1.ReasonUnschedulable && !s.standsIn && cleared:
		return excused
	// The cluster may be full for any pod.
	case j.reason == v1alpha1.ReasonUnschedulable && !s.standsIn:
		return suspected
		// An outage or a deploy would fail the check at any size, and no pod of that template has the old one to show that.
	case j.reason == v1alpha1.ReasonCheckFailed && !s.standsIn && !slices.ContainsFunc(f.Pods, func(p *pods.Pod) bool {
		return model.TemplateOf(p) == model.TemplateOf(s.Pod) && slices.Contains(f.Memory.Checked.Answered.Old, p.Name) && f.Memory.Checked.Answered.OldAt.IsZero()
	}):
		return suspected
	default:
		return convicted
	}
}

// harm returns what a judgement that blames the size asks of the workload.
func (j judgement) harm(f model.Facts, s suspect) model.Harm {
	h := model.Harm{Why: model.Hold{Reason: j.reason, Message: j.text}, Size: s.Size, Good: f.Survivable(j.takenBack(f.Approved(), s.Spec)), Born: s.Created}
	if j.verdict == suspected {
		// No pod would count as a witness after one that is dated in the future.
		born := slices.MinFunc([]time.Time{s.Created, f.Now.Truncate(time.Second)}, time.Time.Compare)
		h.Experiment = &v1alpha1.Experiment{
			Template: model.TemplateOf(s.Pod), Born: metav1.NewTime(born), Usual: s.usual, SpreadSeconds: int32(spread(f, s).Seconds()),
		}
	}
	return h
}

// spread returns for how long the pods at a suspect's size have been failing.
func spread(f model.Facts, s suspect) (longest time.Duration) {
	for _, p := range f.Pods {
		if first := p.Drops().First; !first.IsZero() && sizing.Same(p.Size, s.Size) {
			longest = max(longest, min(f.Now.Sub(first), s.ran))
		}
	}
	return min(longest, f.Config.ReplacementTimeout)
}
