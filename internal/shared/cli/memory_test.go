package cli

import (
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
)

func TestTheRuntimesLimitFollowsAResizeOfTheContainer(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	synctest.Test(t, func(t *testing.T) {
		var container atomic.Uint64
		container.Store(1000 << 20)
		followMemoryLimit(t.Context(), logr.Discard(), func() (uint64, error) { return container.Load(), nil })
		for _, want := range []int64{900 << 20, 1800 << 20} {
			if got := debug.SetMemoryLimit(-1); got != want {
				t.Errorf("the limit is %d, want %d", got, want)
			}
			container.Store(2000 << 20)
			time.Sleep(time.Minute)
			synctest.Wait()
		}
	})
}
