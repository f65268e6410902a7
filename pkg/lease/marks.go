package lease

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

const (
	// markLabel is on every mark. Its value names the shared Lease.
	markLabel = "vpa-breaker.io/unhealthy-replica-of"
	// causeAnnotation on a mark says why its replica is unhealthy.
	causeAnnotation = "vpa-breaker.io/cause"

	// abandonedAfter is how long an expired mark stays for people to read.
	abandonedAfter = 10 * time.Minute
)

// MarkSelector returns the label selector for the marks of a shared Lease.
func MarkSelector(leaseName string) string { return markLabel + "=" + labelValue(leaseName) }

func labelValue(leaseName string) string {
	if len(leaseName) <= validation.LabelValueMaxLength {
		return leaseName
	}
	return digest(leaseName)
}

func markName(leaseName, identity string) string {
	return labelValue(leaseName) + "-unhealthy-" + digest(identity)
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:5])
}

// Marks follows the marks of unhealthy replicas. Feed it from a watch.
type Marks struct {
	clock clock.PassiveClock

	mu     sync.Mutex
	byName map[string]mark
}

type mark struct {
	description string
	expires     time.Time
}

// NewMarks returns an empty set of marks.
func NewMarks(c clock.PassiveClock) *Marks {
	return &Marks{clock: c, byName: map[string]mark{}}
}

// Observe takes a change of a Lease that matches MarkSelector, as
// Observer.ObserveLease does.
func (m *Marks) Observe(before, after *coordinationv1.Lease, live bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if after == nil {
		delete(m.byName, before.Name)
		return
	}
	holder := ptr.Deref(after.Spec.HolderIdentity, "")
	now := m.clock.Now()
	life := time.Duration(ptr.Deref(after.Spec.LeaseDurationSeconds, 0)) * time.Second
	switch {
	case holder == "" || after.Spec.RenewTime == nil:
		life = 0 // withdrawn by a replica that may not delete it
	case !renewed(before, after):
		return
	case !live:
		// Only the writer's clock can date this one. If that errs, the next
		// renewal, or one lifetime, sets it right.
		life = min(life, after.Spec.RenewTime.Add(life).Sub(now))
	}
	m.byName[after.Name] = mark{holder + ": " + after.Annotations[causeAnnotation], now.Add(life)}
}

// fresh describes the unexpired marks other than the named one.
func (m *Marks) fresh(except string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var descriptions []string
	for name, mark := range m.byName {
		if name != except && m.clock.Now().Before(mark.expires) {
			descriptions = append(descriptions, mark.description)
		}
	}
	slices.Sort(descriptions)
	return descriptions
}

// remaining returns the time until every mark has expired.
func (m *Marks) remaining() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	var longest time.Duration
	for _, mark := range m.byName {
		longest = max(longest, mark.expires.Sub(m.clock.Now()))
	}
	return longest
}

// takeAbandoned forgets and returns the marks of replicas that are long gone.
func (m *Marks) takeAbandoned() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for name, mark := range m.byName {
		if m.clock.Since(mark.expires) > abandonedAfter {
			names = append(names, name)
			delete(m.byName, name)
		}
	}
	return names
}
