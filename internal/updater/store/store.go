// Package store keeps the engine's state in EvictionBreaker objects.
//
// Every write is conditional on the version last seen, so a deposed leader cannot
// overwrite its successor, and is a merge patch, so unknown fields are kept.
package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/calls"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// mostTries bounds the writes of one Save, each after a fresh read.
const mostTries = 3

// Store is safe for concurrent use on different keys.
type Store struct {
	client dynamic.NamespaceableResourceInterface
	pace   *calls.Pacer

	mu    sync.Mutex
	known map[types.NamespacedName]*Object
}

// New returns a store that knows no object yet.
func New(config *rest.Config) (*Store, error) {
	client, err := dynamic.NewForConfig(apiclient.Unthrottled(config))
	if err != nil {
		return nil, fmt.Errorf("make a client for EvictionBreakers: %w", err)
	}
	return &Store{
		client: client.Resource(v1alpha1.Resource),
		pace:   calls.NewPacer(config, model.CallTimeout),
		known:  map[types.NamespacedName]*Object{},
	}, nil
}

// Load reads the records in scope and the cluster's, past any cache: a new leader
// must know the old one's last write.
func (s *Store) Load(ctx context.Context, scope watch.Filter, cluster types.NamespacedName) ([]engine.Record, error) {
	var objects []*Object
	for options := (metav1.ListOptions{Limit: 500}); ; {
		list, err := calls.Do(ctx, s.pace, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return s.client.Namespace(scope.Namespace).List(ctx, options)
		})
		if err != nil {
			return nil, fmt.Errorf("list EvictionBreakers: %w", err)
		}
		for i := range list.Items {
			if o := ObjectOf(&list.Items[i]); o.Key != cluster && !slices.Contains(scope.IgnoredNamespaces, o.Key.Namespace) {
				objects = append(objects, o)
			}
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			break
		}
	}
	own, err := s.Get(ctx, cluster)
	if err != nil {
		return nil, err
	}
	records := make([]engine.Record, 0, len(objects)+1)
	for _, o := range append(objects, own) {
		s.remember(o)
		records = append(records, o.Record)
	}
	return records, nil
}

// Get reads one object. An absent one has only its key.
func (s *Store) Get(ctx context.Context, key types.NamespacedName) (*Object, error) {
	stored, err := calls.Do(ctx, s.pace, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return s.client.Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	})
	switch {
	case apierrors.IsNotFound(err):
		return absent(key), nil
	case err != nil:
		return nil, fmt.Errorf("read EvictionBreaker %s: %w", key, err)
	default:
		return ObjectOf(stored), nil
	}
}

// Save stores a status for a VPA, or for the cluster if vpa is nil. If someone
// else has changed the stored status, it stores nothing and returns theirs.
func (s *Store) Save(ctx context.Context, key types.NamespacedName, vpa *vpav1.VerticalPodAutoscaler, status *v1alpha1.Status) (*engine.Record, error) {
	s.mu.Lock()
	base := s.known[key]
	s.mu.Unlock()
	if base == nil {
		base = absent(key)
	}
	outdated := base.attempted != nil
	for tries := 1; ; tries++ {
		if outdated {
			current, err := s.Get(ctx, key)
			if err != nil {
				return nil, err
			}
			s.remember(current)
			if changedByOthers(base, current, vpa) {
				return &current.Record, nil
			}
			base = current
		}
		written, err := calls.Do(ctx, s.pace, func(ctx context.Context) (*Object, error) { return s.write(ctx, base, vpa, status) })
		if err == nil {
			s.remember(written)
			return nil, nil //nolint:nilnil // No record means no conflict.
		}
		outdated = apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
		if !outdated || tries == mostTries {
			unsure := *base
			unsure.attempted = status
			s.remember(&unsure)
			return nil, fmt.Errorf("store EvictionBreaker %s: %w", key, err)
		}
	}
}

func changedByOthers(base, current *Object, vpa *vpav1.VerticalPodAutoscaler) bool {
	// Compared as stored, since times lose their fractions there.
	same := func(ours *v1alpha1.Status) bool {
		if ours == nil {
			return false
		}
		patch, err := mergePatch(ours, &v1alpha1.EvictionBreaker{Status: current.Status})
		return err == nil && string(patch) == "{}"
	}
	leftOver := vpa != nil && current.Owner != "" && current.Owner != vpa.UID
	return current.Damage != "" || !leftOver && current.Status.Format != 0 && !same(&base.Status) && !same(base.attempted)
}

// Forget drops what is known of a deleted VPA's object.
func (s *Store) Forget(key types.NamespacedName) { s.remember(absent(key)) }

func (s *Store) remember(o *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o.version == "" && o.attempted == nil {
		delete(s.known, o.Key)
	} else {
		s.known[o.Key] = o
	}
}

func (s *Store) write(ctx context.Context, base *Object, vpa *vpav1.VerticalPodAutoscaler, status *v1alpha1.Status) (*Object, error) {
	client, key := s.client.Namespace(base.Key.Namespace), base.Key
	switch empty := status.Format == 0; {
	case empty && base.Absent():
		return base, nil
	case empty && !base.shared:
		return absent(key), client.Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &base.version}})
	}
	body, err := base.Encode(vpa, status)
	if err != nil {
		return nil, err
	}
	stored := &unstructured.Unstructured{}
	if !base.Absent() {
		stored, err = client.Patch(ctx, key.Name, types.MergePatchType, body, metav1.PatchOptions{})
	} else if err = stored.UnmarshalJSON(body); err == nil {
		// Through JSON, since the generic converter writes amounts as numbers.
		stored, err = client.Create(ctx, stored, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}
	return ObjectOf(stored), nil
}

// Encode returns the JSON that gives o a status: the document to create if o is
// absent, and otherwise a merge patch.
func (o *Object) Encode(vpa *vpav1.VerticalPodAutoscaler, status *v1alpha1.Status) ([]byte, error) {
	object := &v1alpha1.EvictionBreaker{Status: *status}
	if vpa != nil {
		// Without blockOwnerDeletion, which needs more rights on some clusters.
		object.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: vpav1.SchemeGroupVersion.String(), Kind: "VerticalPodAutoscaler", Name: vpa.Name, UID: vpa.UID, Controller: new(true),
		}}
	}
	if o.Absent() {
		object.APIVersion, object.Kind, object.Name = v1alpha1.GroupVersion.String(), v1alpha1.Kind, o.Key.Name
		object.Status = asStored(*status)
		return json.Marshal(object)
	}
	object.ResourceVersion = o.version
	return mergePatch(&o.Status, object)
}

func mergePatch(before *v1alpha1.Status, after *v1alpha1.EvictionBreaker) ([]byte, error) {
	// Both always have a status, or an empty one would take unknown fields with it.
	type document struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   *v1alpha1.Status  `json:"status"`
	}
	from, err := json.Marshal(document{Status: new(asStored(*before))})
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(document{after.ObjectMeta, new(asStored(after.Status))})
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}
