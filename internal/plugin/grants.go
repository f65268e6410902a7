package plugin

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// grants says what the cluster's stored breakers allow a workload, as if no other had a
// disruption under way. It is safe for concurrent use.
type grants struct {
	cfg     *engine.Config
	cluster *v1alpha1.Status

	mu sync.Mutex
	// A ledger keeps slots back for each namespace that it is asked about. If namespaces
	// shared one, an answer would depend on who had asked before.
	byNamespace map[string]ledgers
}

type ledgers struct{ slots, shrinks *ledger.Ledger }

func (g *grants) of(key types.NamespacedName, now time.Time) (slots, shrinks ledger.Grant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l, known := g.byNamespace[key.Namespace]
	if !known {
		limits := ledger.Config{MaxUnverified: g.cfg.MaxUnverified}
		l = ledgers{ledger.New(limits, *g.cluster, g.cfg.Noise), ledger.New(limits, *ledger.Shrinking(*g.cluster), g.cfg.Noise)}
		model.Put(&g.byNamespace, key.Namespace, l)
	}
	return l.slots.Grant(key, now), l.shrinks.Grant(key, now)
}
