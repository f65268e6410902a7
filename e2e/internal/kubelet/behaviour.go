package kubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Forever is a duration that no test outlasts.
const Forever = 1000 * time.Hour

// Failure is a way in which a container goes wrong.
type Failure int

// The failures.
const (
	Healthy       Failure = iota
	OOMKilled             // killed for memory, again after each restart
	OOMKilledOnce         // killed for memory once, and Ready since
	CrashLoop             // exits with an error, again after each restart
	NeverReady            // runs, and fails its readiness probe
)

// Resize is the kubelet's answer to an in-place resize.
type Resize int

// The answers.
const (
	Applied    Resize = iota // after Behaviour.ResizeTakes
	Deferred                 // no room on the node for now
	Infeasible               // no room on the node ever
	Errored                  // accepted, but the runtime fails to apply it
)

// Behaviour says how the pods of a workload act. With the zero value they turn Ready,
// are resized and terminate at once.
type Behaviour struct {
	ReadyAfter     time.Duration
	CompleteAfter  time.Duration // if set, the pod succeeds after this time
	TerminateAfter time.Duration

	Failure   Failure
	FailBelow string        // if set, only a container that requests less memory than this fails
	FailAfter time.Duration // how long a container runs at its size before it fails

	Resize      Resize
	ResizeTakes time.Duration
}

// failureAt returns how a container of the given size fails, sooner or later.
func (b Behaviour) failureAt(size corev1.ResourceRequirements) Failure {
	if b.FailBelow != "" && size.Requests.Memory().Cmp(resource.MustParse(b.FailBelow)) >= 0 {
		return Healthy
	}
	return b.Failure
}
