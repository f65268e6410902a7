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

func TestReadHeapSetsRecentEventsApart(t *testing.T) {
	const profile = `heap profile: 2: 2097152 [3: 3145728] @ heap/4096
1: 1048576 [1: 1048576] @ 0x1 0x2
#	0x1	k8s.io/client-go/tools/record.(*EventCorrelator).EventCorrelate+0x1	events_cache.go:1

1: 1048576 [2: 2097152] @ 0x3
#	0x3	main.leak+0x1	main.go:1

# HeapAlloc = 3145728
`
	var f Footprint
	if err := f.ReadHeap(profile); err != nil || f.Events != 1<<20 || f.Heap != 2<<20 {
		t.Errorf("got %v, %v", f, err)
	}
}
