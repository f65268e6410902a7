package soak

import "testing"

func TestGrowth(t *testing.T) {
	before := Footprint{Goroutines: 50, Heap: 5 << 20, Series: []string{`requests_total{code="200"}`}}
	for name, tc := range map[string]struct {
		after Footprint
		grown bool
	}{
		"the same":           {before, false},
		"a first of a kind":  {Footprint{Series: []string{`open{namespace="",reason="OOMKilled",scope="cluster"}`}}, false},
		"goroutines":         {Footprint{Goroutines: 50 + spareGoroutines + 1}, true},
		"heap":               {Footprint{Heap: 5<<20 + spareHeap + 1}, true},
		"a series by name":   {Footprint{Series: []string{`failed_total{reason="Error",vpa_name="w7"}`}}, true},
		"a label nobody met": {Footprint{Series: []string{`requests_total{path="/a"}`}}, true},
	} {
		if err := tc.after.Since(before); (err != nil) != tc.grown {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
