package lease

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These tests run on synctest's fake clock: a sleep takes no real time.

func renewedAt(at time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "lease"},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: at}, HolderIdentity: new("peer"), LeaseDurationSeconds: new(int32(30))},
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestObserverBelievesOnlyRenewalsThatItSaw(t *testing.T) {
	past, future := renewedAt(time.Unix(1, 0)), renewedAt(time.Unix(1<<36, 0))
	relabelled := past.DeepCopy()
	relabelled.Labels = map[string]string{"a": "b"}
	for name, c := range map[string]struct {
		before, after *coordinationv1.Lease
		live          bool
		want          State
	}{
		"in the first list, dated in the future": {nil, future, false, Starting},
		"renewed during an outage":               {past, future, false, Starting},
		"relabelled":                             {past, relabelled, true, Starting},
		"deleted":                                {past, nil, true, Starting},
		"created":                                {nil, &coordinationv1.Lease{}, true, Fresh},
		"renewed by a clock that is behind":      {future, past, true, Fresh},
	} {
		o := NewObserver(ObserverConfig{Timeout: time.Hour})
		o.ObserveLease(c.before, c.after, c.live)
		if got := o.Status().State; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestObserverAnnouncesEachChangeOfState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var got []string
		start := time.Now()
		o := NewObserver(ObserverConfig{Timeout: time.Minute, OnChange: func(s Status) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, time.Since(start).String()+" "+s.State.String())
		}})

		pass(70 * time.Second)
		o.ObserveLease(nil, renewedAt(time.Now()), true)
		pass(10 * time.Second)
		o.ObserveMark(nil, renewedAt(start), true)
		pass(time.Hour)

		want := []string{"1m0s Stale", "1m10s Fresh", "1m20s Stale", "1m50s Fresh", "2m10s Stale"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if age := o.Status().Age; age != time.Hour+10*time.Second {
			t.Errorf("the age is %s", age)
		}
	})
}

func TestMarkFoundInAListCountsForOneLifetimeAtMost(t *testing.T) {
	for age, want := range map[time.Duration]time.Duration{time.Hour: 0, 10 * time.Second: 20 * time.Second, -time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			o := NewObserver(ObserverConfig{Timeout: time.Hour})
			o.ObserveMark(nil, renewedAt(time.Now().Add(-age)), false)
			if got := o.marks.remaining(); got != want {
				t.Errorf("a mark %s old counts for %s, want %s", age, got, want)
			}
		})
	}
}
