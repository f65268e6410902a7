package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ClusterName names the cluster's EvictionBreaker, in the updater's namespace.
// A workload's has the name and namespace of its VPA.
const ClusterName = "cluster.vpa-breaker.io"

// Format is the version of Status that this release writes. A higher one is
// left untouched and holds its workload back.
const Format = 1

// EvictionBreaker is what the updater remembers about one workload, or about
// the cluster. It is absent when there is nothing to remember.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=eb
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Trips,type=integer,JSONPath=`.status.breaker.trips`
// +kubebuilder:printcolumn:name=Next probe,type=string,JSONPath=`.status.breaker.retryAt`
// +kubebuilder:printcolumn:name=Pinned until,type=string,JSONPath=`.status.pin.expires`,priority=1
// +kubebuilder:printcolumn:name=Probation until,type=string,JSONPath=`.status.probation.until`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type EvictionBreaker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Status Status `json:"status,omitzero"`
}

// EvictionBreakerList is a list of EvictionBreakers.
//
// +kubebuilder:object:root=true
type EvictionBreakerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EvictionBreaker `json:"items"`
}

// Status is written by the updater alone.
type Status struct {
	// Format is the version of this structure.
	Format int `json:"format,omitempty"`

	// State, Reason, Message and Conditions are for people and tools to read.
	State   State  `json:"state,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// +optional
	Breaker Breaker `json:"breaker,omitzero"`

	// Disruptions are those not yet verified. Each is stored before it is made.
	Disruptions []Disruption `json:"disruptions,omitempty"`
	// +optional
	Seen Watermark `json:"seen,omitzero"`
	// +optional
	Proven *Proven `json:"proven,omitempty"`
	// +optional
	Doubt *Doubt `json:"doubt,omitempty"`
	// +optional
	Probation *Probation `json:"probation,omitempty"`
	// +optional
	Trial *Trial `json:"trial,omitempty"`
	// +optional
	Pin *Pin `json:"pin,omitempty"`
	// ClosedPin is where a pin is stored that goes with no open breaker. Release 0.1
	// reads such a pin in Pin as damage.
	// +optional
	ClosedPin *Pin `json:"closedPin,omitempty"`
	// PolicyPin is what policies and people ask of the size. It is in force while neither
	// of the other pins is, and so for the probe that lifts one.
	// +optional
	PolicyPin *Pin `json:"policyPin,omitempty"`
	// History holds the last week's few changes of size, oldest first.
	History []Change `json:"history,omitempty"`
	// NoSurge says what was found to keep the pods that are due from surging.
	NoSurge string `json:"noSurge,omitempty"`
	// Recent counts the last hour's disruptions, oldest first.
	Recent []Tally `json:"recent,omitempty"`

	// Namespaces holds, on the cluster's object, the breakers of namespaces in
	// which a fault of admission is confined.
	Namespaces map[string]Breaker `json:"namespaces,omitempty"`
	// LastServed is, on the cluster's object, the namespace of the last probe.
	LastServed string `json:"lastServed,omitempty"`
	// Shrinking holds, on the cluster's object, the breakers that stop smaller sizes.
	// +optional
	Shrinking *Shrinking `json:"shrinking,omitempty"`
}

// Shrinking is the breakers of the cluster and of namespaces that count harm from
// smaller sizes. Its fields mean what those of Status do.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Shrinking struct {
	// +optional
	Breaker    Breaker            `json:"breaker,omitzero"`
	Namespaces map[string]Breaker `json:"namespaces,omitempty"`
	LastServed string             `json:"lastServed,omitempty"`
}

// Trial is the time in which a smaller size must do no harm, before one more
// workload may shrink.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Trial struct {
	Since metav1.Time `json:"since"`
	Until metav1.Time `json:"until"`
}

// Usual is how often a workload's pods stumbled before their size changed.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Usual struct {
	RestartsPerDay int32 `json:"restartsPerDay,omitempty"`
	// DropsPerDay counts the losses of readiness that no restart explains.
	DropsPerDay int32 `json:"dropsPerDay,omitempty"`
}

// Breaker is a circuit breaker. It is open while RetryAt is set, and half-open
// once that time has come.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Breaker struct {
	// Trips counts the openings and unconfirmed mismatches since the last long quiet spell.
	Trips int `json:"trips,omitempty"`
	// +optional
	OpenedAt metav1.Time `json:"openedAt,omitzero"`
	// +optional
	RetryAt metav1.Time `json:"retryAt,omitzero"`
	// +optional
	ClosedAt metav1.Time `json:"closedAt,omitzero"`
	// NoEarlyProbeUntil is the end of the wait whose early probe was spent.
	// +optional
	NoEarlyProbeUntil metav1.Time `json:"noEarlyProbeUntil,omitzero"`

	Cause   Reason `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
	// Failed is the size that was tried.
	Failed Size `json:"failed,omitempty"`
	// FailedAfterSeconds is how long that size ran before it failed. A probe soaks
	// for longer than that.
	FailedAfterSeconds int32 `json:"failedAfterSeconds,omitempty"`
	// Reset is the reset annotation's value when the breaker opened.
	Reset string `json:"reset,omitempty"`
}

