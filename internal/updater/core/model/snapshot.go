package model

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Snapshot is all that one step knows.
type Snapshot struct {
	Workload
	World World
	// Grant is of slots, and ShrinkGrant of trials of a smaller size.
	Grant, ShrinkGrant ledger.Grant
	// Damage says why the workload's stored state cannot be understood.
	Damage string
	// RetriesFull means that enough dry runs that hold no slot are under way.
	RetriesFull bool
	// Noise is a random number in [0, 1), for jitter.
	Noise float64
}

// Workload is one VPA and what it controls, as the caches have them.
type Workload struct {
	VPA   *vpav1.VerticalPodAutoscaler
	Judge *due.Judge
	// Namespace is what the namespace's annotations say.
	Namespace annotations.Controls
	// Target says why the VPA's target is not known, if so.
	Target Hold
	// Ungoverned says why the VPA does not have the pods that its target seems to have.
	Ungoverned Hold
	RollingOut bool
	// Unobserved means that a controller has not acted on its latest spec yet.
	Unobserved bool
	// Polled means that no watch keeps the target's scale current.
	Polled bool
	// Groups are the controllers that own pods directly, by UID.
	Groups map[types.UID]Group
	// Pods are sorted by name, and include those that are terminating or finished.
	Pods    []*pods.Pod
	Budgets []*Budget
	// Declared is the size in the target's pod template, if that is known.
	Declared v1alpha1.Size
	// Policies is nil if none matches.
	Policies policy.Set
	// PoliciesHidden is set by the plugin, for a user who may not read them all.
	PoliciesHidden bool
	// Scalers are those of the target's HPAs. ScalersHidden means that HPAs may not be read.
	Scalers       []Scaler
	ScalersHidden bool
	// Misplaced describes an annotation of ours that is on the target or the EvictionBreaker.
	Misplaced string
	// Surging means that some pod of the namespace is detached, and so charged to its quotas beside its replacement.
	Surging bool
	// Victims, if set, returns the pods that are said to have been preempted to make room for one, since a time.
	Victims func(types.UID, time.Time) []types.NamespacedName
	// NodeDown, if set, reports whether a node is known not to be Ready.
	NodeDown func(name string) bool
}

// Group is a controller whose pods replace one another.
type Group struct {
	Owner pods.Owner
	// Desired is zero for a controller that is being deleted.
	Desired int
	// Ordered means that a pod is not recreated while a lower one is unready.
	Ordered bool
	// Fragile means that an eviction would count against a Job.
	Fragile bool
	// MinReady is how long a pod must be Ready to count as available.
	MinReady time.Duration
	// Deployment is set for a ReplicaSet that has one, and MaxSurge is how many extra pods that allows.
	Deployment pods.Owner
	MaxSurge   int
	// MaxUnavailable is how many of its pods the controller itself lets be down. Zero means no limit.
	MaxUnavailable int
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name     string
	Version  string
	Selector labels.Selector
	// Current means that the status reflects the spec.
	Current                                           bool
	Allowed, Healthy, DesiredHealthy, ExpectedHealthy int
	// Fault says why its controller cannot work it out, which allows nothing.
	Fault              string
	AlwaysAllowUnready bool
}

// SparesUnready reports whether a pod that is not Ready may be evicted whatever the budget allows.
func (b Budget) SparesUnready() bool {
	return b.AlwaysAllowUnready || b.DesiredHealthy > 0 && b.Healthy >= b.DesiredHealthy
}

// NeverAllows reports whether the budget needs every pod of a group at full strength.
func (b Budget) NeverAllows(g Group) bool {
	return b.Fault != "" || b.Current && b.ExpectedHealthy > 0 && b.DesiredHealthy >= b.ExpectedHealthy && b.ExpectedHealthy >= g.Desired
}

// World is what holds for every workload alike.
type World struct {
	// Lease is set unless the webhook's lease is fresh.
	Lease Hold
	// Stale is set while the caches cannot be trusted, and FreshSince is when they
	// last became trustworthy.
	Stale      Hold
	FreshSince time.Time
	// SoundSince is when the control plane was last seen to stall, or to recover from that.
	SoundSince time.Time
	// API is set while calls wait for the API server to recover.
	API Hold
	// Fault is set while the cluster's own EvictionBreaker is not understood.
	Fault Hold
	Pause annotations.Request
}

// Hold is a reason not to go on. The zero value is none.
type Hold struct {
	Reason  v1alpha1.Reason
	Message string
	// Cluster means that the cause is reported once, for the whole cluster.
	Cluster bool
	// Setting names what keeps a pod from being mended, where the reason does not.
	Setting string
	// Until is when time alone may end it, if ever.
	Until time.Time
}

// Holdf returns a hold with a formatted message.
func Holdf(reason v1alpha1.Reason, format string, args ...any) Hold {
	return Hold{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Till returns the hold with an end.
func (h Hold) Till(t time.Time) Hold {
	h.Until = t
	return h
}

// ShrinkingStopped is the hold of a breaker that counts harm from smaller sizes.
func ShrinkingStopped(why string, cluster bool) Hold {
	return Hold{Reason: v1alpha1.ReasonShrinkingStopped, Message: "shrinking has stopped, since " + why + "; check the recommender", Cluster: cluster}
}

// MissedDisruption is the hold of an updater whose cache has not shown its own disruption.
var MissedDisruption = Hold{
	Reason:  v1alpha1.ReasonUpdaterBlind,
	Message: "the pod watch has not shown a disruption that the API server confirmed",
	Cluster: true,
}

// Set reports whether there is a hold.
func (h Hold) Set() bool { return h.Reason != "" }

// Fault reports whether the hold means that something is wrong.
func (h Hold) Fault() bool {
	state := h.Reason.State()
	return state == v1alpha1.StateBlocked || state == v1alpha1.StateOpen
}
