package kubelet

import (
	"crypto/sha256"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sandbox is what the node knows of one pod.
type sandbox struct {
	uid                 types.UID
	started             time.Time
	resizeAsked         time.Time
	stopAsked           time.Time
	inits, containers   []*container // in the order of the pod's spec
	exists, initialized bool
	reported            bool // an event has told that it cannot be created
}

// clock answers whether deadlines have passed, and remembers the nearest that has not.
type clock struct {
	now  time.Time
	wake time.Duration
}

func (c *clock) passed(since time.Time, d time.Duration) bool {
	left := since.Add(d).Sub(c.now)
	if left > 0 && (c.wake == 0 || left < c.wake) {
		c.wake = left
	}
	return left <= 0
}

// stamp drops what the API server would, so that an unchanged status compares equal.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func newSandbox(pod *corev1.Pod, now time.Time) *sandbox {
	box := &sandbox{uid: pod.UID, started: now}
	for _, spec := range pod.Spec.InitContainers {
		role := initial
		if spec.RestartPolicy != nil {
			role = sidecar
		}
		box.inits = append(box.inits, newContainer(spec, role, now))
	}
	for _, spec := range pod.Spec.Containers {
		box.containers = append(box.containers, newContainer(spec, regular, now))
	}
	return box
}

// advance writes the pod's status as of now, and returns when it will next change, if ever.
func (s *sandbox) advance(pod *corev1.Pod, b Behaviour, now time.Time) time.Duration {
	c := &clock{now: now}
	status := &pod.Status
	status.Phase, status.StartTime, status.ObservedGeneration = corev1.PodRunning, new(stamp(s.started)), pod.Generation
	status.PodIP = address(pod)
	s.resize(pod, b, c)

	s.exists = s.exists || !s.tooSmall(b)
	ready, blocked := true, !s.exists
	waitsFor := "PodInitializing"
	if len(s.inits) == 0 {
		waitsFor = "ContainerCreating"
	}
	run := func(k *container) corev1.ContainerStatus {
		cs := k.waiting(waitsFor, "")
		if !blocked {
			cs = k.run(b, c)
		}
		ready = ready && cs.Ready
		return cs
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, k := range s.inits {
		cs := run(k)
		passed := k.role == initial && cs.Ready || k.role == sidecar && *cs.Started
		blocked = !passed && !s.initialized
		status.InitContainerStatuses = append(status.InitContainerStatuses, cs)
	}
	s.initialized = !blocked
	for _, k := range s.containers {
		status.ContainerStatuses = append(status.ContainerStatuses, run(k))
		if k.started.IsZero() {
			status.Phase = corev1.PodPending
		}
	}

	setCondition(pod, corev1.PodReadyToStartContainers, s.exists, "", "", now)
	setCondition(pod, corev1.PodInitialized, s.initialized || len(s.inits) == 0, "", "", now)
	switch end := s.ending(pod, b, c); {
	case end != nil:
		end.write(pod, c)
	case ready:
		setReady(pod, true, "", now)
	default:
		setReady(pod, false, "ContainersNotReady", now)
	}
	return c.wake
}

// tooSmall reports whether the sandbox itself cannot start. That takes too low a memory limit on
// every container, since only then has the pod their sum as its own. The status then tells nothing.
func (s *sandbox) tooSmall(b Behaviour) bool {
	return !slices.ContainsFunc(slices.Concat(s.inits, s.containers), func(k *container) bool { return b.failureOf(k) != StartError })
}

// ending returns how the pod has ended, or nil if it has not.
func (s *sandbox) ending(pod *corev1.Pod, b Behaviour, c *clock) *ending {
	if pod.DeletionTimestamp != nil && s.stopAsked.IsZero() {
		s.stopAsked = c.now
	}
	stopped := pod.DeletionTimestamp != nil && c.passed(s.stopAsked, b.TerminateAfter)
	switch {
	case stopped && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways: // a task, cut short by SIGTERM
		return &ending{phase: corev1.PodFailed, exitCode: 143}
	case stopped, b.CompleteAfter > 0 && c.passed(s.started, b.CompleteAfter):
		return &ending{phase: corev1.PodSucceeded}
	}
	for _, k := range s.containers {
		if end := endingBy(k); end != nil && c.passed(k.since(), b.FailAfter) {
			return end
		}
	}
	return nil
}

func setReady(pod *corev1.Pod, ready bool, reason string, now time.Time) {
	setCondition(pod, corev1.ContainersReady, ready, reason, "", now)
	setCondition(pod, corev1.PodReady, ready, reason, "", now)
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string, now time.Time) {
	next := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: stamp(now), ObservedGeneration: pod.Generation,
	}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, next)
		return
	}
	if old := pod.Status.Conditions[i]; old.Status == next.Status {
		next.LastTransitionTime = old.LastTransitionTime
	}
	pod.Status.Conditions[i] = next
}

// address puts a pod into its Service's EndpointSlices. Nothing listens there.
func address(pod *corev1.Pod) string {
	sum := sha256.Sum256([]byte(pod.UID))
	return netip.AddrFrom4([4]byte{10, sum[0], sum[1], sum[2]}).String()
}
