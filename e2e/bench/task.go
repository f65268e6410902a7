package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// task stands in for a test, so that the benchmark is written in the scenarios' words.
type task struct {
	name   string
	ctx    context.Context
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

// perform runs a task and its cleanups, and reports whether it succeeded.
func perform(ctx context.Context, name string, run func(*task)) bool {
	t := &task{name: name, ctx: ctx}
	done := make(chan struct{})
	go func() { // Fatalf ends this goroutine
		defer close(done)
		run(t)
	}()
	<-done
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return !t.failed.Load()
}

// each calls run for 0 to count-1, limit at a time. It ends the task if a call has failed.
func (t *task) each(count, limit int, run func(i int)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := 0; i < count && !t.failed.Load(); i++ {
		group.Go(func() error { run(i); return nil })
	}
	if group.Wait() != nil || t.failed.Load() {
		runtime.Goexit()
	}
}

func (t *task) sleep(d time.Duration) {
	select {
	case <-t.ctx.Done():
		t.Fatalf("interrupted")
	case <-time.After(d):
	}
}

func (t *task) must(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func (t *task) Name() string             { return t.name }
func (t *task) Context() context.Context { return t.ctx }
func (t *task) Helper()                  {}
func (t *task) Failed() bool             { return t.failed.Load() && t.ctx.Err() == nil }

func (t *task) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *task) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s: %s\n", time.Now().Format(time.TimeOnly), t.name, fmt.Sprintf(format, args...))
}

func (t *task) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf("FAILED: "+format, args...)
}

func (t *task) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}
