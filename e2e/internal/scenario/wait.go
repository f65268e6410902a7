package scenario

import (
	"fmt"
	"os"
	"time"
)

// Glance is how long a test watches for something that must not happen: three rounds of an updater.
const Glance = 3 * time.Second

const poll = 200 * time.Millisecond

// patience is long, for a machine that is busy. It is spent only by a test that fails.
func (s *Scenario) patience() time.Duration {
	setting := os.Getenv("E2E_PATIENCE")
	if setting == "" {
		return 2 * time.Minute
	}
	d, err := time.ParseDuration(setting)
	if err != nil {
		s.T.Fatalf("E2E_PATIENCE: %v", err)
	}
	return d
}

// Eventually waits until check returns nil.
func (s *Scenario) Eventually(check func() error) {
	s.T.Helper()
	s.Within(s.patience(), check)
}

// Within waits until check returns nil, for at most d.
func (s *Scenario) Within(d time.Duration, check func() error) {
	s.T.Helper()
	for deadline := time.Now().Add(d); ; s.pause() {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.T.Fatalf("after %v: %v", d, err)
		}
	}
}

// Throughout requires check to return nil for all of d.
func (s *Scenario) Throughout(d time.Duration, check func() error) {
	s.T.Helper()
	for deadline := time.Now().Add(d); ; s.pause() {
		s.Must(check())
		if time.Now().After(deadline) {
			return
		}
	}
}

func (s *Scenario) pause() {
	s.T.Helper()
	s.Must(s.crashed())
	select {
	case <-s.T.Context().Done():
		s.T.Fatalf("interrupted")
	case <-time.After(poll):
	}
}

// Expect returns nil if ok, and else an error with the message.
func Expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
