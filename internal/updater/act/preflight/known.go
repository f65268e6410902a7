package preflight

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/startup"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
)

// keptTemplates is about how many workloads are in the middle of an update at once.
const keptTemplates = 256

// Known is what the caches say, so that a Runner need not ask.
type Known struct {
	// Nodes is nil if node fit is not checked.
	Nodes *Nodes
	// Quotas is nil if they are not watched.
	Quotas *Quotas
	// Charged returns the least that a namespace's pods are charged in a quota.
	Charged func(namespace string) ledger.Footprint
	// Controller, if set, returns a controller as last seen, or nil.
	Controller func(owner.Ref) *owner.Controller
}

// Quotas knows which namespaces have a ResourceQuota. How much is left of one is always read afresh.
type Quotas struct{ cache *watch.Cache[string] }

const byNamespace = "namespace"

// QuotaPermission is what WatchQuotas needs.
func QuotaPermission(namespace string) startup.Permission {
	return startup.Permission{Resource: corev1.Resource("resourcequotas"), Namespace: namespace, Verbs: []string{"list", "watch"}}
}

// WatchQuotas adds a cache of them to a group that is not running yet.
func WatchQuotas(group *watch.Group, client *watch.Client, scope watch.Filter) *Quotas {
	return &Quotas{watch.New(group, watch.Config[*corev1.ResourceQuota, string]{
		Resource: "resourcequotas",
		Source: client.BuiltinWithout(watch.Omit[corev1.ResourceQuota]("metadata.managedFields", "spec", "status"),
			corev1.SchemeGroupVersion.WithResource("resourcequotas"), scope),
		Trim:     func(q *corev1.ResourceQuota) *string { return new(q.Namespace) },
		Indexes:  map[string]func(*string) string{byNamespace: func(namespace *string) string { return *namespace }},
		Optional: true,
		Advisory: true,
	})}
}

// none reports whether a namespace is known to have no quota.
func (q *Quotas) none(namespace string) bool {
	return q != nil && q.cache.Watching() && q.cache.Count(byNamespace, namespace) == 0
}

type specVersion struct {
	uid        types.UID
	generation int64
}

// replicaSetTemplate reads a template once for all rounds of an update, unless the watch shows a new spec.
func (b *batch) replicaSetTemplate(ctx context.Context, ref owner.Ref, old *pods.Pod) (*corev1.PodTemplateSpec, error) {
	if b.known.Controller != nil {
		if c := b.known.Controller(ref); c != nil && c.UID == old.Owner.UID {
			kept, _ := b.templates.Get(specVersion{c.UID, c.Generation})
			if template, ok := kept.(*corev1.PodTemplateSpec); ok {
				return template, nil
			}
		}
	}
	set, err := get(ctx, b, b.client.AppsV1().ReplicaSets(ref.Namespace).Get, ref.Name)
	if err != nil {
		return nil, err
	}
	b.templates.Add(specVersion{set.UID, set.Generation}, new(set.Spec.Template))
	return &set.Spec.Template, nil
}
