package scenario

import (
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
)

// Memory is a container's request and limit in Mi, with 0 for none.
type Memory struct{ Request, Limit int64 }

// Mi is a request with an equal limit.
func Mi(n int64) Memory { return Memory{n, n} }

// MemoryOf returns the memory of a pod's container, and whether it has that container.
func MemoryOf(p *corev1.Pod, container string) (Memory, bool) {
	i := slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == container })
	if i < 0 {
		return Memory{}, false
	}
	size := p.Spec.Containers[i].Resources
	return Memory{size.Requests.Memory().Value() >> 20, size.Limits.Memory().Value() >> 20}, true
}

// AllHave checks that the workload has all its replicas, Ready and with that memory in the container.
func (w *Workload) AllHave(container string, want Memory) func() error {
	return func() error {
		pods, right := w.Pods(), 0
		var found []Memory
		for _, p := range pods {
			if has, ok := MemoryOf(p, container); ok {
				found = append(found, has)
				if has == want && ready(p) {
					right++
				}
			}
		}
		return Expect(len(pods) == w.Replicas && right == w.Replicas,
			"%s has %d pods, %d of them Ready, and %s has %v; want %d with %v", w.Name, len(pods), w.Ready(), container, found, w.Replicas, want)
	}
}

// Exposure counts the pods that have ever had some memory. Polling would miss one that is soon replaced.
type Exposure struct {
	what string
	mu   sync.Mutex
	pods map[types.UID]string
}

// Exposed counts, from now on, the workload's pods in which the container has memory that matches.
func (w *Workload) Exposed(container string, match func(Memory) bool) *Exposure {
	s := w.s
	s.T.Helper()
	e := &Exposure{what: container + " of " + w.Name, pods: map[types.UID]string{}}
	see := func(obj any) {
		p, ok := obj.(*corev1.Pod)
		if !ok || p.Namespace != w.Namespace || p.Labels[kubelet.AppLabel] != w.Name {
			return
		}
		if has, ok := MemoryOf(p, container); ok && match(has) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.pods[p.UID] = fmt.Sprint(p.Name, has)
		}
	}
	handler, err := s.Cluster.PodEvents.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, obj any) { see(obj) }})
	s.Must(err)
	s.T.Cleanup(func() { _ = s.Cluster.PodEvents.RemoveEventHandler(handler) }) // it fails only for a foreign handler
	return e
}

// Any checks that some pod has had the memory.
func (e *Exposure) Any() error {
	return Expect(e.AtMost(0)() != nil, "%s has not had that memory in any pod", e.what)
}

// AtMost checks how many pods have had the memory.
func (e *Exposure) AtMost(limit int) func() error {
	return func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		var pods []string
		for _, pod := range e.pods {
			pods = append(pods, pod)
		}
		return Expect(len(pods) <= limit, "%s had the wrong memory in %d pods, want at most %d: %v", e.what, len(pods), limit, pods)
	}
}
