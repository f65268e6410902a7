package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sandbox is what the node knows of one pod.
type sandbox struct {
	uid         types.UID
	started     time.Time
	resizeAsked time.Time
	stopAsked   time.Time
	containers  []container // in the order of the pod's spec
}

type container struct {
	size     corev1.ResourceRequirements // in force, which a resize changes later than the spec
	sized    time.Time
	started  time.Time
	restarts int32
	lastExit *corev1.ContainerStateTerminated
	failure  Failure // what it suffers from now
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
	for _, c := range pod.Spec.Containers {
		box.containers = append(box.containers, container{size: c.Resources, sized: now, started: now})
	}
	return box
}

// advance writes the pod's status as of now, and returns when it will next change, if ever.
func (s *sandbox) advance(pod *corev1.Pod, b Behaviour, now time.Time) time.Duration {
	c := &clock{now: now}
	status := &pod.Status
	status.Phase, status.StartTime, status.ObservedGeneration = corev1.PodRunning, new(stamp(s.started)), pod.Generation
	s.resize(pod, b, c)
	exit := s.exit(pod, b, c)

	ready := true
	status.ContainerStatuses = nil
	for i, spec := range pod.Spec.Containers {
		cs := s.containers[i].run(spec, b, c)
		if exit != nil {
			cs.State, cs.Ready, cs.Started = corev1.ContainerState{Terminated: exit}, false, new(false)
		}
		ready = ready && cs.Ready
		status.ContainerStatuses = append(status.ContainerStatuses, cs)
	}
	status.InitContainerStatuses = nil
	for _, spec := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, s.initStatus(spec))
	}

	readiness := corev1.ConditionFalse
	if ready {
		readiness = corev1.ConditionTrue
	}
	setCondition(pod, corev1.PodInitialized, corev1.ConditionTrue, "", now)
	setCondition(pod, corev1.ContainersReady, readiness, "", now)
	setCondition(pod, corev1.PodReady, readiness, "", now)
	return c.wake
}

// exit moves a pod that has ended to its last phase, and says how its containers exited.
func (s *sandbox) exit(pod *corev1.Pod, b Behaviour, c *clock) *corev1.ContainerStateTerminated {
	if pod.DeletionTimestamp != nil && s.stopAsked.IsZero() {
		s.stopAsked = c.now
	}
	stopped := pod.DeletionTimestamp != nil && c.passed(s.stopAsked, b.TerminateAfter)
	exit := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: stamp(s.started), FinishedAt: stamp(c.now)}
	switch {
	case stopped && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways: // a task, cut short by SIGTERM
		pod.Status.Phase, exit.Reason, exit.ExitCode = corev1.PodFailed, "Error", 143
	case stopped, b.CompleteAfter > 0 && c.passed(s.started, b.CompleteAfter):
		pod.Status.Phase = corev1.PodSucceeded
	default:
		return nil
	}
	return exit
}

func (s *sandbox) resize(pod *corev1.Pod, b Behaviour, c *clock) {
	var condition corev1.PodConditionType
	var reason string
	asked := !slices.EqualFunc(pod.Spec.Containers, s.containers, func(spec corev1.Container, have container) bool {
		return equality.Semantic.DeepEqual(spec.Resources, have.size)
	})
	if !asked || s.resizeAsked.IsZero() {
		s.resizeAsked = c.now
	}
	switch {
	case !asked:
		s.resizeAsked = time.Time{}
	case b.Resize == Deferred:
		condition, reason = corev1.PodResizePending, corev1.PodReasonDeferred
	case b.Resize == Infeasible:
		condition, reason = corev1.PodResizePending, corev1.PodReasonInfeasible
	case b.Resize == Errored:
		condition, reason = corev1.PodResizeInProgress, corev1.PodReasonError
	case !c.passed(s.resizeAsked, b.ResizeTakes):
		condition = corev1.PodResizeInProgress
	default:
		s.resizeAsked = time.Time{}
		for i, spec := range pod.Spec.Containers {
			s.containers[i].resize(spec, c.now)
		}
	}

	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool {
		return old.Type != condition && (old.Type == corev1.PodResizePending || old.Type == corev1.PodResizeInProgress)
	})
	if condition != "" {
		setCondition(pod, condition, corev1.ConditionTrue, reason, c.now)
	}
}

func (k *container) resize(spec corev1.Container, now time.Time) {
	restart := slices.ContainsFunc(spec.ResizePolicy, func(p corev1.ContainerResizePolicy) bool {
		r := p.ResourceName
		return p.RestartPolicy == corev1.RestartContainer &&
			(!k.size.Requests[r].Equal(spec.Resources.Requests[r]) || !k.size.Limits[r].Equal(spec.Resources.Limits[r]))
	})
	if restart {
		k.restart("Completed", 0, now)
	}
	k.size, k.sized = spec.Resources, now
}

func (k *container) restart(reason string, code int32, now time.Time) {
	k.lastExit = &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, StartedAt: stamp(k.started), FinishedAt: stamp(now)}
	k.started = now
	k.restarts++
}

func (k *container) run(spec corev1.Container, b Behaviour, c *clock) corev1.ContainerStatus {
	failure := b.failureAt(k.size)
	if failure != Healthy && !c.passed(k.sized, b.FailAfter) {
		failure = Healthy
	}
	if failure != k.failure {
		k.failure = failure
		switch failure {
		case OOMKilled, OOMKilledOnce:
			k.restart("OOMKilled", 137, c.now)
		case CrashLoop:
			k.restart("Error", 1, c.now)
			k.restarts += 2 // the first restarts come before the back-off
		case Healthy, NeverReady:
		}
	}

	cs := runningStatus(spec, k.size, k.started)
	cs.RestartCount, cs.LastTerminationState.Terminated = k.restarts, k.lastExit
	cs.Ready = c.passed(k.started, b.ReadyAfter) && (failure == Healthy || failure == OOMKilledOnce)
	if failure == OOMKilled || failure == CrashLoop {
		cs.State, cs.Started = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}, new(false)
	}
	return cs
}

func (s *sandbox) initStatus(spec corev1.Container) corev1.ContainerStatus {
	cs := runningStatus(spec, spec.Resources, s.started)
	if sidecar := spec.RestartPolicy != nil; !sidecar {
		done := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: stamp(s.started), FinishedAt: stamp(s.started)}
		cs.State, cs.Started = corev1.ContainerState{Terminated: done}, new(false)
	}
	return cs
}

func runningStatus(spec corev1.Container, size corev1.ResourceRequirements, since time.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, Ready: true, Started: new(true),
		State:     corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stamp(since)}},
		Resources: &size, AllocatedResources: size.Requests,
	}
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus, reason string, now time.Time) {
	next := corev1.PodCondition{Type: kind, Status: status, Reason: reason, LastTransitionTime: stamp(now), ObservedGeneration: pod.Generation}
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, next)
		return
	}
	if old := pod.Status.Conditions[i]; old.Status == status {
		next.LastTransitionTime = old.LastTransitionTime
	}
	pod.Status.Conditions[i] = next
}
