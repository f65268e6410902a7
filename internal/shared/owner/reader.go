package owner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
)

// readTimeout is the API server's own limit. It is longer than any admission,
// so a slow /scale still ends up in the cache.
const readTimeout = time.Minute

// reader fetches single controllers, and discovers custom kinds one group at a time.
type reader struct {
	client rest.Interface
	// Custom and built-in kinds are limited apart, so that neither starves the other.
	customLimit, builtinLimit flowcontrol.RateLimiter

	discovering singleflight.Group
	kinds       sync.Map // schema.GroupKind → discovered
}

// discovered is where a kind's /scale is served, or why it is not.
type discovered struct {
	resource schema.GroupVersionResource
	err      error
	at       time.Time
}

func newReader(config *rest.Config) (*reader, error) {
	own := apiclient.Unthrottled(apiclient.NoRetries(config))
	httpClient, err := rest.HTTPClientFor(own)
	if err != nil {
		return nil, err
	}
	client, err := apiclient.REST(own, httpClient, metav1.Unversioned)
	return &reader{client: client, customLimit: apiclient.Limiter(config), builtinLimit: apiclient.Limiter(config)}, err
}

// addressable reports whether an object could have this name. Names come from
// users and go into a URL.
func addressable(ref Ref) bool {
	return ref.Name != "" && len(ref.Name) <= validation.DNS1123SubdomainMaxLength && len(content.IsPathSegmentName(ref.Name)) == 0
}

func (r *reader) request(resource schema.GroupVersionResource, ref Ref) *rest.Request {
	prefix := "/apis"
	if resource.Group == "" {
		prefix = "/api"
	}
	return r.client.Get().MaxRetries(0).AbsPath(prefix, resource.Group, resource.Version).
		Namespace(ref.Namespace).Resource(resource.Resource).Name(ref.Name)
}

func (r *reader) builtin(ctx context.Context, ref Ref) (*Controller, error) {
	resource, _ := ref.Builtin()
	object, err := r.request(resource, ref).SetHeader("Accept", runtime.ContentTypeProtobuf, runtime.ContentTypeJSON).Do(ctx).Get()
	if err != nil {
		return nil, classify(ref, err)
	}
	c := trimController(object)
	if c == nil {
		return nil, classify(ref, fmt.Errorf("the reply is a %T", object))
	}
	return c, nil
}

// scale reads a custom controller. It believes for maxAge that a kind cannot be scaled.
func (r *reader) scale(ctx context.Context, ref Ref, maxAge time.Duration) (*Controller, error) {
	kind := schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
	resource, err := r.discover(ctx, kind, maxAge)
	if err != nil {
		return nil, classifyCustom(ref, err)
	}
	if !addressable(ref) {
		return nil, &Error{Misconfigured, ref, errNotFound}
	}
	var scale anyScale
	if err := r.getJSON(ctx, r.request(resource, ref).SubResource("scale"), &scale); err != nil {
		if versionIsGone(err) {
			r.kinds.Delete(kind)
		}
		return nil, classifyCustom(ref, err)
	}
	selector, err := scale.selector()
	if err != nil || selector.Empty() {
		return nil, &Error{Misconfigured, ref, errNoSelector}
	}
	return &Controller{Ref: ref, UID: scale.UID, Selector: selector, Desired: scale.Spec.Replicas, Deleting: scale.DeletionTimestamp != nil}, nil
}

// versionIsGone tells a 404 for the whole resource from one that names an object.
func versionIsGone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.ErrStatus.Details
	return apierrors.IsUnexpectedServerError(err) || details == nil || details.Name == ""
}

func classify(ref Ref, err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return &Error{Misconfigured, ref, errNotFound}
	case errors.Is(err, errNotServed), errors.Is(err, errNotScalable):
		return &Error{Misconfigured, ref, err}
	default:
		return &Error{ReadFailing, ref, err}
	}
}

// classifyCustom tells the errors that come of a custom object, its conversion webhook or its
// aggregated API from those that come of our own rights, rate limit or connection.
func classifyCustom(ref Ref, err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered, apierrors.IsNotFound(err), apierrors.IsUnauthorized(err), apierrors.IsForbidden(err), status.ErrStatus.Code == http.StatusTooManyRequests:
		return classify(ref, err)
	case strings.Contains(status.ErrStatus.Message, "the spec replicas field"):
		return &Error{Misconfigured, ref, fmt.Errorf("%w: %s", errNoReplicas, status.ErrStatus.Message)}
	default:
		return &Error{Broken, ref, err}
	}
}

func (r *reader) getJSON(ctx context.Context, request *rest.Request, into any) error {
	if err := r.customLimit.Wait(ctx); err != nil {
		return fmt.Errorf("--kube-api-qps is used up: %w", err)
	}
	return apiclient.GetJSON(ctx, request, into)
}

func (r *reader) discover(ctx context.Context, kind schema.GroupKind, maxAge time.Duration) (schema.GroupVersionResource, error) {
	// Only groups with a dot can be added to a cluster, and no other built-in kind scales.
	if !strings.Contains(kind.Group, ".") || len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
		return schema.GroupVersionResource{}, errNotScalable
	}
	stored, _ := r.kinds.Load(kind)
	if d, ok := stored.(discovered); ok && (d.err == nil || time.Since(d.at) < maxAge) {
		return d.resource, d.err
	}
	shared := r.discovering.DoChan(kind.String(), func() (any, error) {
		// Other callers share the result, so this one's leaving must not end it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		resource, err := r.findScale(ctx, kind)
		if err == nil || errors.Is(err, errNotServed) || errors.Is(err, errNotScalable) {
			r.kinds.Store(kind, discovered{resource, err, time.Now()})
		}
		return resource, err
	})
	select {
	case <-ctx.Done():
		return schema.GroupVersionResource{}, ctx.Err()
	case result := <-shared:
		resource, _ := result.Val.(schema.GroupVersionResource)
		return resource, result.Err
	}
}

// findScale looks through the versions of one group, the preferred one first.
func (r *reader) findScale(ctx context.Context, kind schema.GroupKind) (none schema.GroupVersionResource, _ error) {
	var group metav1.APIGroup
	if err := r.getJSON(ctx, r.client.Get().AbsPath("/apis", kind.Group), &group); err != nil && !apierrors.IsNotFound(err) {
		return none, err
	}
	verdict := errNotServed
	for _, version := range group.Versions {
		var list metav1.APIResourceList
		if err := r.getJSON(ctx, r.client.Get().AbsPath("/apis", kind.Group, version.Version), &list); err != nil && !apierrors.IsNotFound(err) {
			return none, err
		}
		for _, resource := range list.APIResources {
			if resource.Kind != kind.Kind || strings.Contains(resource.Name, "/") {
				continue
			}
			if resource.Namespaced && slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == resource.Name+"/scale" }) {
				return schema.GroupVersionResource{Group: kind.Group, Version: version.Version, Resource: resource.Name}, nil
			}
			verdict = errNotScalable
		}
	}
	return none, verdict
}
