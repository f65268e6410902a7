package disrupt

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/calls"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
)

// Check asks the API server which of the changes have been made.
func (d *Disruptor) Check(ctx context.Context, changes []model.Change) model.Result {
	var result model.Result
	for _, change := range changes {
		if change.Pod.Down().NoSandbox {
			result.Replies = append(result.Replies, model.Reply{UID: change.Pod.UID, Message: d.sandboxError(ctx, change.Pod)})
			continue
		}
		live, err := d.read(ctx, change.Pod)
		if err != nil && !apierrors.IsNotFound(err) {
			result.Failure = calls.Failure("read pod "+change.Pod.Name, err)
			break
		}
		reply := model.Reply{UID: change.Pod.UID, Answer: model.Done}
		if err == nil && live.UID == change.Pod.UID && !change.MadeTo(pods.Trim(live)) {
			reply.Answer = model.NotDone
		}
		result.Replies = append(result.Replies, reply)
	}
	return result
}

// read gets a pod past the cache. It may be another of the same name.
func (d *Disruptor) read(ctx context.Context, pod *pods.Pod) (*corev1.Pod, error) {
	return calls.Do(ctx, d.pace, func(ctx context.Context) (*corev1.Pod, error) {
		return d.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	})
}

// sandboxError returns the kubelet's last word on why it cannot set a pod up. If
// events cannot be read, the pod's deadline decides.
func (d *Disruptor) sandboxError(ctx context.Context, pod *pods.Pod) string {
	events, err := calls.Do(ctx, d.pace, func(ctx context.Context) (*corev1.EventList, error) {
		return d.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: "reason=FailedCreatePodSandBox,involvedObject.uid=" + string(pod.UID),
		})
	})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return events.Items[len(events.Items)-1].Message
}
