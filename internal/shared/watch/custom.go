package watch

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/jsonscan"
)

// JSON is a custom object with only its metadata decoded. A typed client fails
// a whole list or watch on one object that does not fit the Go type, and so one
// tenant could make a cache stale. Here, Trim decides what a damaged object means.
type JSON struct {
	metav1.PartialObjectMetadata
	Raw []byte
}

// Decode decodes the whole object, by the API server's rules.
func (j *JSON) Decode(into runtime.Object) error { return utiljson.Unmarshal(j.Raw, into) }

// DeepCopyObject implements runtime.Object.
func (j *JSON) DeepCopyObject() runtime.Object {
	return &JSON{PartialObjectMetadata: *j.DeepCopy(), Raw: append([]byte(nil), j.Raw...)}
}

// parseJSON drops managedFields, which is often half of an object and is never read.
func parseJSON(raw []byte) (*JSON, error) {
	var metadata, managed []byte
	s := jsonscan.New(raw)
	s.Member("metadata", func() {
		managed = nil
		metadata = s.Span(func() { s.Member("managedFields", func() { managed = s.Raw() }) })
	})
	if err := s.End(); err != nil {
		return nil, err
	}
	if managed != nil {
		raw, metadata = jsonscan.Nulled(raw, managed), jsonscan.Nulled(metadata, managed)
	}
	object := &JSON{Raw: raw}
	return object, utiljson.Unmarshal(metadata, &object.ObjectMeta)
}

type customSource struct{ request endpoint }

func (s customSource) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	var page struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := apiclient.GetJSON(ctx, s.request(options), &page); err != nil {
		return nil, err
	}
	list := &metainternal.List{ListMeta: page.Metadata}
	for _, raw := range page.Items {
		object, err := parseJSON(raw)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, object)
	}
	return list, nil
}

func (s customSource) WatchWithContext(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	body, err := s.request(options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return apiwatch.NewStreamWatcherWithLogger(logr.Discard(), eventDecoder{body, json.NewDecoder(body)}, reporter), nil
}

type eventDecoder struct {
	body    io.Closer
	decoder *json.Decoder
}

func (d eventDecoder) Close() { _ = d.body.Close() }

func (d eventDecoder) Decode() (apiwatch.EventType, runtime.Object, error) {
	var event struct {
		Type   apiwatch.EventType `json:"type"`
		Object json.RawMessage    `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == apiwatch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	object, err := parseJSON(event.Object)
	return event.Type, object, err
}
