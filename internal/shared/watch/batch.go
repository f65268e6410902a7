package watch

import (
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"
)

const (
	// batchEvery is the longest that an event waits in the socket.
	batchEvery = 250 * time.Millisecond
	// freeWakeUps spares a quiet cluster any wait.
	freeWakeUps = 200
)

// batcher has a steady stream of events read a few times a second. Waking the process
// for each one, on a core whose caches have gone cold, costs more than the event does.
type batcher struct {
	wakeUps *rate.Limiter

	mu      sync.Mutex
	hurries int
	// hurried is closed while there are any.
	hurried chan struct{}
}

func newBatcher() *batcher {
	return &batcher{wakeUps: rate.NewLimiter(rate.Every(batchEvery), freeWakeUps), hurried: make(chan struct{})}
}

// Batched returns a copy of config for the Client of this group, with which a busy
// cluster's events arrive up to a quarter of a second late.
func (g *Group) Batched(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second} // as client-go's
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &batchedConn{Conn: conn, batcher: g.batcher}, nil
	}
	return config
}

// Hurry has waiting events read now, and further ones as they come, until done is called.
func (b *batcher) Hurry() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hurries++; b.hurries == 1 {
		close(b.hurried)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.hurries--; b.hurries == 0 {
			b.hurried = make(chan struct{})
		}
	}
}

func (b *batcher) pause() {
	b.mu.Lock()
	hurries, hurried := b.hurries, b.hurried
	b.mu.Unlock()
	if hurries > 0 || b.wakeUps.Allow() {
		return
	}
	select {
	case <-hurried:
	case <-time.After(batchEvery):
		b.wakeUps.Allow() // this is the wake-up that the wait has earned
	}
}

// batchedConn pauses only when it has read all there was, so it never falls behind.
type batchedConn struct {
	net.Conn
	batcher *batcher
	drained bool
}

func (c *batchedConn) Read(p []byte) (int, error) {
	if c.drained {
		c.batcher.pause()
	}
	n, err := c.Conn.Read(p)
	c.drained = n < len(p)
	return n, err
}
