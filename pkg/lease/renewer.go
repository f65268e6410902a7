package lease

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// markIntervals is how many intervals a mark outlives its last renewal.
	markIntervals = 3
	// maxSkip bounds how long a Retry-After may keep renewals away.
	maxSkip = 10 * time.Minute
)

// Result is how one round of a Renewer ended.
type Result string

const (
	// Renewed means that the Lease was written, by this replica or by a peer at the same moment.
	Renewed Result = "renewed"
	// Unhealthy means that the Lease was withheld because this replica is unhealthy.
	Unhealthy Result = "unhealthy"
	// PeerUnhealthy means that it was withheld because another replica is.
	PeerUnhealthy Result = "peer_unhealthy"
	// Late means that the round ran out of time, and the renewal was dropped.
	Late Result = "late"
	// Failed means that the API server refused the renewal or could not be reached.
	Failed Result = "failed"
)

// Results lists every Result.
var Results = []Result{Renewed, Unhealthy, PeerUnhealthy, Late, Failed}

// Client is the part of a namespace's Lease client that a Renewer needs. It
// should share no rate limiter with other traffic.
type Client interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(ctx context.Context, lease *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// RenewerConfig configures a Renewer. Every field is required.
type RenewerConfig struct {
	Client Client
	// Name is the shared Lease.
	Name string
	// Identity is unique to this process.
	Identity string
	// Interval is the time between rounds.
	Interval time.Duration
	// Health returns why this replica is unhealthy, or nil.
	Health func() error
	// Marks are those of all replicas.
	Marks *Marks
	// Report is told how each round ended, and unless it renewed, why.
	Report func(Result, error)
}

// Renewer renews the shared Lease while every replica is healthy, and this
// replica's mark while it is not.
type Renewer struct {
	config RenewerConfig
	mark   string
	marked bool // the mark may exist
}

// NewRenewer returns a Renewer that is not yet running.
func NewRenewer(config RenewerConfig) *Renewer {
	return &Renewer{config: config, mark: markName(config.Name, config.Identity)}
}

// Run makes a round at once, then at each interval and whenever health changes,
// until ctx ends. It then withdraws this replica's mark.
func (r *Renewer) Run(ctx context.Context) {
	// Health is polled in whole fractions of the interval, about once a second.
	ticks := max(4, int(r.config.Interval/time.Second))
	ticker := time.NewTicker(max(r.config.Interval/time.Duration(ticks), time.Millisecond))
	defer ticker.Stop()
	slack := r.config.Interval / time.Duration(2*ticks)

	var due, notBefore time.Time
	var last Result
	for ctx.Err() == nil {
		now := time.Now()
		verdict, _ := r.verdict()
		if !now.Before(notBefore) && (!now.Before(due) || verdict != last) {
			result, err := r.round(ctx)
			if ctx.Err() != nil {
				break
			}
			r.config.Report(result, err)
			delay, _ := apierrors.SuggestsClientDelay(err)
			notBefore = time.Now().Add(min(time.Duration(delay)*time.Second, maxSkip))
			last, due = verdict, now.Add(r.config.Interval-slack)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	r.withdrawMark(ctx)
}

// verdict returns Renewed if the Lease may be renewed, and otherwise why not.
func (r *Renewer) verdict() (Result, error) {
	if err := r.config.Health(); err != nil {
		return Unhealthy, err
	}
	if peers := r.config.Marks.fresh(r.mark); len(peers) > 0 {
		return PeerUnhealthy, errors.New(strings.Join(peers, "; "))
	}
	return Renewed, nil
}

// round ends before the next one is due, so a renewal never vouches for a
// health that was checked long ago.
func (r *Renewer) round(ctx context.Context) (Result, error) {
	window := r.config.Interval * 4 / 5
	deadline := time.Now().Add(window)
	ctx, cancel := context.WithTimeout(ctx, window)
	defer cancel()

	verdict, cause := r.verdict()
	if verdict == Unhealthy {
		if err := r.renewMark(ctx, cause); err != nil {
			cause = fmt.Errorf("%w; other replicas could not be told: %w", cause, err)
		}
		return Unhealthy, cause
	}
	defer r.tidy(ctx)
	if verdict != Renewed {
		return verdict, cause
	}

	lease, err := r.read(ctx, r.config.Name)
	if err == nil {
		// The read may have been slow.
		if !time.Now().Before(deadline) {
			return Late, fmt.Errorf("reading the lease took more than %s", window)
		}
		if verdict, cause = r.verdict(); verdict != Renewed {
			return verdict, cause
		}
		err = r.write(ctx, lease, r.config.Interval)
	}
	switch {
	case err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return Renewed, nil
	case ctx.Err() != nil:
		return Late, err
	default:
		return Failed, err
	}
}

// read returns the named Lease, or a new one that is not stored yet.
func (r *Renewer) read(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	lease, err := r.config.Client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return lease, err
}

func (r *Renewer) write(ctx context.Context, lease *coordinationv1.Lease, life time.Duration) (err error) {
	lease.Spec.HolderIdentity = &r.config.Identity
	lease.Spec.RenewTime = &metav1.MicroTime{Time: time.Now()}
	lease.Spec.LeaseDurationSeconds = new(int32(math.Ceil(life.Seconds())))
	if lease.ResourceVersion == "" {
		_, err = r.config.Client.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = r.config.Client.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

func (r *Renewer) renewMark(ctx context.Context, cause error) error {
	mark, err := r.read(ctx, r.mark)
	if err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&mark.ObjectMeta, markLabel, labelValue(r.config.Name))
	metav1.SetMetaDataAnnotation(&mark.ObjectMeta, causeAnnotation, cause.Error())
	r.marked = true
	return r.write(ctx, mark, markIntervals*r.config.Interval)
}

// tidy removes marks that say nothing any more. A failure is harmless: they expire.
func (r *Renewer) tidy(ctx context.Context) {
	r.withdrawMark(ctx)
	for _, name := range r.config.Marks.takeAbandoned() {
		_ = r.config.Client.Delete(ctx, name, metav1.DeleteOptions{})
	}
}

func (r *Renewer) withdrawMark(ctx context.Context) {
	if !r.marked {
		return
	}
	err := r.config.Client.Delete(ctx, r.mark, metav1.DeleteOptions{})
	if apierrors.IsForbidden(err) {
		// The VPA's own role may update a Lease but not delete one.
		var mark *coordinationv1.Lease
		if mark, err = r.config.Client.Get(ctx, r.mark, metav1.GetOptions{}); err == nil {
			mark.Spec.HolderIdentity = nil
			_, err = r.config.Client.Update(ctx, mark, metav1.UpdateOptions{})
		}
	}
	r.marked = err != nil && !apierrors.IsNotFound(err)
}
