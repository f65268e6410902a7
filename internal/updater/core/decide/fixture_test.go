package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/floor"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Whole stories are in the scripts of package sim. These tests place events more
// exactly than its model can.

var tiny, small, middle, large = sizeOf(50), sizeOf(100), sizeOf(300), sizeOf(500)

func sizeOf(cpu v1alpha1.Millicores) v1alpha1.Size {
	return v1alpha1.Size{{Name: "app", Requests: v1alpha1.Resources{CPU: cpu, Memory: 128 << 20}}}
}

type fixture struct {
	model.Snapshot
	cfg  model.Config
	now  time.Time
	last Decision
	// known answers each read of the floor's evidence at once, and reads counts them.
	known floor.Evidence
	reads int
	// created counts the pods that a controller has made.
	created int
}

func newFixture(replicas int) *fixture {
	f := &fixture{cfg: model.Defaults(), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	f.Grant.Slots, f.Groups = 50, map[types.UID]model.Group{"": {Desired: replicas}}
	f.ShrinkGrant = ledger.Grant{Slots: 1, Reason: v1alpha1.ReasonSlowStart}
	for range replicas {
		f.addPod(small).Ready = true
	}
	f.recommend(large)
	f.now = f.now.Add(time.Minute)
	return f
}

func (f *fixture) addPod(size v1alpha1.Size) *pods.Pod {
	name := fmt.Sprintf("web-%04d", len(f.Pods))
	p := &pods.Pod{
		Name: name, UID: types.UID(name), Shape: pods.Shape{Size: size}, Spec: size,
		Created: f.now.Truncate(time.Second), GraceSeconds: 30, Phase: corev1.PodRunning, Scheduled: true, Sized: true,
	}
	f.Pods = append(f.Pods, p)
	return p
}

func (f *fixture) recommend(size v1alpha1.Size) {
	target := sizing.List(size[0].Requests)
	f.VPA = &vpav1.VerticalPodAutoscaler{Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: &vpav1.RecommendedPodResources{
		ContainerRecommendations: []vpav1.RecommendedContainerResources{{ContainerName: "app", Target: target, LowerBound: target, UpperBound: target}},
	}}}
	f.Judge = due.NewJudge(f.VPA, sizing.Limits{})
}

func (f *fixture) step(after time.Duration, result model.Result) *Decision {
	f.now = f.now.Add(after)
	f.last = Step(&f.cfg, &f.Snapshot, f.last.State, result, f.now)
	if f.last.Action.Verb == model.Read {
		f.reads++
		f.last = Step(&f.cfg, &f.Snapshot, f.last.State, model.Result{Evidence: new(f.known)}, f.now)
	}
	return &f.last
}

// ask takes a step, and another once the API server has answered what that asks about a deadline.
func (f *fixture) ask(after time.Duration) *Decision {
	d := f.step(after, model.Result{})
	if d.Action.Verb != model.Check || len(d.Action.Changes) == 0 || slices.Contains(f.Pods, d.Action.Changes[0].Pod) {
		return d
	}
	return f.step(0, model.Result{Replies: []model.Reply{{UID: d.Action.Changes[0].Pod.UID, Answer: model.Done}}})
}

// verb is the last step's, but for the dry run of an offer to the next pod, which leads to no disruption.
func (f *fixture) verb() model.Verb {
	if f.last.State.Memory.PendingFor == model.Await {
		return model.Nothing
	}
	return f.last.Action.Verb
}

func (f *fixture) verbAfter(wait time.Duration) model.Verb {
	f.step(wait, model.Result{})
	return f.verb()
}

// proofs passes the dry runs that the last step asked for.
func (f *fixture) proofs(quotas ...model.Headroom) model.Result {
	var result model.Result
	for _, c := range f.last.Action.Changes {
		result.Proofs = append(result.Proofs, model.Proof{Change: c, Trial: &pods.Pod{Shape: pods.Shape{Size: c.Size}, Sized: true}, Quotas: quotas})
	}
	return result
}

// offer passes the dry run that comes before an offer, if that is what the last step asked for,
// and waits for the webhook to have it.
func (f *fixture) offer() {
	if changes := f.last.Action.Changes; len(changes) > 0 && changes[0].Presized {
		f.step(0, f.proofs())
		f.step(serveDelay, model.Result{})
	}
}

// prove passes every dry run that comes before a disruption.
func (f *fixture) prove() *Decision {
	f.offer()
	return f.step(0, f.proofs())
}

// approve stores a size as if a canary had passed at it.
func (f *fixture) approve(size v1alpha1.Size) {
	f.last.State.Stored.Approved = &v1alpha1.Approved{Size: size, Since: metav1.NewTime(f.now), Declared: f.Declared}
}

// approved is what new pods get.
func (f *fixture) approved() v1alpha1.Size {
	return sizing.ForTemplate(f.VPA, *f.last.State.Stored.Approved, f.Declared)
}

// admit adds a pod that the webhook has marked: as the canary if it has the size on offer.
func (f *fixture) admit(size v1alpha1.Size) *pods.Pod {
	p, s := f.addPod(size), f.last.State.Stored
	if s.Offer != nil && sizing.Same(s.Offer.Size, size) {
		p.Attempt = s.Offer.Attempt
	} else {
		p.GivenApproved = s.Approved != nil && sizing.Same(f.approved(), size)
	}
	return p
}

// evict takes the first pod through its preflight, and answers its eviction.
func (f *fixture) evict(t *testing.T, answer model.Answer) {
	t.Helper()
	f.step(0, model.Result{})
	if d := f.prove(); d.Action.Verb != model.Disrupt {
		t.Fatalf("no eviction: %+v", d.Gates)
	}
	f.Pods[0].Terminating = answer == model.Done
	f.step(0, model.Result{Replies: []model.Reply{{UID: f.Pods[0].UID, Answer: answer}}})
}

func preemptedBatch(types.UID, time.Time) []types.NamespacedName {
	return []types.NamespacedName{{Namespace: "shop", Name: "batch"}}
}
