package soak

import (
	"slices"
	"time"
)

// timeline holds values in the order of their times.
type timeline[T any] []point[T]

type point[T any] struct {
	at    time.Time
	value T
}

func (t *timeline[T]) add(at time.Time, value T) { *t = append(*t, point[T]{at, value}) }

// between returns the values that were added in a span of time.
func (t timeline[T]) between(from, to time.Time) (values []T) {
	for _, p := range t {
		if !p.at.Before(from) && !p.at.After(to) {
			values = append(values, p.value)
		}
	}
	return values
}

// during returns every value that was in force in a span of time. Before the first, that is the zero value.
func (t timeline[T]) during(from, to time.Time) []T {
	var first T
	for _, p := range t {
		if p.at.Before(from) {
			first = p.value
		}
	}
	return append(t.between(from, to), first)
}

func anyBetween(times []time.Time, from, to time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return !t.Before(from) && !t.After(to) })
}
