// Package crowd bounds how many clients hold a resource, by pushing out the one
// that has held it longest. Refusing the newcomer instead would let slow
// clients lock everyone else out.
package crowd

import (
	"container/list"
	"sync"
)

// Room holds a fixed number of clients. It is safe for concurrent use.
type Room struct {
	capacity int

	mu     sync.Mutex
	inside list.List // of func(), the longest stay first
}

// Ticket is one client's place.
type Ticket struct {
	room  *Room
	place *list.Element
}

// NewRoom returns an empty Room.
func NewRoom(capacity int) *Room { return &Room{capacity: capacity} }

// Enter always succeeds. pushOut is called if the client must make way, and
// never after Leave has returned. It must not block or use the Room.
func (r *Room) Enter(pushOut func()) Ticket {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inside.Len() >= r.capacity {
		if oldest, ok := r.inside.Remove(r.inside.Front()).(func()); ok {
			oldest()
		}
	}
	return Ticket{r, r.inside.PushBack(pushOut)}
}

// Renew counts the client as having just entered.
func (t Ticket) Renew() {
	t.room.mu.Lock()
	defer t.room.mu.Unlock()
	t.room.inside.MoveToBack(t.place)
}

// Leave gives up the place. It is harmless after being pushed out.
func (t Ticket) Leave() {
	t.room.mu.Lock()
	defer t.room.mu.Unlock()
	t.room.inside.Remove(t.place)
}
