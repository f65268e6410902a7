package webhook

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/cli"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/heartbeat"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/pkg/lease"
)

// followHeartbeat watches the updater's Lease. follows reports whether that works.
func (o *options) followHeartbeat(env *cli.Env) (pulse *heartbeat.Pulse, follows func() bool) {
	pulse = &heartbeat.Pulse{}
	cache := watch.OptionalLease(env.Caches, env.Sources, o.leaseHome(env), heartbeat.Name(o.leaseName),
		func(before, after *coordinationv1.Lease, live bool) { pulse.Observe(before, after, live, time.Now()) })
	return pulse, cache.Available
}

// announcer tells the updater, on each renewal, that this replica follows its heartbeat.
type announcer struct {
	lease.Client
	follows func() bool
}

func (a announcer) announce(l *coordinationv1.Lease) *coordinationv1.Lease {
	if delete(l.Annotations, heartbeat.Annotation); a.follows() && l.Spec.HolderIdentity != nil {
		metav1.SetMetaDataAnnotation(&l.ObjectMeta, heartbeat.Annotation, *l.Spec.HolderIdentity)
	}
	return l
}

func (a announcer) Create(ctx context.Context, l *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return a.Client.Create(ctx, a.announce(l), opts)
}

func (a announcer) Update(ctx context.Context, l *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return a.Client.Update(ctx, a.announce(l), opts)
}
