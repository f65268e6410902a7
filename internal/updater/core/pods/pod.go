// Package pods reduces a pod to the little that the updater needs, so that a
// whole cluster's fit in memory. A Pod is never changed once it is made.
package pods

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Pod is a pod that has a controller.
type Pod struct {
	Shape

	Namespace, Name string
	UID             types.UID
	Owner           Owner
	// Holder is the Deployment that controls the pod while a surge has detached it.
	// Owner is then the ReplicaSet where it belongs.
	Holder *Owner
	Labels Labels
	// Identity is what a replacement inherits: a StatefulSet pod's name, or a
	// DaemonSet pod's node.
	Identity string
	// Revision identifies the template of a StatefulSet's or DaemonSet's pod.
	Revision string
	// Mistake describes a mistyped annotation of ours.
	Mistake string

	// These times are by the clocks of the API server and the kubelet.
	Created, Started, ReadySince time.Time
	GraceSeconds                 int64
	// Generation counts the changes of the spec, from Kubernetes 1.33.
	Generation int64

	// Attempt is that of the offer that it has taken, or 0.
	Attempt int64
	// Declared is the webhook's note of its template's size, if any.
	Declared string

	Phase corev1.PodPhase
	// Spec is the size asked for. It differs from Size during a resize.
	Spec        v1alpha1.Size
	Resize      ResizeState
	ResizeSince time.Time
	Boosts      []Boost
	Troubles    []Trouble
	// Downtime and Dropped are nil for most pods. Down and Drops read them.
	Downtime *Down
	Dropped  *Drops

	Scheduled, Ready, Terminating bool
	// Nominated means that the scheduler may have preempted for it: it was promised a node, or a resize of it has waited for room.
	Nominated bool
	// Rejected means that a kubelet turned the pod away for lack of room.
	Rejected bool
	// Unreported means that some container has no status, and Unmeasured that some
	// status lacks the resources, so that Size is only what was asked for.
	Unreported, Unmeasured bool
	// Sized means that the pod carries the mark of a VPA webhook, and GivenApproved that ours gave it the approved size.
	Sized, GivenApproved bool
	DoNotDisrupt         bool
	// RunsOnce means that its containers are not always restarted, so that it can succeed.
	RunsOnce bool
	// Expendable means that it is there to be preempted.
	Expendable bool
	// RestartsForCPU and RestartsForMemory say which resizes restart a container.
	RestartsForCPU, RestartsForMemory bool
}

// Owner is a pod's controller.
type Owner struct {
	APIVersion, Kind, Name string
	UID                    types.UID
}

// NamesReplicaSet reports whether a Deployment would give that name to the ReplicaSet of a pod with
// these labels. It is all that an admission policy can tell of who owns a ReplicaSet.
func (o Owner) NamesReplicaSet(replicaSet string, pod Labels) bool {
	return o.APIVersion == "apps/v1" && replicaSet == o.Name+"-"+pod.Get(appsv1.DefaultDeploymentUniqueLabelKey)
}

// Shape is all of a pod that its expected size depends on.
type Shape struct {
	// Size is what the containers run with.
	Size v1alpha1.Size
	// Unobserved names the containers that were injected after the webhook ran.
	Unobserved []string
	// Own is set if the pod has pod-level resources.
	Own *Own
	// Frame is set if the pod has init containers with resources, or amounts of "0".
	Frame *sizing.Frame
}

// Own is a pod's own resources.
type Own struct {
	Requests, Limits v1alpha1.Resources
}

// Equal reports whether two shapes are alike to the byte.
func (s Shape) Equal(o Shape) bool {
	return slices.Equal(s.Size, o.Size) && slices.Equal(s.Unobserved, o.Unobserved) && s.Frame.Equal(o.Frame) &&
		(s.Own == o.Own || s.Own != nil && o.Own != nil && *s.Own == *o.Own)
}

// ResizeState is what the kubelet says of a resize.
type ResizeState uint8

// The states of a resize.
const (
	ResizeNone ResizeState = iota
	ResizeInProgress
	ResizeError
	ResizeBelowUsage
	ResizeDeferred
	ResizeInfeasible
)

// Boost is a container that still has its startup CPU.
type Boost struct {
	Container string
	// Original is the container's size before the webhook changed it.
	Original v1alpha1.ContainerSize
}

// Live reports whether the pod runs, or is on its way to.
func (p *Pod) Live() bool {
	return !p.Terminating && p.Phase != corev1.PodSucceeded && p.Phase != corev1.PodFailed
}

// Detached reports whether a surge has taken the pod from its ReplicaSet.
func (p *Pod) Detached() bool { return p.Holder != nil }

// Resizing reports whether the kubelet has yet to finish a resize.
func (p *Pod) Resizing() bool { return p.Resize != ResizeNone || !sizing.Same(p.Spec, p.Size) }

// Has reports whether the pod was given a size.
func (p *Pod) Has(size v1alpha1.Size) bool { return sizing.Same(size, p.Given(size)) }

// Lower compares the names of one StatefulSet's pods by their ordinals.
func Lower(a, b string) bool { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) < 0 }

// RestartsOnResize reports whether a resize may restart a container.
func (p *Pod) RestartsOnResize() bool { return p.RestartsForCPU || p.RestartsForMemory }

// Restarts returns the most restarts of any one container.
func (p *Pod) Restarts() int32 {
	var n int32
	for _, t := range p.Troubles {
		n = max(n, t.Restarts)
	}
	return n
}

// CrashLooping reports whether the kubelet is backing off from a container.
func (p *Pod) CrashLooping() bool {
	return slices.ContainsFunc(p.Troubles, func(t Trouble) bool { return t.CrashLooping })
}

// OOMKilledSince returns the containers whose last run ended in an OOM kill at t
// or later. The kubelet's times are whole seconds.
func (p *Pod) OOMKilledSince(t time.Time) []Trouble {
	var killed []Trouble
	for _, c := range p.Troubles {
		if !c.OOMAt.IsZero() && !c.OOMAt.Before(t.Truncate(time.Second)) {
			killed = append(killed, c)
		}
	}
	return killed
}

// Given returns the size that the pod was given, to compare with the one that
// was wanted: without injected containers, and with boosted CPU taken as right.
func (p *Pod) Given(wanted v1alpha1.Size) v1alpha1.Size {
	if len(p.Unobserved) == 0 && len(p.Boosts) == 0 {
		return p.Size
	}
	var size v1alpha1.Size
	for _, c := range p.Size {
		if slices.Contains(p.Unobserved, c.Name) {
			continue
		}
		boosted := slices.ContainsFunc(p.Boosts, func(b Boost) bool { return b.Container == c.Name })
		for _, w := range wanted {
			if boosted && w.Name == c.Name {
				c.Requests.CPU, c.Limits.CPU = w.Requests.CPU, w.Limits.CPU
			}
		}
		size = append(size, c)
	}
	return size
}
