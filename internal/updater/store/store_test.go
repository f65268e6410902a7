package store

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyAnotherWriterIsAConflict(t *testing.T) {
	stored := func(trips int) *Object {
		return open(t, fmt.Appendf(nil, `{"status":{"format":2,"breaker":{"trips":%d}}}`, trips))
	}
	base := stored(1).known
	base.attempted = &stored(2).Status
	for name, tc := range map[string]struct {
		current *Object
		want    bool
	}{
		"unchanged":                 {stored(1), false},
		"our write, its reply lost": {stored(2), false},
		"another leader's write":    {stored(3), true},
		"deleted":                   {absent(types.NamespacedName{}), false},
		"damaged":                   {stored(-1), true},
	} {
		if got := base.changedByOthers(tc.current); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
