package due

import (
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// These amend the size that upstream's logic gives, where that would be a step in the wrong direction.

// towardTargets goes part of the way if a pod's LimitRange would take a request away from its target.
func (j *Judge) towardTargets(shape pods.Shape, expected v1alpha1.Size) v1alpha1.Size {
	if j.in.Limits.Pod == nil {
		return expected
	}
	free := j.in
	free.Limits.Pod = nil
	wanted, _, err := apply(shape, free)
	if err != nil || !Strays(shape.Size, wanted, expected) || !j.valid(shape, shape.Size) {
		return expected
	}
	partly := func(percent int) v1alpha1.Size {
		return sizing.Map(shape.Size, func(container string, name corev1.ResourceName, a sizing.Amount) sizing.Amount {
			to := sizing.AmountOf(wanted, container, name)
			return sizing.Amount{Request: a.Request + (to.Request-a.Request)*int64(percent)/100, Limit: a.Limit + (to.Limit-a.Limit)*int64(percent)/100}
		})
	}
	return partly(sort.Search(100, func(percent int) bool { return !j.valid(shape, partly(percent+1)) }))
}

// Strays reports whether a size has a request that is not on the way from one size to another.
func Strays(from, to, size v1alpha1.Size) bool {
	return sizing.Any(size, func(container string, name corev1.ResourceName, a sizing.Amount) bool {
		was, wanted := sizing.AmountOf(from, container, name).Request, sizing.AmountOf(to, container, name).Request
		has := float64(a.Request)
		return wanted > 0 && (has < float64(min(was, wanted))*(1-sizing.Significant) || has > float64(max(was, wanted))*(1+sizing.Significant))
	})
}

// inRatio gives limits the template's ratio, so that roundings do not add up over the changes.
func (j *Judge) inRatio(shape pods.Shape, expected v1alpha1.Size) v1alpha1.Size {
	size := sizing.Map(expected, func(container string, name corev1.ResourceName, a sizing.Amount) sizing.Amount {
		template := sizing.AmountOf(j.terms.Template, container, name)
		if a.Limit == 0 || template.Limit == 0 || !sizing.SetsLimit(j.in.VPA, container, name) || !sizing.Recommends(j.in.VPA, container, name) {
			return a
		}
		scaled := sizing.Amount{Request: a.Request, Limit: template.LimitFor(a.Request)}
		if j.terms.OutOfRatio || a != sizing.AmountOf(shape.Size, container, name) && sizing.Near(a.Size("", name), scaled.Size("", name), sizing.Significant) {
			return scaled
		}
		return a
	})
	if slices.Equal(size, expected) || !j.valid(shape, size) {
		return expected
	}
	return size
}

// inClass stays a millicore short of a size that would make a pod Guaranteed, which no resize may.
func (j *Judge) inClass(shape pods.Shape, expected v1alpha1.Size) v1alpha1.Size {
	if !j.resizes() || guaranteed(shape.Size) || !guaranteed(expected) {
		return expected
	}
	size := slices.Clone(expected)
	for i := range size {
		switch requests, was := &size[i].Requests, shape.Size[i].Requests; {
		case requests.CPU > was.CPU:
			requests.CPU--
		case requests.Memory > was.Memory:
			requests.Memory = max(requests.Memory-1<<20, was.Memory)
		default:
			continue
		}
		break
	}
	return size
}

func guaranteed(size v1alpha1.Size) bool {
	return !sizing.Any(size, func(_ string, _ corev1.ResourceName, a sizing.Amount) bool {
		return a.Limit == 0 || a.Request != a.Limit
	})
}

func (j *Judge) valid(shape pods.Shape, size v1alpha1.Size) bool {
	shape.Size = size
	return sizing.Valid(skeleton(shape), j.in.Limits)
}
