// Package calls is how the updater makes a request: in its turn, within a timeout,
// and with a failure put in the policy's terms.
package calls

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
)

// Pacer applies a rate limit outside the client. Inside it, the wait would use up
// a call's timeout, and would come after the last look at the lease.
type Pacer struct {
	limiter flowcontrol.RateLimiter
	timeout time.Duration
}

// NewPacer returns a pacer with config's rate limit, for a client that has none.
func NewPacer(config *rest.Config, timeout time.Duration) *Pacer {
	return &Pacer{limiter: apiclient.Limiter(config), timeout: timeout}
}

// Client returns a client for use with a Pacer.
func Client(config *rest.Config) (kubernetes.Interface, error) {
	client, err := kubernetes.NewForConfig(apiclient.Protobuf(apiclient.Unthrottled(config)))
	if err != nil {
		return nil, fmt.Errorf("make an API client: %w", err)
	}
	return client, nil
}

// Do makes a call when its turn has come, within the pacer's timeout.
func Do[T any](ctx context.Context, p *Pacer, call func(context.Context) (T, error)) (T, error) {
	if err := p.limiter.Wait(ctx); err != nil {
		var none T
		return none, fmt.Errorf("wait for the rate limit: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return call(ctx)
}

// Failure describes a failed call to the policy.
func Failure(doing string, err error) *model.Failure {
	return &model.Failure{Message: doing + ": " + err.Error(), Shared: Shared(err), RetryAfter: apiclient.RetryAfter(err)}
}

// Shared reports whether an error means that the API server itself is failing.
// One tenant's webhook can cause any code, a plain 500 or a timeout, and must not
// stop the others.
func Shared(err error) bool {
	var status apierrors.APIStatus
	switch {
	case !errors.As(err, &status):
		return !errors.Is(err, context.DeadlineExceeded)
	case fromWebhook(status):
		return false
	default:
		return slices.Contains(sharedCodes, status.Status().Code) || status.Status().Code >= 500 && etcdFails(status.Status().Message)
	}
}

var (
	sharedCodes = []int32{http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable}
	// A message may hold the names of a pod and its namespace. No name has a space or a colon.
	fromEtcd       = regexp.MustCompile(`etcdserver: |(^| )etcd( |$)`)
	webhookVerdict = regexp.MustCompile(`(admission|failed calling) webhook "`)
)

// etcdFails leaves out the one refusal of etcd that comes of the object.
func etcdFails(message string) bool {
	return fromEtcd.MatchString(message) && !strings.Contains(message, "request is too large")
}

// Deferred reports whether a webhook has answered as a budget does: not now.
func Deferred(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code == http.StatusTooManyRequests && fromWebhook(status)
}

// fromWebhook reports whether the API server says that an admission webhook stopped a request.
func fromWebhook(status apierrors.APIStatus) bool {
	return webhookVerdict.MatchString(status.Status().Message)
}

// Refused reports whether the API server certainly did not act on a request. A
// proxy in front of it may time out after it has.
func Refused(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && (status.Status().Code < 500 && status.Status().Code != http.StatusRequestTimeout || fromWebhook(status))
}
