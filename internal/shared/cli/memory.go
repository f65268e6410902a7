package cli

import (
	"context"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"
)

// followMemoryLimit has the garbage collector work harder at 90% of the container's limit, unless
// $GOMEMLIMIT is set. The limit is read again each minute, since a pod can be resized in place.
func followMemoryLimit(ctx context.Context, log logr.Logger, limit memlimit.Provider) {
	if _, err := memlimit.Set(memlimit.WithProvider(limit), memlimit.WithRefreshInterval(ctx, time.Minute)); err != nil {
		log.Info("The garbage collector does not know the container's memory limit; set $GOMEMLIMIT", "cause", err.Error())
	}
}
