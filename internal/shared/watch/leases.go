package watch

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vpa-breaker/vpa-breaker/pkg/lease"
)

// LeaseFunc takes a change of a Lease, as the observers of package lease do.
type LeaseFunc func(before, after *coordinationv1.Lease, live bool)

// Lease feeds observe with the changes of one Lease.
func Lease(group *Group, client *Client, namespace, name string, observe LeaseFunc) *Cache[coordinationv1.Lease] {
	return leases(group, client, named(namespace, name), false, observe)
}

func named(namespace, name string) Filter {
	return Filter{Namespace: namespace, Fields: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// LeaseMarks feeds observe with the changes of the unhealthy marks that belong
// to one Lease. A role that is confined to that Lease sees none.
func LeaseMarks(group *Group, client *Client, namespace, name string, observe LeaseFunc) *Cache[coordinationv1.Lease] {
	return leases(group, client, Filter{Namespace: namespace, Labels: lease.MarkSelector(name)}, true, observe)
}

func leases(group *Group, client *Client, filter Filter, optional bool, observe LeaseFunc) *Cache[coordinationv1.Lease] {
	var c *Cache[coordinationv1.Lease]
	c = New(group, Config[*coordinationv1.Lease, coordinationv1.Lease]{
		Resource: "leases",
		Source:   client.Builtin(coordinationv1.SchemeGroupVersion.WithResource("leases"), filter),
		Trim:     func(l *coordinationv1.Lease) *coordinationv1.Lease { return l },
		OnChange: func(before, after *coordinationv1.Lease) { observe(before, after, c.Live()) },
		Optional: optional,
	})
	return c
}
