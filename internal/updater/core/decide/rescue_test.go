package decide

import (
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// running returns two pods that have their recommended size.
func running(size v1alpha1.Size) *fixture {
	f := newFixture(2)
	f.edit(func(p *pods.Pod) { p.Size, p.Spec, p.Generation = size, size, 1 }, 0, 1)
	f.recommend(size)
	f.step(0, model.Result{})
	return f
}

// raised answers the dry run of more memory, if there is one, and returns what new pods get.
func (f *fixture) raised(amend func(*model.Proof)) sizing.Amount {
	if f.step(time.Second, model.Result{}); f.last.State.Memory.PendingFor == model.Raise {
		result := f.proofs()
		if amend != nil {
			amend(&result.Proofs[0])
		}
		f.step(0, result)
	}
	return sizing.AmountOf(f.approved(), "app", corev1.ResourceMemory)
}

func (f *fixture) oomLoop(p *pods.Pod) {
	f.oomKill(p)
	p.Troubles[0].Restarts = 2
}

func (f *fixture) bound(policy vpav1.ContainerResourcePolicy) {
	policy.ContainerName = "*"
	f.VPA.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{policy}}
}

func TestWhatAnOOMKillApproves(t *testing.T) {
	kill := func(change func(*pods.Trouble)) func(*fixture) {
		return func(f *fixture) { change(&f.Pods[0].Troubles[0]) }
	}
	cut := func(from string, reason v1alpha1.Reason) func(*fixture) {
		return func(f *fixture) {
			f.last.State.Stored.History = []v1alpha1.Change{{At: metav1.NewTime(f.now), From: from, To: "app 100m/100Mi (limits -/200Mi)", Reason: reason}}
		}
	}
	for name, tc := range map[string]struct {
		given func(*fixture)
		// want is the limit in Mi. The request is half of that.
		want int64
		page v1alpha1.Reason
	}{
		"half as much again":          {func(*fixture) {}, 300, ""},
		"the recommendation":          {func(f *fixture) { f.recommend(memory(400*mi, 0)) }, 800, ""},
		"the size before a cut":       {cut("app 1/500Mi (limits -/1000Mi)", ""), 1000, ""},
		"not one before a failed try": {cut("app 1/500Mi (limits -/1000Mi)", v1alpha1.ReasonCrashLoop), 300, ""},
		"no more than maxAllowed": {func(f *fixture) {
			f.bound(vpav1.ContainerResourcePolicy{MaxAllowed: sizing.List(v1alpha1.Resources{Memory: 120 * mi})})
		}, 240, ""},
		"no less for a lower maxAllowed": {func(f *fixture) {
			f.bound(vpav1.ContainerResourcePolicy{MaxAllowed: sizing.List(v1alpha1.Resources{Memory: 50 * mi})})
		}, 200, v1alpha1.ReasonMemoryCapped},
		"memory that is not ours": {func(f *fixture) {
			f.bound(vpav1.ContainerResourcePolicy{ControlledResources: &[]corev1.ResourceName{corev1.ResourceCPU}})
		}, 200, ""},
		"an annotation that is not understood": {func(f *fixture) { f.Pods[1].Mistake = "typo" }, 200, v1alpha1.ReasonInvalidAnnotation},
		"a container that is not the pod's":    {kill(func(t *pods.Trouble) { t.Container = "init" }), 200, ""},
		"a status that contradicts itself":     {kill(func(t *pods.Trouble) { t.Garbled = true }), 200, ""},
		"a kill in the future":                 {kill(func(t *pods.Trouble) { t.OOMAt = t.OOMAt.Add(time.Hour) }), 200, ""},
		"a kill of yesterday":                  {kill(func(t *pods.Trouble) { t.OOMAt = t.OOMAt.Add(-model.Day) }), 200, ""},
	} {
		f := running(memory(100*mi, 200*mi))
		f.edit(f.oomLoop, 0)
		tc.given(f)
		if got := f.raised(nil); got != (sizing.Amount{Request: tc.want * mi / 2, Limit: tc.want * mi}) || f.last.Down.Reason != tc.page {
			t.Errorf("%s: got %+v, and the page %+v", name, got, f.last.Down)
		}
	}
}

func TestAKillThatAResizedPodStillShowsIsNotAnsweredTwice(t *testing.T) {
	f := running(memory(100*mi, 100*mi))
	f.edit(f.oomKill, 0)
	f.raised(nil)
	f.step(0, f.proofs())
	f.edit(func(p *pods.Pod) { p.Size, p.Spec, p.Generation, p.Ready = f.approved(), f.approved(), 2, true }, 0, 1)
	f.step(time.Second, model.Result{})
	f.newLeader()
	if got := f.raised(nil); got.Limit != 150*mi {
		t.Fatalf("got %+v for one kill", got)
	}
	f.edit(f.oomKill, 0)
	if got := f.raised(nil); got.Limit != 225*mi {
		t.Errorf("got %+v for two", got)
	}
}

func TestNoRescuePassesAQuotaOrTheLargestNode(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		has := v1alpha1.Bytes(64+rng.IntN(1000)) * mi
		left, most := rng.Int64N(2*int64(has)), has/2+v1alpha1.Bytes(rng.Int64N(2*int64(has)))
		f := running(memory(has, has))
		f.edit(f.oomLoop, 0)
		got := f.raised(func(p *model.Proof) {
			tried := p.Size[0].Requests.Memory
			p.Quotas = []model.Headroom{{Dimension: ledger.LimitsMemory, Left: left, Growth: int64(tried - has), Charge: int64(tried)}}
			if tried > most {
				p.Misfit, p.MostMemory = "too large", most
			}
		})
		allowed := max(min(int64(has)+left/2, int64(most), sizing.WholeMebibytes(int64(has)*3/2)), int64(has))
		if got.Limit > allowed || got.Limit < allowed*96/100 || got.Request != got.Limit || (got.Limit == int64(has)) != (f.last.Down.Pods == 1) {
			t.Errorf("seed %d: %v may grow to %d, and gets %+v, with the page %+v", seed, has, allowed, got, f.last.Down)
		}
	}
}
