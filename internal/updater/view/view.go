// Package view makes the snapshots that decide reads, from caches of the cluster.
package view

import (
	"cmp"
	"context"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/startup"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/policies"
)

const (
	byOwner     = "owner"
	byNamespace = "namespace"
	// Only detached pods are in these: by their namespace, and all under one key.
	detachedIn, detached = "detachedIn", "detached"
)

// Config configures a View.
type Config struct {
	REST  *rest.Config
	Scope watch.Filter
	// OnChange is called for each VPA whose snapshot may have changed. It must not block.
	OnChange func(types.NamespacedName)
	// OnMove, if set, takes its place where only a recommendation has changed.
	OnMove func(types.NamespacedName)
	// OnDetached, if set, is called for each change of a detached pod. It must not block.
	OnDetached func()
	// KeepsPolicies means that the caller runs a policies.Keeper.
	KeepsPolicies bool
	// Namespace, if set, stands in for a user who may read it and not watch it.
	Namespace *corev1.Namespace
	// Amend, if set, changes each VPA as it is read.
	Amend func(*vpav1.VerticalPodAutoscaler)
	// SeePod, if set, is shown each version of each pod, with or without a controller.
	SeePod func(*corev1.Pod)
	Log    logr.Logger
}

// View is safe for concurrent use.
type View struct {
	// Owners holds the VPAs and their controllers.
	Owners   *owner.Resolver
	Policies *policies.Catalog
	// FleetChanged has a value while enrolment has yet to see a change.
	FleetChanged chan struct{}

	onChange   func(types.NamespacedName)
	onDetached func()
	pods       *watch.Cache[pods.Pod]
	budgets    *watch.Cache[budget]
	namespaces *watch.Cache[namespace]
	given      *namespace
	hpas       *watch.Cache[hpa]

	preemptions *watch.Cache[preemption]
	// expended holds the UIDs of the last expendable pods that the cache does not: they were deleted, or have no controller.
	expended *lru.Cache
}

type budget struct {
	model.Budget
	namespace string
}

type namespace struct {
	annotations.Controls
	name   string
	labels pods.Labels
}

// New adds a view's caches to a group that is not running yet.
func New(ctx context.Context, group *watch.Group, client *watch.Client, cfg Config) (*View, error) {
	v := &View{FleetChanged: make(chan struct{}, 1), onChange: cfg.OnChange, onDetached: cfg.OnDetached, expended: lru.New(1000)}
	var err error
	if v.Owners, err = owner.New(ctx, group, client, owner.Config{
		REST: cfg.REST, Scope: cfg.Scope, OnChange: cfg.OnChange, OnMove: cfg.OnMove, OnFleet: v.wakeFleet, Amend: cfg.Amend, Log: cfg.Log,
		PackLabels: func(set map[string]string) labels.Labels { return pods.LabelsOf(set) },
	}); err != nil {
		return nil, err
	}

	var last *pods.Pod
	v.pods = watch.New(group, watch.Config[*corev1.Pod, pods.Pod]{
		Resource: "pods",
		Source:   client.BuiltinWithout(watch.Omit[corev1.Pod](pods.Unread...), corev1.SchemeGroupVersion.WithResource("pods"), cfg.Scope),
		Trim: func(in *corev1.Pod) *pods.Pod {
			if cfg.SeePod != nil {
				cfg.SeePod(in)
			}
			if metav1.GetControllerOfNoCopy(in) == nil {
				if pods.Expendable(in) {
					v.expended.Add(in.UID, nil)
				}
				return nil
			}
			p, before := pods.Trim(in), v.Pod(in.Namespace, in.Name)
			p.Inherit(before, time.Now())
			// A list has the pods of a workload side by side.
			p.ShareSize(cmp.Or(before, last))
			last = p
			return p
		},
		Indexes: map[string]func(*pods.Pod) string{
			byOwner:     func(p *pods.Pod) string { return OwnerOf(p).Key() },
			byNamespace: func(p *pods.Pod) string { return p.Namespace },
			detachedIn:  func(p *pods.Pod) string { return ifDetached(p, p.Namespace) },
			detached:    func(p *pods.Pod) string { return ifDetached(p, detached) },
			nominated:   ifNominated,
		},
		OnChange: v.podChanged,
	})
	v.budgets = watch.New(group, watch.Config[*policyv1.PodDisruptionBudget, budget]{
		Resource: "poddisruptionbudgets",
		Source:   client.Builtin(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), cfg.Scope),
		Trim:     trimBudget,
		Indexes:  map[string]func(*budget) string{byNamespace: func(b *budget) string { return b.namespace }},
		OnChange: v.budgetChanged,
	})
	v.namespaces = watch.New(group, watch.Config[*corev1.Namespace, namespace]{
		Resource: "namespaces",
		Source:   client.Builtin(corev1.SchemeGroupVersion.WithResource("namespaces"), namespaceFilter(cfg.Scope)),
		Trim:     trimNamespace,
		OnChange: func(before, after *namespace) {
			if !reflect.DeepEqual(before, after) {
				v.wakeNamespace(cmp.Or(after, before).name)
			}
		},
		// A role that is confined to one namespace cannot grant this.
		Optional: cfg.Scope.Namespace != "",
	})
	if cfg.Namespace != nil {
		v.given = trimNamespace(cfg.Namespace)
	}
	v.watchHPAs(group, client, cfg.Scope)
	v.Policies = policies.Watch(group, client, policies.Config{
		Scope: cfg.Scope, Labels: v.labelsOf, Target: v.Owners.TargetOf, OnChange: v.wakeNamespace, Kept: cfg.KeepsPolicies,
	})
	return v, nil
}