// Method is a way to give a pod a new size.
type Method string

// The methods.
const (
	MethodEvict  Method = "Evict"
	MethodResize Method = "Resize"
	MethodSurge  Method = "Surge"
)

// Role says what rides on a disruption.
type Role string

const (
	// RoleCanary goes first and alone. While the breaker is open it is the probe.
	RoleCanary Role = "Canary"
	// RoleFollower repeats what a canary has proven.
	RoleFollower Role = "Follower"
	// RoleRollback gives a pod the pinned size.
	RoleRollback Role = "Rollback"
)

// Phase is how far a disruption has come. It only moves forward.
type Phase string

// The phases, in order.
const (
	PhaseRequested Phase = "Requested"
	PhaseApplying  Phase = "Applying"
	PhaseStarting  Phase = "Starting"
	PhaseSoaking   Phase = "Soaking"
	PhaseUndoing   Phase = "Undoing"
)

// Disruption is an eviction, an in-place resize or a surge whose outcome is not known yet.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Disruption struct {
	Method Method      `json:"method"`
	Role   Role        `json:"role"`
	At     metav1.Time `json:"at"`
	// Phase is derived from the other fields where it is unset.
	Phase Phase `json:"phase,omitempty"`

	Pod      string    `json:"pod"`
	UID      types.UID `json:"uid"`
	OwnerUID types.UID `json:"ownerUID"`
	// Seat is what the replacement inherits: a StatefulSet pod's name, or a
	// DaemonSet pod's node.
	Seat string `json:"seat,omitempty"`
	// Revision tells a replacement with a new template from one with the old.
	Revision string `json:"revision,omitempty"`
	// VPAVersion is the VPA's resourceVersion when the pod was chosen.
	VPAVersion   string `json:"vpaVersion,omitempty"`
	GraceSeconds int64  `json:"graceSeconds,omitempty"`
	WasReady     bool   `json:"wasReady,omitempty"`
	// Unplaced means that the pod had no node, so that its size is none to go back to.
	Unplaced bool `json:"unplaced,omitempty"`
	// Generation is the pod's before a resize.
	Generation int64 `json:"generation,omitempty"`
	// Restarts is the most restarts of one container that a resize is not to blame for.
	Restarts int32 `json:"restarts,omitempty"`
	// Placed is how many of the owner's pods had a node before an eviction.
	Placed int `json:"placed,omitempty"`
	// +optional
	Usual Usual `json:"usual,omitzero"`

	From Size `json:"from"`
	// To holds every size that counts as right, the latest last.
	// +kubebuilder:validation:MinItems=1
	To []Size `json:"to"`
	// Admitted is what admission makes of that size, if it makes another.
	Admitted Size `json:"admitted,omitempty"`

	// Deadline is when the replacement must be Ready. It is unset while an old pod
	// that outstays its grace period, or a kubelet that owes a resize, is in the way.
	// +optional
	Deadline metav1.Time `json:"deadline,omitzero"`

	Replacement types.UID `json:"replacement,omitempty"`
	// Doubted is set while the replacement's size is none of those expected.
	Doubted bool `json:"doubted,omitempty"`
	// ReadyAt is when the replacement's soak began.
	// +optional
	ReadyAt metav1.Time `json:"readyAt,omitzero"`
	// Relapsed means that it has restarted during its soak.
	Relapsed bool `json:"relapsed,omitempty"`
}

// Watermark tells new pods from old: a pod is old if it was created before Time,
// by the API server's clock, or is among Pods.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Watermark struct {
	// +optional
	Time metav1.Time `json:"time,omitzero"`
	Pods []types.UID `json:"pods,omitempty"`
}

// Proven is what the canary of the current update has shown to work.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Proven struct {
	Method Method `json:"method"`
	Size   Size   `json:"size"`
	// Until is put off by each further success.
	// +optional
	Until metav1.Time `json:"until,omitzero"`
}

// Doubt is a replacement whose size was either overruled, or recommended at a
// moment that no updater saw. The next canary tells which.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Doubt struct {
	At  metav1.Time `json:"at"`
	Pod string      `json:"pod"`
}

