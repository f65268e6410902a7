package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Sizes are compared by the containers that both have, and by the limits that both set.
const (
	// Rounding is a difference that no pod is disrupted for.
	Rounding = 0.01
	// Significant is a move that makes a recommendation a different one.
	Significant = 0.1
)

// Grows reports whether some request or limit rises by the given share or more.
func Grows(from, to v1alpha1.Size, share float64) bool {
	return anyPair(from, to, func(a, b v1alpha1.Resources) bool {
		return rises(a.CPU, b.CPU, share) || rises(a.Memory, b.Memory, share)
	})
}

// Shrinks reports whether some request or limit falls by the given share or more.
func Shrinks(from, to v1alpha1.Size, share float64) bool {
	return anyPair(from, to, func(a, b v1alpha1.Resources) bool {
		return falls(a.CPU, b.CPU, share) || falls(a.Memory, b.Memory, share)
	})
}

// GainsMemory reports whether some container's memory rises by the given share or more.
func GainsMemory(from, to v1alpha1.Size, share float64) bool {
	return anyPair(from, to, func(a, b v1alpha1.Resources) bool {
		return rises(a.Memory, b.Memory, share)
	})
}

// GainsCPU reports whether some container's CPU rises by the given share or more.
func GainsCPU(from, to v1alpha1.Size, share float64) bool {
	return anyPair(from, to, func(a, b v1alpha1.Resources) bool { return rises(a.CPU, b.CPU, share) })
}

// Near reports whether every request and limit is within the given share.
func Near(a, b v1alpha1.Size, share float64) bool {
	return !Grows(a, b, share) && !Shrinks(a, b, share)
}

// Same reports whether two sizes differ by rounding at most.
func Same(a, b v1alpha1.Size) bool { return Near(a, b, Rounding) }

// Larger returns a with each request and limit raised to b's, where that is higher.
func Larger(a, b v1alpha1.Size) v1alpha1.Size {
	return Map(a, func(container string, name corev1.ResourceName, own Amount) Amount {
		other := AmountOf(b, container, name)
		if own.Request = max(own.Request, other.Request); own.Limit > 0 {
			own.Limit = max(own.Limit, other.Limit, own.Request)
		}
		return own
	})
}

// Only returns the part of a size that belongs to one container.
func Only(size v1alpha1.Size, container string) v1alpha1.Size {
	if i := slices.IndexFunc(size, func(c v1alpha1.ContainerSize) bool { return c.Name == container }); i >= 0 {
		return size[i : i+1]
	}
	return nil
}

func anyPair(from, to v1alpha1.Size, differ func(a, b v1alpha1.Resources) bool) bool {
	for _, a := range from {
		if b, ok := Container(to, a.Name); ok && (differ(a.Requests, b.Requests) || differ(ifSet(a.Limits, b.Limits), ifSet(b.Limits, a.Limits))) {
			return true
		}
	}
	return false
}

// ifSet leaves out the amounts that another does not set.
func ifSet(r, other v1alpha1.Resources) v1alpha1.Resources {
	return v1alpha1.Resources{CPU: r.CPU * min(other.CPU, 1), Memory: r.Memory * min(other.Memory, 1)}
}

// The slack keeps a move of exactly the share from being lost to floating point.
const slack = 1 - 1e-9

func rises[T ~int64](from, to T, share float64) bool {
	return to > from && float64(to-from) >= float64(from)*share*slack
}

func falls[T ~int64](from, to T, share float64) bool {
	return to < from && float64(from-to) >= float64(from)*share*slack
}
