package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// answer lets time pass until a disruption is asked for, and returns how many dry runs it has answered.
func (f *fixture) answer(d time.Duration, shows func(*model.Proof)) (tries int) {
	for end := f.now.Add(d); f.now.Before(end) && f.last.Action.Verb != model.Disrupt; {
		if f.last.Action.Verb != model.Try {
			f.step(time.Second, model.Result{})
			continue
		}
		result := f.proofs()
		for i := range result.Proofs {
			shows(&result.Proofs[i])
		}
		f.step(0, result)
		tries++
	}
	return tries
}

func passes(*model.Proof) {}

func fitsNoNode(p *model.Proof) { p.Misfit, p.InsteadPasses = "no", true }

func (f *fixture) refused() bool { return f.last.State.Stored.Pin.Is(v1alpha1.PinRefused) }

func TestARefusalIsTriedAgainWhilePodsAreMissing(t *testing.T) {
	f := settled()
	f.Groups[""] = model.Group{Desired: 3}
	f.recommend(large)
	f.answer(time.Minute, fitsNoNode)
	was := f.refused()
	if f.answer(2*f.cfg.PreflightMax, passes); !was || f.refused() {
		t.Errorf("refused at first: %v, and once it fits: %v", was, f.refused())
	}
}

func TestAVetThatBringsNoAnswerIsRepeated(t *testing.T) {
	f := settled()
	f.recommend(large)
	f.VPA.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeInitial)}
	if f.step(time.Second, model.Result{}).Action.Verb != model.Try {
		t.Fatal("the size is not vetted")
	}
	idle := f.step(0, model.Result{Failure: &model.Failure{Message: "timeout", Shared: true}}).Idle
	if f.answer(time.Minute, fitsNoNode); idle || !f.refused() {
		t.Errorf("idle is %v, and the status %+v", idle, f.last.State.Stored)
	}
}

func TestARefusalIsFoundAgainAfterAScaleToZero(t *testing.T) {
	f := settled()
	f.recommend(large)
	f.answer(time.Minute, fitsNoNode)
	f.Pods, f.Groups[""] = nil, model.Group{}
	f.answer(time.Minute, fitsNoNode)
	f.Groups[""] = model.Group{Desired: 1}
	f.addPod(large).Scheduled = false
	if f.answer(time.Minute, fitsNoNode); !f.refused() {
		t.Errorf("got %+v", f.last.State.Stored)
	}
}

func TestOneCrowdedNode(t *testing.T) {
	crowded := func(p *model.Proof) {
		if p.Pod.Identity == "n0" {
			p.Crowded = "full"
		}
	}
	f := newFixture(4)
	f.Declared = small
	f.recommend(memory(512*mi, 0))
	for i, p := range f.Pods {
		p.Owner.Kind, p.Identity, p.DoNotDisrupt = "DaemonSet", fmt.Sprint("n", i), i > 0
	}
	if tries := f.answer(time.Hour, crowded); tries > 60 || f.last.Action.Verb == model.Disrupt {
		t.Errorf("%d dry runs in an hour, and then %v", tries, f.last.Action.Verb)
	}
	f.edit(f.oomKill, 0)
	if f.answer(2*f.cfg.PreflightMax, crowded); f.last.Action.Verb != model.Disrupt {
		t.Errorf("the pod that is down is not rescued: %+v", f.last.Hold)
	}
}

func TestThePinOfAStopFollowsASpikeDown(t *testing.T) {
	f := settled()
	f.ShrinkGrant = ledger.Grant{Reason: v1alpha1.ReasonClusterBreakerOpen}
	for _, size := range []v1alpha1.Size{tiny, large, tiny} {
		f.recommend(size)
		f.answer(time.Minute, passes)
	}
	if pin := f.last.State.Stored.Pin; pin == nil || !slices.Equal(pin.Size, small) {
		t.Errorf("got %+v", pin)
	}
}
