package health

import (
	"fmt"
	"sync"
	"time"
)

const (
	// slices is how finely the window slides.
	slices = 24
	// maxHoldFactor caps the doubling of the hold.
	maxHoldFactor = 16
)

// RatioConfig says when failures make a server unhealthy.
type RatioConfig struct {
	// Window is how long a result counts.
	Window time.Duration
	// MinFailures is the baseline: fewer failures never make it unhealthy.
	MinFailures int
	// MinRatio is the share of successes below which it is unhealthy.
	MinRatio float64
	// Hold is how long after the last failure health returns with no success to
	// show for it. It doubles with each relapse, up to sixteen times.
	Hold time.Duration
}

// Ratio judges a server by the results of its recent requests.
//
// One tenant's failures do not count while the others succeed. Silence is not
// recovery: an unhealthy verdict tends to stop the traffic, after which the
// failures would simply age out.
type Ratio struct {
	config RatioConfig

	mu          sync.Mutex
	window      [slices]slice
	head        int
	lastFailure time.Time
	unhealthy   error // the verdict that stands until recovery
	hold        time.Duration
	recovered   time.Time
}

type slice struct {
	start   time.Time
	tenants map[string]tally
}

type tally struct{ successes, failures int }

func (t tally) plus(o tally) tally { return tally{t.successes + o.successes, t.failures + o.failures} }

func (t tally) ratio() float64 {
	if t.failures == 0 {
		return 1
	}
	return float64(t.successes) / float64(t.successes+t.failures)
}

// NewRatio returns a healthy Ratio.
func NewRatio(config RatioConfig) *Ratio {
	return &Ratio{config: config}
}

// Success records a request that was served.
func (r *Ratio) Success(now time.Time, tenant string) { r.record(now, tenant, tally{successes: 1}) }

// Failure records a request that was not.
func (r *Ratio) Failure(now time.Time, tenant string) { r.record(now, tenant, tally{failures: 1}) }

func (r *Ratio) record(now time.Time, tenant string, result tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.window[r.head]; s.tenants == nil || now.Sub(s.start) > r.config.Window/(slices-1) {
		r.head = (r.head + 1) % slices
		r.window[r.head] = slice{start: now, tenants: map[string]tally{}}
	}
	tenants := r.window[r.head].tenants
	tenants[tenant] = tenants[tenant].plus(result)
	if result.failures > 0 {
		r.lastFailure = now
	}
}

// Value returns the share of successes among the results that count. It is 1
// when there are none.
func (r *Ratio) Value(now time.Time) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counted(now).ratio()
}

// Check returns why the server is unhealthy, or nil. Call it several times in
// each window: a bad spell that no call sees is not remembered.
func (r *Ratio) Check(now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.counted(now)
	switch {
	case t.failures >= r.config.MinFailures && t.ratio() < r.config.MinRatio:
		if r.unhealthy == nil {
			r.hold = r.nextHold(now)
		}
		r.unhealthy = fmt.Errorf("%d of %d requests failed within %s", t.failures, t.failures+t.successes, r.config.Window)
	case r.unhealthy != nil && (r.succeeds(t) || now.Sub(r.lastFailure) >= r.hold):
		r.unhealthy, r.recovered = nil, now
	}
	return r.unhealthy
}

func (r *Ratio) nextHold(now time.Time) time.Duration {
	longest := maxHoldFactor * r.config.Hold
	if r.hold == 0 || now.Sub(r.recovered) > longest {
		return r.config.Hold
	}
	return min(2*r.hold, longest)
}

func (r *Ratio) succeeds(t tally) bool {
	return t.successes > 0 && t.ratio() >= r.config.MinRatio
}

// counted sums the window, without the tenant that fails most if the others succeed.
func (r *Ratio) counted(now time.Time) tally {
	var all, worst tally
	tenants := map[string]tally{}
	for _, s := range r.window {
		if now.Sub(s.start) > r.config.Window {
			continue
		}
		for name, t := range s.tenants {
			all = all.plus(t)
			tenants[name] = tenants[name].plus(t)
		}
	}
	for _, t := range tenants {
		if t.failures > worst.failures || (t.failures > 0 && t.failures == worst.failures && t.successes < worst.successes) {
			worst = t
		}
	}
	if others := (tally{all.successes - worst.successes, all.failures - worst.failures}); r.succeeds(others) {
		return others
	}
	return all
}
