package pods

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	marks "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/annotations"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/jsonscan"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Unread are the bulky fields of a pod that Trim has no use for.
var Unread = []string{
	"metadata.managedFields", "spec.volumes", "spec.tolerations", "spec.topologySpreadConstraints",
	"spec.containers.env", "spec.containers.envFrom", "spec.containers.command", "spec.containers.args", "spec.containers.ports",
	"spec.containers.volumeMounts", "spec.containers.readinessProbe",
	"spec.initContainers.env", "spec.initContainers.command", "spec.initContainers.args", "spec.initContainers.volumeMounts",
	"status.containerStatuses.volumeMounts", "status.containerStatuses.allocatedResources",
}

// Trim reduces a pod. One without a controller gets a zero Owner.
func Trim(in *corev1.Pod) *Pod {
	asked := annotations.ReadWith(annotations.OnPod, in.Annotations, in.Labels)
	p := &Pod{
		Namespace:    shared(in.Namespace),
		Name:         in.Name,
		UID:          in.UID,
		Labels:       LabelsOf(in.Labels),
		Revision:     shared(in.Labels[appsv1.ControllerRevisionHashLabelKey]),
		Declared:     shared(in.Annotations[annotations.Declared]),
		Mistake:      asked.Mistake,
		DoNotDisrupt: asked.DoNotDisrupt,
		Generation:   in.Generation,
		Created:      in.CreationTimestamp.Time,
		Started:      ptr.Deref(in.Status.StartTime, metav1.Time{}).Time,
		GraceSeconds: ptr.Deref(in.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds),
		Phase:        shared(in.Status.Phase),
		Scheduled:    in.Spec.NodeName != "",
		Terminating:  in.DeletionTimestamp != nil,
		RunsOnce:     in.Spec.RestartPolicy == corev1.RestartPolicyNever || in.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		Expendable:   Expendable(in),
		Nominated:    in.Status.NominatedNodeName != "",
		Rejected:     strings.HasPrefix(in.Status.Reason, "OutOf"),
	}
	if ref := metav1.GetControllerOfNoCopy(in); ref != nil {
		p.Owner = Owner{APIVersion: shared(ref.APIVersion), Kind: shared(ref.Kind), Name: shared(ref.Name), UID: shared(ref.UID)}
	}
	switch p.Owner.Kind {
	case "StatefulSet":
		p.Identity = in.Name
	case "DaemonSet":
		p.Identity = cmp.Or(in.Spec.NodeName, sizing.BoundNode(in.Spec.Affinity))
	case "Deployment":
		if name, uid, _ := strings.Cut(in.Annotations[annotations.DetachedFrom], "/"); uid != "" && p.Owner.NamesReplicaSet(name, p.Labels) {
			p.Holder, p.Owner = new(p.Owner), Owner{APIVersion: p.Owner.APIVersion, Kind: "ReplicaSet", Name: name, UID: types.UID(uid)}
		}
	}
	p.ReadMark(in.Annotations[annotations.Given])
	p.readContainers(in)
	p.readOwnResources(in)
	p.Frame = sizing.FrameOf(in)
	p.readTroubles(in)
	p.readConditions(in)
	p.readDown(in)
	return p
}

// Expendable reports whether a pod's priority is negative: it is there to be preempted.
func Expendable(in *corev1.Pod) bool { return ptr.Deref(in.Spec.Priority, 0) < 0 }

// shared lets pods that were read close together share one copy of a string.
func shared[T ~string](s T) T { return T(unique.Make(string(s)).Value()) }

// ShareSize lets p, while it is being made, use another pod's copy of its size. other may be nil.
func (p *Pod) ShareSize(other *Pod) {
	if other != nil && slices.Equal(p.Size, other.Size) && slices.Equal(p.Spec, other.Spec) {
		p.Size, p.Spec = other.Size, other.Spec
	}
}

func sizeOf(name string, r corev1.ResourceRequirements) v1alpha1.ContainerSize {
	return v1alpha1.ContainerSize{Name: shared(name), Requests: sizing.ResourcesOf(r.Requests), Limits: sizing.ResourcesOf(r.Limits)}
}

