package soak

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Footprint is what a server holds while there is no workload.
type Footprint struct {
	Goroutines int
	Heap       int // bytes that outlive a collection
	Series     []string
}

func (f Footprint) String() string {
	return fmt.Sprintf("%d goroutines, %d KiB of live heap, %d series", f.Goroutines, f.Heap>>10, len(f.Series))
}

// What two footprints of a server that does not leak may differ by: connections, and buffers
// and maps that keep their largest size.
const (
	spareGoroutines = 4
	spareHeap       = 1 << 20
)

// closedLabel matches the labels whose values come from a fixed set. A counter gains such a
// series when the thing first happens.
var closedLabel = regexp.MustCompile(`\b(reason|result|outcome|scope|resource|step|le|quantile)="[^"]*"|\w+=""`)

// Since returns how a server has grown since an earlier footprint, or nil.
func (f Footprint) Since(before Footprint) error {
	var errs []error
	if f.Goroutines > before.Goroutines+spareGoroutines {
		errs = append(errs, fmt.Errorf("goroutines grew from %d to %d", before.Goroutines, f.Goroutines))
	}
	if f.Heap > before.Heap+spareHeap {
		errs = append(errs, fmt.Errorf("the live heap grew from %d to %d KiB", before.Heap>>10, f.Heap>>10))
	}
	for _, series := range f.Series {
		if !slices.Contains(before.Series, series) && strings.Contains(closedLabel.ReplaceAllString(series, ""), "=") {
			errs = append(errs, fmt.Errorf("the series %s is new", series))
		}
	}
	return errors.Join(errs...)
}
