// Package preflight finds out, at no cost, what a pod's replacement would be: it
// creates one as a dry run, through the cluster's real admission chain. It only
// gathers the evidence; decide weighs it.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/dryrun"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/spread"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/calls"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/disrupt"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

const (
	// timeout outlasts the longest that a webhook may take.
	timeout = 35 * time.Second
	// batchTime bounds how old a batch's first proof is when it is used.
	batchTime = 10 * time.Second
	// deniedFor is how long a missing right to create pods is believed.
	deniedFor = time.Minute
)

// errGone means that the pod or its controller has gone since it was chosen.
var errGone = errors.New("gone")

// Runner is safe for concurrent use.
type Runner struct {
	client kubernetes.Interface
	pace   *calls.Pacer
	known  Known
	// templates holds those of ReplicaSets, by specVersion.
	templates *lru.Cache

	mu       sync.Mutex
	deniedAt map[string]time.Time
}

// New returns a runner.
func New(config *rest.Config, known Known) (*Runner, error) {
	client, err := calls.Client(config)
	if err != nil {
		return nil, err
	}
	return &Runner{client: client, pace: calls.NewPacer(config, timeout), known: known, templates: lru.New(keptTemplates), deniedAt: map[string]time.Time{}}, nil
}

// batch shares the reads of one workload's round.
type batch struct {
	*Runner
	builders map[pods.Owner]builder
	quotas   *corev1.ResourceQuotaList
	surge    *surge
	// floor is the least that a quota with no scope can have used.
	floor ledger.Footprint
	// foresees is set by Foresee.
	foresees bool
}

// Try proves the changes of one workload. It stops at the first that plainly fails.
func (r *Runner) Try(ctx context.Context, changes []model.Change) model.Result {
	var result model.Result
	b, start := &batch{Runner: r, builders: map[pods.Owner]builder{}}, time.Now()
	for i, change := range changes {
		if i > 0 && change.Pod != changes[i-1].Pod && time.Since(start) > batchTime {
			break
		}
		proof, err := b.prove(ctx, change)
		if errors.Is(err, errGone) {
			continue
		}
		if err != nil {
			return model.Result{Failure: calls.Failure("preflight of pod "+change.Pod.Name, err)}
		}
		result.Proofs = append(result.Proofs, proof)
		if change.Method != v1alpha1.MethodResize && (proof.Refusal.Set() || proof.CannotSurge != "" || missed(&proof)) {
			break
		}
	}
	return result
}

func (b *batch) prove(ctx context.Context, change model.Change) (model.Proof, error) {
	switch change.Method {
	case v1alpha1.MethodResize:
		return b.proveResize(ctx, change)
	case v1alpha1.MethodSurge:
		return b.proveSurge(ctx, change)
	default:
		return b.proveEviction(ctx, change)
	}
}

func missed(p *model.Proof) bool {
	return p.Trial != nil && !p.Trial.Sized && p.NoQuotaForBoth == ""
}

func (b *batch) proveEviction(ctx context.Context, change model.Change) (model.Proof, error) {
	proof := model.Proof{Change: change}
	proof.Skipped = !b.foresees && !change.Unpreviewed && b.denied(change.Pod.Namespace)
	if proof.Skipped {
		return proof, nil
	}
	sent, err := b.trialPod(ctx, change.Pod, change.Template)
	if err != nil {
		return proof, err
	}
	trial, err := b.admit(ctx, sent, &change)
	refusal, overQuota := quotaRefusal(err)
	switch {
	case overQuota:
		// The quota counts the old pod too, so this is no verdict yet, but for a surge.
		proof.NoQuotaForBoth = "a ResourceQuota has no room for both pods"
		trial, err = b.inferTrial(ctx, &proof, sent, refusal.requested)
		if err != nil || proof.Refusal.Set() {
			return proof, err
		}
	case err != nil:
		return b.refused(ctx, proof, err)
	}
	countsOldPod := spread.CountsDetached
	if !change.Uncounted {
		// Whatever its selector says, the old pod would not get the label.
		countsOldPod = spread.Hard
	}
	proof.Trial, proof.SpreadOver = pods.Trim(trial), spreadOver(trial, countsOldPod)
	if err := b.place(ctx, &proof, trial); err != nil {
		return proof, err
	}
	proof.Quotas, err = b.headroom(ctx, change.Pod, trial, &refusal)
	return proof, err
}

func (b *batch) create(ctx context.Context, pod *corev1.Pod, manager dryrun.Manager) (*corev1.Pod, error) {
	return calls.Do(ctx, b.pace, func(ctx context.Context) (*corev1.Pod, error) {
		return b.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: string(manager)})
	})
}

func (b *batch) refused(ctx context.Context, proof model.Proof, refusal error) (model.Proof, error) {
	if calls.Shared(refusal) {
		return proof, refusal
	}
	if apierrors.IsForbidden(refusal) {
		allowed, err := b.mayCreatePods(ctx, proof.Pod.Namespace)
		proof.Skipped = !allowed
		if err != nil || !allowed {
			return proof, err
		}
	}
	proof.Refusal = model.Hold{
		Reason: v1alpha1.ReasonPreflightRefused,
		Message: fmt.Sprintf("a dry run of the replacement was refused (if real pods are not, annotate the VPA with %s=true): %v",
			v1alpha1.AnnotationSkipPreflight, refusal),
	}
	return proof, nil
}

func (b *batch) proveResize(ctx context.Context, change model.Change) (model.Proof, error) {
	proof := model.Proof{Change: change}
	resized, err := calls.Do(ctx, b.pace, func(ctx context.Context) (*corev1.Pod, error) {
		return disrupt.Resize(ctx, b.client, change, metav1.DryRunAll)
	})
	switch {
	case err == nil:
		// The status still has the old size, and no VPA webhook sees a resize.
		resized.Status = corev1.PodStatus{}
		proof.Trial = pods.Trim(resized)
		proof.Trial.Sized = true
		// The API server has asked the quotas about this pod alone.
		proof.Quotas, err = b.headroom(ctx, change.Pod, resized, &exceeded{})
		return proof, err
	case disrupt.PodGone(err):
		return proof, errGone
	case calls.Shared(err):
		return proof, err
	default:
		proof.Refusal = model.Hold{Reason: v1alpha1.ReasonPreflightRefused, Message: "a dry run of the resize was refused: " + err.Error()}
		if _, overQuota := quotaRefusal(err); overQuota {
			proof.Refusal.Reason = v1alpha1.ReasonQuotaExceeded
		} else if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, "NodeCapacity") {
			proof.Refusal.Reason = v1alpha1.ReasonResizeInfeasible
		}
	}
	return proof, nil
}

func (r *Runner) denied(namespace string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, at := range r.deniedAt {
		if time.Since(at) > deniedFor {
			delete(r.deniedAt, name)
		}
	}
	_, denied := r.deniedAt[namespace]
	return denied
}

// mayCreatePods tells a missing right from a policy's refusal: both are a 403.
func (r *Runner) mayCreatePods(ctx context.Context, namespace string) (bool, error) {
	review, err := calls.Do(ctx, r.pace, func(ctx context.Context) (*authorizationv1.SelfSubjectAccessReview, error) {
		return r.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "pods"},
			},
		}, metav1.CreateOptions{})
	})
	if err != nil {
		return false, fmt.Errorf("ask whether pods may be created: %w", err)
	}
	if !review.Status.Allowed {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.deniedAt[namespace] = time.Now()
	}
	return review.Status.Allowed, nil
}