// Probation is the time after a change of size in which the old one is remembered. After
// Until it is kept only while no pod has started with the CPU that a resize left it.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Probation struct {
	Since metav1.Time `json:"since"`
	Until metav1.Time `json:"until"`
	// From is the size to go back to. If none is known to have worked, that is the template's.
	From Size `json:"from,omitempty"`
	// To is the most of each resource that a pod has been given since.
	To Size `json:"to"`
	// Templates identifies the pod templates that have run at both sizes.
	Templates []string `json:"templates,omitempty"`
	// Declared is the template's size when it began.
	Declared Size `json:"declared,omitempty"`
	// Cleared identifies a template that has failed at both sizes.
	Cleared string `json:"cleared,omitempty"`
	// OldPod ran at the old size when it began. Checks ask how that fared, once no such pod is left.
	OldPod string `json:"oldPod,omitempty"`
	// +optional
	Usual Usual `json:"usual,omitzero"`
}

// PinCause says why a size is pinned.
type PinCause string

const (
	// PinRollback follows harm from another size. A pin with no cause is one too.
	PinRollback PinCause = "Rollback"
	// PinExperiment follows harm that may have another cause. How a pod fares at the
	// pinned size tells.
	PinExperiment PinCause = "Experiment"
	// PinRefused keeps a size from new pods that the cluster would refuse.
	PinRefused PinCause = "Refused"
	// PinShrinkingStopped keeps a smaller size from them while the recommender is suspect.
	PinShrinkingStopped PinCause = "ShrinkingStopped"
	// PinTakenBack is a person's rollback.
	PinTakenBack PinCause = "TakenBack"
	// PinHeld is a person's hold.
	PinHeld PinCause = "Held"
	// PinFrozen is a policy's freeze.
	PinFrozen PinCause = "Frozen"
	// PinLimited lets the recommendation through, as far as a policy's step limit and HPAs allow.
	PinLimited PinCause = "Limited"
)

// Leeway is how far the recommendation may change a size. Its sizes hold requests
// only, and one that is unset has no such bound.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Leeway struct {
	// Least is where the next step of a shrink ends.
	Least Size `json:"least,omitempty"`
	// Kept is the requests that an HPA scales on.
	Kept Size `json:"kept,omitempty"`
	// Unfinished means that the last step fell short of the recommendation.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Pin is a size that stands in for the recommendation.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Pin struct {
	Size  Size     `json:"size"`
	Cause PinCause `json:"cause,omitempty"`
	// Expires is renewed by the updater, or is in the year 9999 if the pin lasts as
	// long as the updater's Lease. It is unset while a probe lifts the pin.
	// +optional
	Expires metav1.Time `json:"expires,omitzero"`
	// Stalled is set once a rollback has failed too. No more pods are replaced
	// until the current wait is over.
	Stalled bool `json:"stalled,omitempty"`
	// Declared is the template's size when this one last worked. What a template has
	// raised since, the pin does not lower.
	Declared Size `json:"declared,omitempty"`
	// Unraised is what Size was before that, and is again if the template goes back.
	Unraised Size `json:"unraised,omitempty"`
	// Template identifies the pod template of an experiment.
	Template string `json:"template,omitempty"`
	// Born is when the pod that began it was created. Older pods prove nothing.
	// +optional
	Born metav1.Time `json:"born,omitzero"`
	// Quiet means that an experiment has raised no alarm.
	Quiet bool `json:"quiet,omitempty"`
	// Leeway goes with PinLimited. Size is then the one that it is measured from.
	// +optional
	Leeway *Leeway `json:"leeway,omitempty"`
	// Asked is the value of the annotation behind PinTakenBack.
	Asked string `json:"asked,omitempty"`
}

const leasedYear = 9999

// Leased reports whether the pin's life hangs on the updater's Lease.
func (p *Pin) Leased() bool { return p.Expires.UTC().Year() == leasedYear }

// Lease hangs the pin's life on the updater's Lease.
func (p *Pin) Lease() { p.Expires = metav1.Date(leasedYear, time.January, 1, 0, 0, 0, 0, time.UTC) }

// RollsBack reports whether there is a pin, and it goes with an open breaker.
func (p *Pin) RollsBack() bool {
	return p != nil && (p.Cause == "" || p.Cause == PinRollback || p.Cause == PinExperiment)
}

// Exact reports whether there is a pin, and it leaves the recommendation no leeway.
func (p *Pin) Exact() bool { return p != nil && p.Leeway == nil }

// Is reports whether there is a pin with that cause.
func (p *Pin) Is(cause PinCause) bool { return p != nil && p.Cause == cause }

// Tally counts disruptions made in the few minutes up to At.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Tally struct {
	At    metav1.Time `json:"at"`
	Count int         `json:"count"`
	// Replicas is how many pods the workload wanted then.
	Replicas int `json:"replicas,omitempty"`
}

// ActivePin returns the size that new pods must get in place of the
// recommendation, or nil. It takes the updater's Lease to be fresh.
func (s *Status) ActivePin(now time.Time) Size {
	for _, pin := range []*Pin{cmp.Or(s.Pin, s.ClosedPin), s.PolicyPin} {
		if s.Format <= Format && pin != nil && pin.Leeway == nil && now.Before(pin.Expires.Time) {
			return pin.Size
		}
	}
	return nil
}