func trimNamespace(in *corev1.Namespace) *namespace {
	return &namespace{annotations.ReadWith(annotations.OnNamespace, in.Annotations, in.Labels), in.Name, pods.LabelsOf(in.Labels)}
}

func (v *View) namespace(name string) *namespace { return cmp.Or(v.namespaces.Get("", name), v.given) }

func (v *View) labelsOf(name string) labels.Labels {
	if ns := v.namespace(name); ns != nil {
		return ns.labels
	}
	return nil
}

// VPAs returns those of one namespace, or with none of all, in no order.
func (v *View) VPAs(namespace string) []*vpav1.VerticalPodAutoscaler {
	if namespace == "" {
		return v.Owners.VPAs()
	}
	return v.Owners.VPAsIn(namespace)
}

// Permissions lists what a view of one namespace, or of all, cannot work without.
func Permissions(namespace string) []startup.Permission {
	verbs := []string{"list", "watch"}
	needed := append(owner.Permissions(namespace),
		startup.Permission{Resource: corev1.Resource("pods"), Namespace: namespace, Verbs: verbs},
		startup.Permission{Resource: policyv1.Resource("poddisruptionbudgets"), Namespace: namespace, Verbs: verbs})
	if namespace == "" {
		needed = append(needed, startup.Permission{Resource: corev1.Resource("namespaces"), Verbs: verbs})
	}
	return needed
}

func namespaceFilter(scope watch.Filter) watch.Filter {
	if scope.Namespace == "" {
		return watch.Filter{}
	}
	return watch.Filter{Fields: metav1.ObjectNameField + "=" + scope.Namespace}
}

// OwnerOf names a pod's controller.
func OwnerOf(p *pods.Pod) owner.Ref {
	return owner.NewRef(p.Namespace, p.Owner.APIVersion, p.Owner.Kind, p.Owner.Name)
}

// Pod returns one pod, or nil.
func (v *View) Pod(namespace, name string) *pods.Pod { return v.pods.Get(namespace, name) }

// Charged returns the least that a namespace's pods are charged in a quota.
func (v *View) Charged(namespace string) ledger.Footprint {
	var sum ledger.Footprint
	for _, p := range v.pods.ByIndex(byNamespace, namespace) {
		if p.Live() && p.Own == nil {
			sum = sum.Plus(ledger.FootprintOf(p.Spec))
		}
	}
	return sum
}

