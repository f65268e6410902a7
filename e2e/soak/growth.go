package soak

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Footprint is what a server holds while there is no workload.
type Footprint struct {
	Goroutines int
	// Heap is the bytes that outlive a collection, but for Events. Those are in client-go's
	// caches of recent events, which fill slowly and stop at 4,096 entries.
	Heap, Events int
	Series       []string
}

func (f Footprint) String() string {
	return fmt.Sprintf("%d goroutines, %d KiB of live heap, %d KiB of recent events, %d series", f.Goroutines, f.Heap>>10, f.Events>>10, len(f.Series))
}

// HeapSampling is the servers' memory profile rate, in bytes.
const HeapSampling = 2048

var heapRecord = regexp.MustCompile(`(?m)^([1-9]\d*): (\d+) \[.*\n((?:#\t.*\n)*)`)

// ReadHeap sets Heap and Events from a heap profile in text form.
func (f *Footprint) ReadHeap(profile string) error {
	_, total, _ := strings.Cut(profile, "# HeapAlloc = ")
	if _, err := fmt.Sscan(total, &f.Heap); err != nil {
		return fmt.Errorf("read a heap profile's total: %w", err)
	}
	f.Events = 0
	for _, record := range heapRecord.FindAllStringSubmatch(profile, -1) {
		if strings.Contains(record[3], "client-go/tools/record.(*EventCorrelator)") {
			objects, _ := strconv.ParseFloat(record[1], 64) // the pattern admits only digits
			size, _ := strconv.ParseFloat(record[2], 64)
			chanceOfSample := 1 - math.Exp(-size/objects/HeapSampling)
			f.Events += int(size / chanceOfSample)
		}
	}
	f.Heap -= f.Events
	return nil
}

// What two footprints of a server that does not leak may differ by: connections, and buffers
// and maps that keep their largest size.
const (
	spareGoroutines = 4
	spareHeap       = 512 << 10
)

// closedLabel matches the labels whose values come from a fixed set. A counter gains such a
// series when the thing first happens.
var closedLabel = regexp.MustCompile(`\b(reason|result|outcome|scope|resource|status|applied|step|le|quantile)="[^"]*"|\w+=""`)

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
