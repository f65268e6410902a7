package apiclient

import (
	"context"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstWait  = 800 * time.Millisecond
	maxWait    = 30 * time.Second
	resetAfter = 2 * time.Minute
	// maxRetryAfter keeps one absurd reply from silencing a client for good.
	maxRetryAfter = 10 * time.Minute
)

// Backoff is the schedule toward a failing API server: 800 ms, doubling to
// 30 s, each wait lengthened by up to as much again. It starts over after two
// minutes without a failure. The zero value is ready; it is not safe for
// concurrent use.
type Backoff struct {
	step    time.Duration
	retryAt time.Time
}

// Next records a failure and returns how long to wait, which is never less than
// the server asked for in err.
func (b *Backoff) Next(now time.Time, err error) time.Duration {
	if now.Sub(b.retryAt) > resetAfter {
		b.step = 0
	}
	b.step = min(max(2*b.step, firstWait), maxWait)
	wait := max(b.step+rand.N(b.step), RetryAfter(err))
	b.retryAt = now.Add(wait)
	return wait
}

// Wait records a failure and sleeps it off. It returns ctx's error if that ends first.
func (b *Backoff) Wait(ctx context.Context, err error) error {
	timer := time.NewTimer(b.Next(time.Now(), err))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}

// RetryAfter returns the delay that the server asked for in err, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
