package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
)

const interval = 10 * time.Second

var leases = coordinationv1.Resource("leases")

// server is a namespace's Leases, with a watch of the marks.
type server struct {
	marks        *Marks
	beforeGet    func() error // ignores the context, as a stalled process would
	forbidDelete bool

	mu       sync.Mutex
	stored   map[string]*coordinationv1.Lease
	renewals int
}

func newServer() *server {
	return &server{marks: NewMarks(clock.RealClock{}), stored: map[string]*coordinationv1.Lease{}, beforeGet: func() error { return nil }}
}

func (s *server) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	if err := s.beforeGet(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stored[name] == nil {
		return nil, apierrors.NewNotFound(leases, name)
	}
	return s.stored[name].DeepCopy(), nil
}

func (s *server) Create(ctx context.Context, l *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return s.Update(ctx, l, metav1.UpdateOptions{})
}

func (s *server) Update(_ context.Context, l *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.ResourceVersion = "1"
	if l.Labels[markLabel] == "shared" {
		s.marks.Observe(s.stored[l.Name], l, true)
	} else {
		s.renewals++
	}
	s.stored[l.Name] = l
	return l, nil
}

func (s *server) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forbidDelete {
		return apierrors.NewForbidden(leases, name, errors.New("no"))
	}
	if l := s.stored[name]; l != nil {
		s.marks.Observe(l, nil, true)
	}
	delete(s.stored, name)
	return nil
}

// renewalsIn counts the writes of the shared Lease while time passes.
func (s *server) renewalsIn(d time.Duration) int {
	s.mu.Lock()
	s.renewals = 0
	s.mu.Unlock()
	pass(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renewals
}

type replica struct {
	sick    atomic.Bool
	stop    func()
	results []Result // to be read after stop
}

func (s *server) start(t *testing.T, identity string) *replica {
	r, done := &replica{}, make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	r.stop = func() { cancel(); <-done }
	t.Cleanup(r.stop)
	go func() {
		defer close(done)
		NewRenewer(RenewerConfig{
			Client: s, Name: "shared", Identity: identity, Interval: interval, Marks: s.marks,
			Report: func(result Result, _ error) { r.results = append(r.results, result) },
			Health: func() error {
				if r.sick.Load() {
					return errors.New("sick")
				}
				return nil
			},
		}).Run(ctx)
	}()
	synctest.Wait()
	return r
}

func TestFailingReplicaStopsItsPeersToo(t *testing.T) {
	for _, forbidDelete := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			s.forbidDelete = forbidDelete
			a := s.start(t, "a")
			s.start(t, "b")
			expect := func(when string, want int) {
				t.Helper()
				pass(2 * time.Second)
				if got := s.renewalsIn(10 * interval); got != want {
					t.Errorf("%s: %d renewals in ten intervals, want %d", when, got, want)
				}
			}
			expect("both healthy", 20)
			a.sick.Store(true)
			expect("one unhealthy", 0)
			a.sick.Store(false)
			expect("recovered", 20)
			a.sick.Store(true)
			pass(interval)
			a.stop()
			expect("the unhealthy one shut down", 10)
		})
	}
}

func TestMarkOfADeadReplicaExpiresAndIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, mark := newServer(), renewedAt(time.Now())
		mark.Labels = map[string]string{markLabel: "shared"}
		_, _ = s.Create(t.Context(), mark, metav1.CreateOptions{})
		r := s.start(t, "a")
		if before, after := s.renewalsIn(29*time.Second), s.renewalsIn(2*time.Second); before != 0 || after != 1 {
			t.Errorf("%d renewals before the mark expired and %d just after, want 0 and 1", before, after)
		}
		pass(abandonedAfter + 2*interval)
		r.stop()
		if s.stored[mark.Name] != nil {
			t.Error("the mark is still there")
		}
	})
}

func TestRenewalIsDroppedIfItsReadIsSlow(t *testing.T) {
	for want, c := range map[Result]struct {
		read   time.Duration
		sicken bool
	}{Late: {9 * time.Second, false}, Unhealthy: {2 * time.Second, true}} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			s.beforeGet = func() error { time.Sleep(c.read); return nil }
			r := s.start(t, "a")
			r.sick.Store(c.sicken)
			got := s.renewalsIn(5 * interval)
			r.stop()
			if got != 0 || r.results[0] != want {
				t.Errorf("%d renewals with results %v, want none and %s", got, r.results, want)
			}
		})
	}
}

func TestRenewerHonoursRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.beforeGet = func() error { return apierrors.NewTooManyRequests("busy", 45) }
		r := s.start(t, "a")
		pass(100 * time.Second)
		r.stop()
		if !slices.Equal(r.results, []Result{Failed, Failed, Failed}) {
			t.Errorf("got %v, want rounds at 0, 45 and 90 s", r.results)
		}
	})
}