func (p *Pod) readContainers(in *corev1.Pod) {
	mark, marked := in.Annotations[marks.VpaObservedContainersLabel]
	observed, err := marks.ParseVpaObservedContainersValue(mark)
	p.Sized = marked && err == nil

	for _, c := range in.Spec.Containers {
		p.Spec = append(p.Spec, sizeOf(c.Name, c.Resources))
		running := c.Resources
		i := slices.IndexFunc(in.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == c.Name })
		if p.Unreported = p.Unreported || i < 0; i >= 0 && in.Status.ContainerStatuses[i].Resources != nil {
			running = *in.Status.ContainerStatuses[i].Resources
		} else if len(c.Resources.Requests) > 0 {
			p.Unmeasured = true
		}
		p.Size = append(p.Size, sizeOf(c.Name, running))

		if p.Sized && !slices.Contains(observed, c.Name) {
			p.Unobserved = append(p.Unobserved, shared(c.Name))
		}
		if boost, ok := boostOf(in, c.Name); ok {
			p.Boosts = append(p.Boosts, boost)
		}
		for _, policy := range c.ResizePolicy {
			restarts := policy.RestartPolicy == corev1.RestartContainer
			p.RestartsForCPU = p.RestartsForCPU || restarts && policy.ResourceName == corev1.ResourceCPU
			p.RestartsForMemory = p.RestartsForMemory || restarts && policy.ResourceName == corev1.ResourceMemory
		}
	}
	if slices.Equal(p.Size, p.Spec) {
		p.Spec = p.Size
	}
}

// boostOf reads the webhook's annotation, which whoever made the pod can write too.
func boostOf(in *corev1.Pod, container string) (Boost, bool) {
	text, ok := in.Annotations[marks.GetStartupCPUBoostAnnotationKey(container)]
	if !ok || jsonscan.CheckQuantities([]byte(text), jsonscan.Path{"requests": nil, "limits": nil}) != nil {
		return Boost{}, false
	}
	original, err := marks.GetOriginalResourcesFromAnnotation(in, container)
	if err != nil {
		return Boost{}, false
	}
	return Boost{container, sizeOf(container, corev1.ResourceRequirements{Requests: original.Requests, Limits: original.Limits})}, true
}

func (p *Pod) readOwnResources(in *corev1.Pod) {
	if in.Spec.Resources == nil {
		return
	}
	own := sizeOf("", *in.Spec.Resources)
	if declared, err := sizing.Parse(in.Annotations[annotations.DeclaredOwn]); err == nil {
		own = declared[0]
	}
	p.Own = &Own{Requests: own.Requests, Limits: own.Limits}
}

func (p *Pod) readConditions(in *corev1.Pod) {
	for _, c := range in.Status.Conditions {
		if c.Status != corev1.ConditionTrue {
			continue
		}
		if c.Type == corev1.PodReady {
			p.Ready, p.ReadySince = true, c.LastTransitionTime.Time
		}
		// A verdict on an earlier resize says nothing of the one asked for since.
		outdated := c.ObservedGeneration > 0 && c.ObservedGeneration < in.Generation
		if state := resizeState(c); state > p.Resize && !outdated {
			p.Resize, p.ResizeSince = state, c.LastTransitionTime.Time
		}
	}
	p.Nominated = p.Nominated || p.Resize == ResizeDeferred
}

func resizeState(c corev1.PodCondition) ResizeState {
	switch {
	case c.Type == corev1.PodResizePending && c.Reason == corev1.PodReasonInfeasible:
		return ResizeInfeasible
	case c.Type == corev1.PodResizePending:
		return ResizeDeferred
	case c.Type == corev1.PodResizeInProgress && c.Reason == corev1.PodReasonError && strings.Contains(c.Message, "below current usage"):
		return ResizeBelowUsage
	case c.Type == corev1.PodResizeInProgress && c.Reason == corev1.PodReasonError:
		return ResizeError
	case c.Type == corev1.PodResizeInProgress:
		return ResizeInProgress
	default:
		return ResizeNone
	}
}

// ReadMark takes our webhook's mark, while p is being made.
func (p *Pod) ReadMark(mark string) {
	if attempt, canary := strings.CutPrefix(mark, annotations.GivenCanary); canary {
		p.Attempt, _ = strconv.ParseInt(attempt, 10, 64) // anything else is no attempt
	}
	p.GivenApproved = mark == annotations.GivenApproved
}