func ifDetached(p *pods.Pod, key string) string {
	if !p.Detached() {
		return ""
	}
	return key
}

// Detached implements engine.Source.
func (v *View) Detached() (found []engine.Detached) {
	for _, p := range v.pods.ByIndex(detached, detached) {
		if p.Terminating {
			continue
		}
		d := engine.Detached{Pod: p, VPAs: v.Owners.VPAsOver(OwnerOf(p))}
		for _, o := range v.pods.ByIndex(byOwner, OwnerOf(p).Key()) {
			newest := o.Live() && !o.Detached() && !o.Created.Before(cmp.Or(d.Replacement, p).Created) && !sizing.Same(o.Spec, p.Spec)
			if newest && !slices.ContainsFunc(found, func(other engine.Detached) bool { return other.Replacement == o }) {
				d.Replacement = o
			}
		}
		found = append(found, d)
	}
	return found
}

// RestartPodWatch replaces a pod watch that may have gone silent.
func (v *View) RestartPodWatch() { v.pods.RestartWatch() }

func (v *View) podChanged(before, after *pods.Pod) {
	if reflect.DeepEqual(before, after) {
		return
	}
	if after == nil && before.Expendable {
		v.expended.Add(before.UID, nil)
	}
	if before != nil && (after == nil || after.Owner != before.Owner) {
		v.wakeOwner(before)
	}
	if after != nil {
		v.wakeOwner(after)
	}
	if after != nil && after.Detached() && v.onDetached != nil {
		v.onDetached()
	}
}

// budgetChanged wakes the workloads that the budget selects. Its status changes with each of their pods.
func (v *View) budgetChanged(before, after *budget) {
	before, after = cmp.Or(before, after), cmp.Or(after, before)
	selected, woken := map[pods.Labels]bool{}, map[pods.Owner]bool{}
	for _, p := range v.pods.ByIndex(byNamespace, after.namespace) {
		selects, known := selected[p.Labels]
		if !known {
			selects = before.Selector.Matches(p.Labels) || after.Selector.Matches(p.Labels)
			selected[p.Labels] = selects
		}
		if selects && !woken[p.Owner] {
			woken[p.Owner] = true
			v.wakeOwner(p)
		}
	}
}

func (v *View) wakeOwner(p *pods.Pod) {
	for _, key := range v.Owners.VPAsOver(OwnerOf(p)) {
		v.onChange(key)
	}
}

func (v *View) wakeFleet() {
	select {
	case v.FleetChanged <- struct{}{}:
	default:
	}
}

func (v *View) wakeNamespace(name string) {
	v.wakeFleet()
	for _, vpa := range v.VPAs(name) {
		v.onChange(types.NamespacedName{Namespace: vpa.Namespace, Name: vpa.Name})
	}
}

// passing matches what the disruption controller says while its discovery or its caches are behind.
var passing = regexp.MustCompile(`no matches for kind|found no controllers for pod`)

func trimBudget(in *policyv1.PodDisruptionBudget) *budget {
	selector, err := metav1.LabelSelectorAsSelector(in.Spec.Selector)
	if err != nil {
		// The Eviction API ignores such a budget too.
		selector = labels.Nothing()
	}
	var fault string
	if c := meta.FindStatusCondition(in.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason && !passing.MatchString(c.Message) {
		fault = cmp.Or(c.Message, c.Reason)
	}
	return &budget{namespace: in.Namespace, Budget: model.Budget{
		Name:               in.Name,
		Version:            in.ResourceVersion,
		Selector:           selector,
		Fault:              fault,
		Current:            in.Status.ObservedGeneration >= in.Generation,
		Allowed:            int(in.Status.DisruptionsAllowed),
		Healthy:            int(in.Status.CurrentHealthy),
		DesiredHealthy:     int(in.Status.DesiredHealthy),
		ExpectedHealthy:    int(in.Status.ExpectedPods),
		AlwaysAllowUnready: ptr.Deref(in.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow,
	}}
}
