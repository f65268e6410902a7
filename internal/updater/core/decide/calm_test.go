package decide

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestAStepWouldChangeNothingForAMoveThatIsAbsorbed(t *testing.T) {
	absorbed := map[bool]int{}
	for seed := range uint64(5000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sometimes := func() bool { return rng.IntN(5) == 0 }
		about := func(percent, spread int) v1alpha1.Resources {
			permille := func() int { return 10*(percent-spread) + rng.IntN(20*spread+1) }
			return v1alpha1.Resources{CPU: v1alpha1.Millicores(permille()), Memory: v1alpha1.Bytes(permille()) << 20}
		}
		f := newFixture(0)
		f.Groups[""] = model.Group{Desired: 3}
		for range 3 {
			p := f.addPod(v1alpha1.Size{{Name: "app", Requests: about(100, 2)}, {Name: "proxy", Requests: about(10, 0)}})
			p.Ready, p.Created = true, f.now.Add(-time.Duration(rng.IntN(48))*time.Hour)
			p.Started = p.Created
		}
		if p := f.Pods[0]; sometimes() {
			p.Troubles = []pods.Trouble{{Container: "app", Restarts: 1, OOMAt: f.now, RanFor: time.Second}}
		} else if sometimes() {
			p.Ready, p.Scheduled = false, false
		}
		if sometimes() {
			f.Pods[1].Unobserved = []string{"app"}
		}
		if sometimes() {
			f.Policies = policy.Set{{Zone: time.UTC, MaxShrink: map[corev1.ResourceName]int{corev1.ResourceMemory: 20}}}
		}
		if sometimes() {
			f.ShrinkGrant.Slots, f.ShrinkGrant.Reason = 0, v1alpha1.ReasonClusterBreakerOpen
		}
		mode := []vpav1.UpdateMode{vpav1.UpdateModeRecreate, vpav1.UpdateModeRecreate, vpav1.UpdateModeInitial, vpav1.UpdateModeOff}[rng.IntN(4)]
		spec := vpav1.VerticalPodAutoscalerSpec{UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: &mode}}
		if sometimes() {
			spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
				{ContainerName: "app", MinAllowed: sizing.List(about(96, 3)), MaxAllowed: sizing.List(about(104, 3))},
			}}
		}
		recommend := func(spread int) *vpav1.RecommendedPodResources {
			f.VPA = &vpav1.VerticalPodAutoscaler{Spec: spec}
			f.VPA.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
				{ContainerName: "app", Target: sizing.List(about(100, spread)), LowerBound: sizing.List(about(90, spread)), UpperBound: sizing.List(about(110, spread))},
				{ContainerName: "proxy", Target: sizing.List(about(10, spread/6)), LowerBound: sizing.List(about(5, 0)), UpperBound: sizing.List(about(20, 0))},
			}}
			f.Judge = due.NewJudge(f.VPA, sizing.Limits{})
			return f.VPA.Status.Recommendation
		}
		recommend(1)
		f.step(0, model.Result{})
		before := *f.step(time.Minute, model.Result{})
		calm := CalmAfter(f.Snapshot, before)

		absorbs := calm.Absorbs(f.cfg, recommend(1+rng.IntN(14)))
		if absorbed[absorbs]++; !absorbs {
			continue
		}
		after := f.step(0, model.Result{})
		if after.Action.Verb != model.Nothing || after.Candidates != nil || after.Hold.Set() || after.Activity != before.Activity ||
			!reflect.DeepEqual(after.State.Stored, before.State.Stored) || !after.WakeAt.IsZero() && (before.WakeAt.IsZero() || after.WakeAt.Before(before.WakeAt)) {
			t.Fatalf("seed %d: the step gives %v, %d due, %+v, and wakes at %v", seed, after.Action.Verb, len(after.Candidates), after.Hold, after.WakeAt)
		}
	}
	if absorbed[true] < 1500 || absorbed[false] < 1500 {
		t.Errorf("the cases are one-sided: %v", absorbed)
	}
}
