package watch

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
)

// Source lists and watches one resource. It should not retry: the cache does.
type Source = cache.ListerWatcherWithContext

// Filter narrows a Source at the server. The zero value selects everything.
type Filter struct {
	Namespace string
	// IgnoredNamespaces are left out.
	IgnoredNamespaces []string
	// Labels and Fields are selectors.
	Labels, Fields string
}

// Apply returns the options with the filter's selectors.
func (f Filter) Apply(options metav1.ListOptions) *metav1.ListOptions {
	options.LabelSelector, options.FieldSelector = f.Labels, f.Fields
	for _, namespace := range f.IgnoredNamespaces {
		if options.FieldSelector != "" {
			options.FieldSelector += ","
		}
		options.FieldSelector += "metadata.namespace!=" + namespace
	}
	return &options
}

// Client makes Sources. They pace themselves, so they take no part in the
// client-side rate limit: the caches of a busy process must not turn stale.
type Client struct {
	config *rest.Config
	http   *http.Client
}

// NewClient returns a Client for the given API server.
func NewClient(config *rest.Config) (*Client, error) {
	config = apiclient.Unthrottled(apiclient.NoRetries(config))
	config.Timeout = 0
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// Whatever is wrong with config shows here, once, and not in every Source.
	if _, err := apiclient.REST(config, client, metav1.Unversioned); err != nil {
		return nil, err
	}
	return &Client{config: config, http: client}, nil
}

// Builtin returns the Source of a built-in resource, read as protobuf. It
// delivers the resource's Go type, such as *corev1.Pod.
func (c *Client) Builtin(resource schema.GroupVersionResource, filter Filter) Source {
	return c.BuiltinWithout(nil, resource, filter)
}

// BuiltinWithout is Builtin for a cache that never reads the omitted fields.
func (c *Client) BuiltinWithout(omission Omission, resource schema.GroupVersionResource, filter Filter) Source {
	config := apiclient.Protobuf(c.config)
	if omission != nil {
		config.NegotiatedSerializer = omittingCodecs{scheme.Codecs.WithoutConversion(), omission}
	}
	return builtinSource{c.endpoint(config, resource, filter)}
}

// Custom returns the Source of a custom resource. It delivers *JSON.
func (c *Client) Custom(resource schema.GroupVersionResource, filter Filter) Source {
	config := rest.CopyConfig(c.config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	return customSource{c.endpoint(config, resource, filter)}
}

// endpoint builds the request for a list or a watch.
type endpoint func(metav1.ListOptions) *rest.Request

func (c *Client) endpoint(config *rest.Config, resource schema.GroupVersionResource, filter Filter) endpoint {
	client, err := apiclient.REST(config, c.http, resource.GroupVersion())
	utilruntime.Must(err) // NewClient has tried the configuration
	return func(options metav1.ListOptions) *rest.Request {
		return client.Get().MaxRetries(0).
			NamespaceIfScoped(filter.Namespace, filter.Namespace != "").Resource(resource.Resource).
			SpecificallyVersionedParams(filter.Apply(options), metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
}

type builtinSource struct{ request endpoint }

func (s builtinSource) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return s.request(options).Do(ctx).Get()
}

func (s builtinSource) WatchWithContext(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	return s.request(options).Watch(ctx)
}
