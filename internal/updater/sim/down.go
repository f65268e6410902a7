package sim

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// downBook is the model's books on the pods of one workload that are killed.
type downBook struct {
	// killedAt is the least memory at which each container has been killed, and loops when each pod first was at its size.
	killedAt map[string]int64
	loops    map[types.UID]loop
	// raises holds the times at which more memory was approved, and sizes what that was.
	raises []time.Time
	sizes  []v1alpha1.Size
	// page is what the last step would page for, and pagedBy whose step that was.
	page    decide.Down
	pagedBy *process
}

type loop struct {
	since time.Time
	bound int64
}

// mendedWithin is how long a pod may be killed again and again before it is mended, or someone is paged.
const mendedWithin = 3 * time.Minute

// killed checks that no pod stays down while a size that would mend it is allowed, and that a page says what forbids one.
func (c *checker) killed(w *workload, p *pods.Pod, container string) {
	book, s := &w.history.down, w.s
	bound := sizing.MemoryBound(p.Size, container)
	if least, known := book.killedAt[container]; !known || bound < least {
		model.Put(&book.killedAt, container, bound)
	}
	l := book.loops[p.UID]
	if l.bound != bound || s.updater == nil || s.updater != book.pagedBy || !slices.Contains(w.cached.Pods, p) {
		l = loop{s.now, bound}
		model.Put(&book.loops, p.UID, l)
	}
	// Only where admission works is it plain what may be in the way.
	if c.off || !c.admits || w.vpaGone || p.Ready || s.now.Sub(l.since) < mendedWithin {
		return
	}
	switch forbidden := w.inTheWay(container); {
	case book.page.Pods == 0:
		s.failf("%s stays down for its size, and nobody is paged", p.Name)
	case !slices.Contains(forbidden, book.page.Reason):
		s.failf("%s stays down, and the page blames %s, where only %v may be in the way", p.Name, book.page.Reason, forbidden)
	}
}

// inTheWay returns what truly forbids mending a workload's pods.
func (w *workload) inTheWay(container string) (reasons []v1alpha1.Reason) {
	lately := slices.DeleteFunc(slices.Clone(w.history.down.raises), func(at time.Time) bool { return w.s.now.Sub(at) > model.Day })
	approved := sizing.AmountOf(w.s.store[w.key].Status.Approved.Size, container, "memory")
	for reason, holds := range map[v1alpha1.Reason]bool{
		v1alpha1.ReasonRollbackNeedsDeletion: w.mode == vpav1.UpdateModeInitial,
		v1alpha1.ReasonDoNotDisrupt:          w.doNotDisrupt,
		v1alpha1.ReasonHeld:                  w.vpa.Annotations[v1alpha1.AnnotationHold] != "",
		v1alpha1.ReasonMemoryLeak:            len(lately) >= model.MostRescues,
		v1alpha1.ReasonMemoryCapped:          w.maxAllowed > 0 && !sizing.Above(int64(w.maxAllowed), approved.Request),
	} {
		if holds {
			reasons = append(reasons, reason)
		}
	}
	slices.Sort(reasons)
	return reasons
}

// paged checks that no page is for pods that are well, and that no rescue passes maxAllowed or comes too often.
func (c *checker) paged(by *process, w *workload, d *decide.Decision) {
	book, s := &w.history.down, w.s
	if d.Rescue != nil {
		s.logf("%s: raises to %s", w.key.Name, d.Rescue.To)
		book.raises, book.sizes = append(book.raises, s.now), append(book.sizes, d.State.Stored.Approved.Size)
		if w.maxAllowed > 0 && d.State.Stored.Approved.Size[0].Requests.Memory > w.maxAllowed {
			s.failf("%s is raised past its maxAllowed", w.key.Name)
		}
	}
	was := book.page
	book.page, book.pagedBy = d.Down, by
	switch {
	case d.Down.Reason == was.Reason:
	case d.Down.Pods == 0:
		s.logf("%s: the page ends", w.key.Name)
	default:
		s.logf("%s: PAGE, %s", w.key.Name, d.Down.Reason)
		if was.Pods == 0 {
			c.followPage(w)
		}
	}
}

func (c *checker) followPage(w *workload) {
	// A pod that was looping counts until it has outlasted its last run.
	const well = model.LongestBackoff + 2*maxSkew
	s, book := w.s, &w.history.down
	s.after(time.Minute, func() {
		if book.page.Pods == 0 {
			return
		}
		seen := s.updater == book.pagedBy && s.updater.frozenFor() == 0 && !w.vpaGone && slices.Equal(w.cached.Pods, w.pods)
		live := count(w.pods, (*pods.Pod).Live)
		if seen && !c.off && live >= w.replicas && live == count(w.pods, func(p *pods.Pod) bool { return serving(p) && s.now.Sub(p.ReadySince) > well }) {
			s.failf("%s pages for %s while every pod is well", w.key.Name, book.page.Reason)
		}
		c.followPage(w)
	})
}

