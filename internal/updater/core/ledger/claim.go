package ledger

import (
	"time"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Claim is one workload's part in what all share. Each replaces the one before.
type Claim struct {
	// Slots counts the disruptions that await a Ready replacement.
	Slots int
	// Slow counts those among them that take their time although nothing is wrong.
	Slow int
	// Reserved is the slots kept for the pods of a preflight under way.
	Reserved int
	// Wanted is the slots that the workload waits for.
	Wanted int
	// Growth is the quota that its replacements may yet take.
	Growth Footprint
	// Restarting counts its pods that a resize is restarting.
	Restarting int
	// Missed means that the cache has not shown one of its disruptions.
	Missed bool
	// Fault is set while its breaker is open for a cause in admission or the API, or
	// it has an unconfirmed mismatch.
	Fault Fault

	// Started counts the disruptions decided since the last claim.
	Started int
	// Landed holds those whose replacement has turned Ready since.
	Landed []Landing
}

// Landing is a disruption whose replacement has turned Ready.
type Landing struct {
	StartedAt time.Time
	// Admitted is false for a resize, which says nothing of the webhook.
	Admitted bool
}

// Fault is a pod lost to admission or the API.
type Fault struct {
	At    time.Time
	Cause v1alpha1.Reason
}

// Grant is what the ledger allows one workload now.
type Grant struct {
	// Slots is how many disruptions it may start.
	Slots int
	// Reason and Message say why not more.
	Reason  v1alpha1.Reason
	Message string
	// Growth is the quota that replacements in its namespace may yet take.
	Growth Footprint
	// Restarting counts the pods of other workloads there that a resize is restarting.
	Restarting int
}

// Footprint is what pods are charged in a quota, in millicores and bytes.
type Footprint [dimensions]int64

// Dimension indexes a Footprint.
type Dimension int

// The dimensions that a VPA changes.
const (
	RequestsCPU Dimension = iota
	RequestsMemory
	LimitsCPU
	LimitsMemory
	// Other stands for all other resources together. Only a surge claims any.
	Other
	dimensions
)

// CPU reports whether the dimension counts millicores, and not bytes or objects.
func (d Dimension) CPU() bool { return d == RequestsCPU || d == LimitsCPU }

// FootprintOf adds up a pod's containers.
func FootprintOf(size v1alpha1.Size) Footprint {
	var f Footprint
	for _, c := range size {
		f = f.Plus(Footprint{int64(c.Requests.CPU), int64(c.Requests.Memory), int64(c.Limits.CPU), int64(c.Limits.Memory)})
	}
	return f
}

// Plus returns the sum.
func (f Footprint) Plus(o Footprint) Footprint {
	for i := range f {
		f[i] += o[i]
	}
	return f
}

// Beyond returns by how much f exceeds o, and zero where it does not.
func (f Footprint) Beyond(o Footprint) Footprint {
	for i := range f {
		f[i] = max(f[i]-o[i], 0)
	}
	return f
}
