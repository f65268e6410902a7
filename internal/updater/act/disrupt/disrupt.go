// Package disrupt makes the calls that change pods: evictions, resizes and surges. Each
// carries the pod's UID, so that it cannot hit a namesake, and none is repeated.
package disrupt

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/calls"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var errStopped = errors.New("the update was stopped")

// Disruptor is safe for concurrent use.
type Disruptor struct {
	client kubernetes.Interface
	pace   *calls.Pacer
	// allowed is asked last thing before each disruption.
	allowed func() bool
}

// New returns a disruptor that disrupts only while allowed returns true.
func New(config *rest.Config, allowed func() bool) (*Disruptor, error) {
	client, err := calls.Client(apiclient.NoRetries(config))
	if err != nil {
		return nil, err
	}
	return &Disruptor{client: client, pace: calls.NewPacer(config, model.CallTimeout), allowed: allowed}, nil
}

// Disrupt makes changes in order until one is refused. It answers for each.
func (d *Disruptor) Disrupt(ctx context.Context, changes []model.Change) model.Result {
	result := model.Action{Verb: model.Disrupt, Changes: changes}.Unsent(nil)
	for i, change := range changes {
		resized, err := calls.Do(ctx, d.pace, func(ctx context.Context) (*corev1.Pod, error) {
			switch {
			case !d.allowed(), change.Expired(time.Now()):
				return nil, errStopped
			case change.Method == v1alpha1.MethodResize:
				return Resize(ctx, d.client, change)
			case change.Method == v1alpha1.MethodSurge:
				_, err := Detach(ctx, d.client, change)
				return nil, err
			default:
				return nil, d.evict(ctx, change.Pod, nil)
			}
		})
		reply := &result.Replies[i]
		if err != nil {
			reply.Message = err.Error()
			reply.Answer, result.Failure = interpret(change, err)
			break
		}
		reply.Answer = model.Done
		if resized != nil {
			reply.Size = pods.Trim(resized).Spec
			// The mark is for people. Nothing depends on it.
			_ = d.annotate(ctx, change.Pod, inPlaceMark())
		}
	}
	return result
}

func (d *Disruptor) evict(ctx context.Context, pod *pods.Pod, version *string) error {
	return d.client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: version}},
	})
}

func interpret(change model.Change, err error) (model.Answer, *model.Failure) {
	switch resize := change.Method == v1alpha1.MethodResize; {
	case errors.Is(err, errStopped), PodGone(err):
		return model.NotDone, nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause), strings.Contains(err.Error(), "the pod's disruption budget"):
		return model.OverBudget, nil
	case !resize && calls.Deferred(err):
		return model.OverBudget, nil
	case strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		// This one is a 500 with no cause.
		return model.SeveralBudgets, nil
	case !calls.Refused(err):
		return model.Unknown, calls.Failure("disrupt pod "+change.Pod.Name, err)
	case resize && !calls.Shared(err) && !apierrors.IsConflict(err):
		return model.CannotResize, nil
	default:
		return model.NotDone, calls.Failure("disrupt pod "+change.Pod.Name, err)
	}
}

// PodGone reports whether an error means that the pod with that UID is no more.
// A cluster without the resize subresource answers 404 too, but names no pod.
func PodGone(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return apierrors.IsNotFound(err) && details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err) ||
		apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID") ||
		apierrors.IsInvalid(err) && strings.Contains(err.Error(), "metadata.uid")
}

// TakeBack takes startup boosts away, or undoes resizes and surges. None is a disruption,
// so nothing stops it, and a pod that refuses does not hold up the rest.
func (d *Disruptor) TakeBack(ctx context.Context, action model.Action) model.Result {
	var result model.Result
	for _, change := range action.Changes {
		if change.Method == v1alpha1.MethodSurge {
			reply, failure := d.giveBack(ctx, change)
			if result.Replies, result.Failure = append(result.Replies, reply), cmp.Or(failure, result.Failure); failure != nil && failure.Shared {
				break
			}
			continue
		}
		_, err := calls.Do(ctx, d.pace, func(ctx context.Context) (*corev1.Pod, error) { return Resize(ctx, d.client, change) })
		if err == nil && action.Verb == model.Unboost {
			err = d.annotate(ctx, change.Pod, unboostMarks(change.Size))
		}
		switch {
		case err == nil:
			result.Replies = append(result.Replies, model.Reply{UID: change.Pod.UID, Answer: model.Done})
		case PodGone(err):
			result.Replies = append(result.Replies, model.Reply{UID: change.Pod.UID})
		case calls.Shared(err), action.Verb == model.Undo && (!calls.Refused(err) || apierrors.IsConflict(err)):
			result.Failure = calls.Failure(action.Verb.String()+" pod "+change.Pod.Name, err)
			return result
		default:
			result.Replies = append(result.Replies, model.Reply{UID: change.Pod.UID, Answer: model.CannotResize, Message: err.Error()})
		}
	}
	return result
}