// rescuedTo reports whether an amount of memory is one that a rescue has approved, for a container that was killed with less.
func (w *workload) rescuedTo(container string, has amounts) bool {
	killedAt, killed := w.history.down.killedAt[container]
	return killed && w.history.down.raises != nil && max(has.request, has.limit) > killedAt &&
		slices.ContainsFunc(w.history.down.sizes, func(size v1alpha1.Size) bool {
			return near(sizing.AmountOf(size, container, "memory").Request, has.request)
		})
}

func isRescue(status *v1alpha1.Status, change model.Change) bool {
	return status != nil && slices.ContainsFunc(status.Disruptions, func(d v1alpha1.Disruption) bool { return d.UID == change.Pod.UID && d.Role == v1alpha1.RoleRescue })
}

// costsNothing is all that a rescue is held to, beside what people have asked for: it follows a kill, and stops no pod that serves.
func costsNothing(p *process, w *workload, changes []model.Change) string {
	for _, c := range changes {
		grown := slices.ContainsFunc(w.history.disruptions, func(d *disruption) bool { return d.Pod.UID == c.Pod.UID && d.Method == v1alpha1.MethodResize })
		switch {
		case !isRescue(p.states[w.key], c):
			return "beside a rescue"
		case c.Pod.Ready && (c.Method != v1alpha1.MethodResize || w.restarts):
			return "for a rescue, although it serves"
		case w.history.down.killedAt == nil && !grown:
			return "for a rescue, although none was killed"
		case c.Method == v1alpha1.MethodResize && sizing.Shrinks(c.Pod.Size, c.Size, sizing.Rounding):
			return "for a rescue that takes something away"
		}
	}
	return ""
}

// allow sets the most memory that the VPA allows, or with 0 none.
func (w *workload) allow(most v1alpha1.Bytes) {
	vpa := *w.vpa
	if w.maxAllowed, vpa.Spec.ResourcePolicy = most, nil; most > 0 {
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
			{ContainerName: "*", MaxAllowed: sizing.List(v1alpha1.Resources{Memory: most})},
		}}
	}
	w.setVPA(&vpa)
	w.changed()
}

// peak has a workload need more than it has, perhaps more than it may have or than three rescues give, and then less again.
func (w *workload) peak() {
	w.allow(pick(w.s, 0, 0, 700*mi, v1alpha1.Bytes(2048*mi)))
	w.steps(pick(w.s, w.advice(sizeOf(200, 350*mi)), w.advice(sizeOf(300, 600*mi)), func() {}),
		func() { w.need(sizeOf(0, pick(w.s, 520*mi, 900*mi, 1400*mi, v1alpha1.Bytes(1<<40)))) }, pick(w.s, w.upset, func() {}))
	w.s.after(spell, func() { w.need(usualNeeds); w.allow(0) })
}

// outageStory has a dependency fail for a while, around cuts that do no harm. Nothing may be blamed.
func (s *Sim) outageStory() {
	s.watch.calm, s.watch.admits, s.wobbly = true, true, false
	s.populate(1+s.rng.IntN(5), true)
	for _, w := range s.workloads {
		s.sometimes(1, func() { s.recommend(w, pick(s, tiny, sizeOf(60, 100*mi))) })
	}
	f, begins := pick(s, outage, outage, badConfig), s.between(0, pick(s, time.Minute, 20*time.Minute))
	s.after(begins, func() {
		s.logf("fault %s", f)
		s.inject(f, everywhere)
		s.after(s.between(time.Minute, pick(s, 2*time.Minute, 30*time.Minute)), func() {
			s.logf("heal %s", f)
			s.heal(f, everywhere)
			s.after(2*model.SecondTry, s.excuseLoneSuspects)
		})
	})
	s.restarts(s.rng.IntN(2))
	s.run(spell)
}

// excuseLoneSuspects allows an alarm if a fault has ended just as the only pod at a size was replaced. Nothing can tell that from harm.
func (s *Sim) excuseLoneSuspects() {
	for _, w := range s.workloads {
		status := s.store[w.key].Status
		left := count(w.pods, func(p *pods.Pod) bool {
			return owned(p) && sizing.Same(status.Breaker.Failed, p.Size) && p.Troubles != nil
		})
		if status.Experiment() != nil && left <= 1 && s.now.Sub(status.Breaker.OpenedAt.Time) < 2*maxSkew {
			s.watch.excused = append(s.watch.excused, w.key.Name)
		}
	}
	// "Just as" lasts until a leader has been able to judge.
	if s.updater == nil || s.now.Sub(s.electedAt) < model.CatchUp+2*model.SecondTry {
		s.after(model.SecondTry, s.excuseLoneSuspects)
	}
}

// victims is the scheduler's events, which date from when a pod got its node.
func (w *workload) victims(uid types.UID, since time.Time) []types.NamespacedName {
	if p := w.pod(uid); p == nil || !p.Nominated || p.Started.Before(since) {
		return nil
	}
	return []types.NamespacedName{{Namespace: "elsewhere", Name: "victim"}}
}
