package decide

import (
	"slices"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func (f *fixture) resize(size v1alpha1.Size, which ...int) {
	f.edit(func(p *pods.Pod) { p.Size, p.Spec = size, size }, which...)
}

func TestTheFirstApprovedSize(t *testing.T) {
	pinned := func(f *fixture) { f.last.State.Stored.Approved = &v1alpha1.Approved{Size: tiny} }
	for name, tc := range map[string]struct {
		given func(*fixture)
		want  v1alpha1.Size
	}{
		"what the pods run at":            {func(*fixture) {}, small},
		"what most of them do":            {func(f *fixture) { f.resize(tiny, 0) }, small},
		"the well ones, however few":      {func(f *fixture) { f.resize(tiny, 0, 1); f.edit(f.crash, 0, 1) }, small},
		"the template's, with no pod":     {func(f *fixture) { f.Pods = nil }, middle},
		"the template's, if all are down": {func(f *fixture) { f.edit(f.crash, 0, 1, 2) }, middle},
		"theirs, if that is more":         {func(f *fixture) { f.resize(large, 0, 1, 2); f.edit(f.crash, 0, 1, 2) }, large},
		"the last that was kept, with no pod": {func(f *fixture) {
			f.Pods, f.last.State.Stored.History = nil, []v1alpha1.Change{{At: metav1.NewTime(f.now), From: sizing.Describe(middle), To: sizing.Describe(tiny), Outcome: v1alpha1.OutcomeKept}}
		}, tiny},
		"that of a deploy under way": {func(f *fixture) {
			f.RollingOut = true
			f.edit(func(p *pods.Pod) { p.Sized = false }, 0, 1, 2)
		}, middle},
		"a pin's of format 1, with no pod": {func(f *fixture) { pinned(f); f.Pods = nil }, tiny},
		"a pin's of format 1, under a hold": {func(f *fixture) {
			pinned(f)
			f.VPA.Annotations = map[string]string{v1alpha1.AnnotationHold: "true"}
		}, tiny},
	} {
		f := newFixture(3)
		f.Declared = middle
		tc.given(f)
		if a := f.step(0, model.Result{}).State.Stored.Approved; !slices.Equal(a.Size, tc.want) || !slices.Equal(a.Declared, middle) || a.Since.IsZero() {
			t.Errorf("%s: got %+v", name, a)
		}
	}
}

func TestARaiseOfTheTemplateStaysOnlyOnceItHasRun(t *testing.T) {
	raised := memory(4096*mi, 0)
	for ran, want := range map[bool]v1alpha1.Size{false: small, true: raised} {
		f := settled()
		before := f.Declared
		f.Declared = raised
		if f.step(time.Second, model.Result{}); !slices.Equal(f.approved(), raised) {
			t.Fatalf("a new pod gets %v", f.approved())
		}
		p := f.admit(raised)
		p.Revision, p.Ready, p.Scheduled = "new", ran, ran
		f.step(time.Second, model.Result{})
		f.Declared = before
		if f.answer(time.Minute, passes); !slices.Equal(f.approved(), want) || f.last.State.Stored.Offer != nil {
			t.Errorf("it ran: %v; after the revert a new pod gets %v, and the offer is %+v", ran, f.approved(), f.last.State.Stored.Offer)
		}
		if f.answer(f.cfg.Probation, passes); ran && f.last.State.Stored.Offer == nil && f.verb() != model.Disrupt {
			t.Errorf("no cut follows the probation: %+v", f.last.Hold)
		}
	}
}

func TestContainersComeAndGo(t *testing.T) {
	f := settled()
	before, proxy := f.Declared, v1alpha1.Size{{Name: "proxy", Requests: v1alpha1.Resources{CPU: 10, Memory: 16 * mi}}}
	f.Declared = slices.Concat(before, proxy)
	if got := f.step(time.Second, model.Result{}).State.Stored.Approved.Size; !slices.Equal(got, slices.Concat(small, proxy)) {
		t.Errorf("with another container: %v", got)
	}
	f.Declared = before
	if got := f.step(time.Second, model.Result{}).State.Stored.Approved.Size; !slices.Equal(got, small) {
		t.Errorf("without it: %v", got)
	}
}

func TestOnlyTheBlamedResourceIsTakenBack(t *testing.T) {
	f := newFixture(4)
	mixed := v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: 500, Memory: 64 * mi}}}
	f.canary(t, mixed).Ready = true
	if got := f.settle(f.cfg.CanarySoak); got != "Verified" || !slices.Equal(f.approved(), mixed) {
		t.Fatalf("got %s, and %v is approved", got, f.approved())
	}
	f.edit(f.oomKill, 4)
	if got := f.settle(0); got != "OOMKilled, rolled back" || !slices.Equal(f.approved(), large) {
		t.Errorf("got %s, and %v is approved", got, f.approved())
	}
}

func TestAnotherTargetStartsAfresh(t *testing.T) {
	f := newFixture(1)
	f.VPA.Spec.TargetRef = &autoscalingv1.CrossVersionObjectReference{Kind: "Deployment", Name: "web"}
	f.step(0, model.Result{})
	f.VPA.Spec.TargetRef.Name = "other"
	f.resize(middle, 0)
	if a := f.step(0, model.Result{}).State.Stored.Approved; a.Target != "Deployment/other" || !slices.Equal(a.Size, middle) {
		t.Errorf("got %+v", a)
	}
}

func TestModeOffKeepsTheApprovedSizeForADay(t *testing.T) {
	f := settled()
	f.VPA.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeOff)}
	if d := f.step(0, model.Result{}); !d.WakeAt.Equal(f.now.Add(KeptFor)) {
		t.Errorf("it wakes at %v", d.WakeAt)
	}
	if f.step(KeptFor-time.Second, model.Result{}).State.Stored.Approved == nil || f.step(time.Second, model.Result{}).State.Stored.Format != 0 {
		t.Errorf("got %+v", f.last.State.Stored)
	}
}
