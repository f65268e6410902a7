// Package apiclient makes clients that are gentle with a failing API server:
// they never repeat a refused request on their own, and their callers share one
// backoff schedule that honours Retry-After.
package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

const maxRefusalBytes = 64 << 10

// NoRetries returns a copy of config whose clients hand a reply with
// Retry-After to the caller, as an error that carries the delay. client-go
// would send the request up to ten more times, past every check the caller made.
func NoRetries(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return retryAfterInBody{next} })
	return config
}

// Protobuf returns a copy of config for built-in kinds, which are several times
// cheaper to decode from protobuf than from JSON.
func Protobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return config
}

// Unthrottled returns a copy of config with no client-side rate limit, for
// traffic that paces itself and must not queue behind other requests.
func Unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	return config
}

// Limiter returns a new limiter with config's rate, for a caller that waits on it itself.
func Limiter(config *rest.Config) flowcontrol.RateLimiter {
	if config.QPS <= 0 {
		return flowcontrol.NewFakeAlwaysRateLimiter()
	}
	return flowcontrol.NewTokenBucketRateLimiter(config.QPS, max(config.Burst, 1))
}

// REST returns a client for one group version that decodes built-in kinds,
// unless config has a serializer of its own.
func REST(config *rest.Config, client *http.Client, gv schema.GroupVersion) (*rest.RESTClient, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion = &gv
	config.APIPath = "/apis"
	if gv.Group == "" {
		config.APIPath = "/api"
	}
	if config.NegotiatedSerializer == nil {
		config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	}
	return rest.RESTClientForConfigAndClient(config, client)
}

// GetJSON sends a request once, and decodes its reply into a type that no scheme need know.
func GetJSON(ctx context.Context, request *rest.Request, into any) error {
	result := request.MaxRetries(0).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// retryAfterInBody moves Retry-After from the header, where client-go acts on
// it, into the Status, where apierrors.SuggestsClientDelay finds it.
type retryAfterInBody struct{ next http.RoundTripper }

func (t retryAfterInBody) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t retryAfterInBody) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest || resp.Header.Get("Retry-After") == "" {
		return resp, err
	}
	// A body cut short still leaves the code and the delay, which matter most.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusalBytes))
	_ = resp.Body.Close()

	status := statusOf(req.Method, resp.StatusCode, body)
	status.Details.RetryAfterSeconds = max(status.Details.RetryAfterSeconds, seconds(resp.Header.Get("Retry-After")))
	if body, err = json.Marshal(status); err != nil {
		return nil, err
	}
	resp.Header.Del("Retry-After")
	resp.Header.Del("Content-Length")
	resp.Header.Set("Content-Type", runtime.ContentTypeJSON)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

func statusOf(method string, code int, body []byte) *metav1.Status {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	status, ok := decoded.(*metav1.Status)
	if err != nil || !ok {
		status = &apierrors.NewGenericServerResponse(code, method, schema.GroupResource{}, "", string(body), 0, false).ErrStatus
	}
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	status.Status = metav1.StatusFailure
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	return status
}

// seconds reads either form of Retry-After: a number or a date.
func seconds(header string) int32 {
	if n, err := strconv.ParseInt(header, 10, 32); err == nil {
		return max(int32(n), 0)
	}
	if at, err := http.ParseTime(header); err == nil {
		return int32(min(max(time.Until(at), 0), maxRetryAfter) / time.Second)
	}
	return 0
}
