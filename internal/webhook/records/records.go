// Package records follows the EvictionBreakers, and says which size a workload's next pod gets.
package records

import (
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Cache is empty while their CRD is missing, as it is beside upstream's updater.
type Cache struct {
	records, cluster *watch.Cache[record.Serving]
	home             string
	rival            *rival
}

// Sources are what a Cache watches.
type Sources struct {
	// Cluster has the cluster's own record, in the namespace Home. Evictions has the events of upstream's updater.
	Records, Cluster, Evictions watch.Source
	Home                        string
}

// New adds the caches to a group that is not running yet.
func New(group *watch.Group, sources Sources) *Cache {
	c := &Cache{home: sources.Home, rival: watchRival(group, sources.Evictions)}
	follow := func(name string, source watch.Source) (cache *watch.Cache[record.Serving]) {
		cache = watch.New(group, watch.Config[*watch.JSON, record.Serving]{
			Resource: name, Source: source, Optional: true,
			Trim: func(in *watch.JSON) *record.Serving { return record.Read(in.Raw, cache.Get(in.Namespace, in.Name)) },
		})
		return cache
	}
	c.records, c.cluster = follow(v1alpha1.Resource.Resource, sources.Records), follow("clusterbreaker", sources.Cluster)
	return c
}

// Grant returns what a VPA's next pod gets.
func (c *Cache) Grant(vpa *vpav1.VerticalPodAutoscaler, pod record.Pod, now time.Time) record.Grant {
	since := ptr.Deref(c.cluster.Get(c.home, v1alpha1.ClusterName), record.Serving{}).ApprovingSince
	// Upstream's updater would evict a pod at any other size than the recommended again.
	if c.rival.evictedSince(vpa.Namespace, since) {
		return record.Grant{}
	}
	return c.records.Get(vpa.Namespace, vpa.Name).Grant(vpa, pod, !since.IsZero(), now)
}
