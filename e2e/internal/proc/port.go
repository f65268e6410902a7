package proc

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing connection
// takes one before its server has started, or while it restarts.
const firstPort, portCount = 12000, 20000

var (
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int64
)

// FreePort returns a port that nothing listens on, and that this process has not handed out lately.
func FreePort() (int, error) {
	// A child forked meanwhile would keep the trial socket open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range portCount {
		port := firstPort + (portOffset+int(portsTried.Add(1)))%portCount
		if l, err := net.Listen("tcp", Loopback(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, errors.New("no free port on loopback")
}

// Loopback returns the address of a port on the loopback interface.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
