package engine

import (
	"cmp"
	"container/heap"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// agenda is a work queue whose time is passed in. A key is in it once at most and
// goes to the back, so a hot one cannot starve another.
type agenda struct {
	ready  []types.NamespacedName
	queued map[types.NamespacedName]bool
	timers timerHeap
	byKey  map[types.NamespacedName]*timer
}

type timer struct {
	key   types.NamespacedName
	at    time.Time
	index int
}

func (a *agenda) add(key types.NamespacedName) {
	if a.queued == nil {
		a.queued = map[types.NamespacedName]bool{}
	}
	if !a.queued[key] {
		a.queued[key], a.ready = true, append(a.ready, key)
	}
}

// wakeAt replaces a key's deadline. The zero time removes it.
func (a *agenda) wakeAt(key types.NamespacedName, at time.Time) {
	if t := a.byKey[key]; t != nil {
		heap.Remove(&a.timers, t.index)
		delete(a.byKey, key)
	}
	if at.IsZero() {
		return
	}
	if a.byKey == nil {
		a.byKey = map[types.NamespacedName]*timer{}
	}
	a.byKey[key] = &timer{key: key, at: at}
	heap.Push(&a.timers, a.byKey[key])
}

// wakeBy sets a key's deadline, unless it has an earlier one.
func (a *agenda) wakeBy(key types.NamespacedName, at time.Time) {
	if t := a.byKey[key]; t == nil || t.at.After(at) {
		a.wakeAt(key, at)
	}
}

func (a *agenda) next(now time.Time) (types.NamespacedName, bool) {
	for len(a.timers) > 0 && !a.timers[0].at.After(now) {
		key := a.timers[0].key
		a.wakeAt(key, time.Time{})
		a.add(key)
	}
	if len(a.ready) == 0 {
		return types.NamespacedName{}, false
	}
	key := a.ready[0]
	a.ready = a.ready[1:]
	delete(a.queued, key)
	return key, true
}

func (a *agenda) deadline() time.Time {
	if len(a.timers) == 0 {
		return time.Time{}
	}
	return a.timers[0].at
}

type timerHeap []*timer

func (h *timerHeap) Len() int { return len(*h) }

func (h *timerHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(a.at.Compare(b.at), compareKeys(a.key, b.key)) < 0
}

func (h *timerHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	if t, ok := x.(*timer); ok {
		t.index, *h = len(*h), append(*h, t)
	}
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
