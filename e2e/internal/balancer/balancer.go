// Package balancer stands in for a Service: it spreads TCP connections over the replicas that
// were ready at its last look, and leaves open connections alone.
package balancer

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// lag is how far behind a replica's readiness the balancer may be.
const lag = 300 * time.Millisecond

// Replica is a backend and its readiness probe.
type Replica struct {
	Address string
	Ready   func() error
}

// Start listens on loopback until ctx ends, and returns its address.
func Start(ctx context.Context, replicas ...Replica) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	var ready atomic.Pointer[[]string]
	ready.Store(new([]string))
	go func() {
		for ; ctx.Err() == nil; time.Sleep(lag) {
			var addresses []string
			for _, r := range replicas {
				if r.Ready() == nil {
					addresses = append(addresses, r.Address)
				}
			}
			ready.Store(&addresses)
		}
	}()
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if addresses := *ready.Load(); len(addresses) > 0 {
				go join(client, addresses[turn%len(addresses)])
			} else {
				_ = client.Close()
			}
		}
	}()
	return listener.Addr().String(), nil
}

func join(client net.Conn, address string) {
	defer client.Close()
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}
