package watch

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// trickle is a connection that always has two bytes to read.
type trickle struct{ net.Conn }

func (trickle) Read(p []byte) (int, error) { return copy(p, "ab"), nil }

func TestBatching(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher()
		conn := &batchedConn{Conn: trickle{}, batcher: b}
		expect := func(what string, reads, size int, want time.Duration) {
			t.Helper()
			began := time.Now()
			for range reads {
				if _, err := conn.Read(make([]byte, size)); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(began); took != want {
				t.Errorf("%s: waited %v, want %v", what, took, want)
			}
		}
		expect("a burst after a quiet spell", 1+freeWakeUps, 10, 0)
		expect("a steady stream", 8, 10, 8*batchEvery)
		expect("more than fits the buffer", 100, 2, batchEvery)

		first, second := b.Hurry(), b.Hurry()
		first()
		expect("in a hurry", 100, 10, 0)
		second()
		expect("after it", 1, 10, batchEvery)

		time.AfterFunc(batchEvery/5, func() { b.Hurry()() })
		expect("a hurry during a wait", 1, 10, batchEvery/5)

		time.Sleep(freeWakeUps * batchEvery)
		expect("quiet again", freeWakeUps, 10, 0)
	})
}

func TestListsAreNotBatchedAndWatchesAre(t *testing.T) {
	for name, c := range map[string]struct {
		source  *fakeSource
		hurries int
	}{
		"a page that is awaited":        {&fakeSource{pageHangs: true}, 1},
		"a streaming list":              {&fakeSource{pods: 1, streams: true, stalls: true}, 1},
		"the watch after that list":     {&fakeSource{pods: 1, streams: true}, 0},
		"a wait for an absent resource": {&fakeSource{err: apierrors.NewNotFound(corev1.Resource("pods"), "")}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := start(t, c.source, true).group.batcher
				b.mu.Lock()
				defer b.mu.Unlock()
				if b.hurries != c.hurries {
					t.Errorf("%d hurries, want %d", b.hurries, c.hurries)
				}
			})
		})
	}
}
