package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// pair is our figure, and the one that it is compared with.
type pair [2]float64

// goal judges a pair. The zero value is no goal.
type goal struct {
	text string
	met  func(pair) bool
}

func ratioAtMost(r float64) goal {
	return goal{fmt.Sprintf("≤ %g×", r), func(p pair) bool { return p[ours] <= r*p[theirs] }}
}

func atMost(limit float64) goal {
	return goal{fmt.Sprintf("≤ %g", limit), func(p pair) bool { return p[ours] <= limit }}
}

func under(limit float64) goal {
	return goal{fmt.Sprintf("< %g", limit), func(p pair) bool { return p[ours] < limit }}
}

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	cells(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func cells(texts ...string) { fmt.Printf("| %s |\n", strings.Join(texts, " | ")) }

// comparison begins a table for compare.
func comparison(title string) {
	table(title, "Measure", sides[ours].name, sides[theirs].name, "Ratio", "Goal")
}

func compare(measure string, p pair, g goal) {
	var ratio string
	if p[ours] != 0 && p[theirs] != 0 {
		ratio = figure(p[ours]/p[theirs]) + "×"
	}
	cells(measure, figure(p[ours]), figure(p[theirs]), ratio, g.verdict(p))
}

// ofLimit is compare for the ratio to another figure than the VPA's.
func ofLimit(measure string, p pair, g goal) {
	cells(fmt.Sprintf("%s, which is %s", measure, figure(p[theirs])), "", "", figure(p[ours]/p[theirs])+"×", g.verdict(p))
}

// alone is compare for a figure that has no counterpart.
func alone(measure string, x float64, g goal) { cells(measure, figure(x), "", "", g.verdict(pair{x})) }

func (g goal) verdict(p pair) string {
	switch {
	case g.met == nil:
		return ""
	case g.met(p):
		return g.text + ": met"
	default:
		return g.text + ": **missed**"
	}
}

// figure keeps whole numbers whole, and gives others two or three significant digits.
func figure(x float64) string {
	switch size := math.Abs(x); {
	case size >= 99.95 || x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 0, 64)
	case size >= 1:
		return strconv.FormatFloat(x, 'g', 3, 64)
	default:
		return strconv.FormatFloat(x, 'g', 2, 64)
	}
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median[T cmp.Ordered](xs []T) T { return slices.Sorted(slices.Values(xs))[len(xs)/2] }
