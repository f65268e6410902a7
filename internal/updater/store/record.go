package store

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/engine"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/method"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Object is a stored EvictionBreaker, as far as it could be understood.
type Object struct {
	engine.Record
	// Controls is what its annotations say. They count on the cluster's alone.
	Controls annotations.Controls

	version string
	// attempted is a status whose write failed, and may have landed all the same.
	attempted *v1alpha1.Status
	// shared means that it holds something that is not ours to delete.
	shared bool
}

func absent(key types.NamespacedName) *Object { return &Object{Record: engine.Record{Key: key}} }

// Absent reports whether there is no such object.
func (o *Object) Absent() bool { return o.version == "" }

// ObjectOf is Decode for what a dynamic client returns.
func ObjectOf(u *unstructured.Unstructured) *Object {
	// A failure leaves raw empty, which Decode reports as damage.
	raw, _ := u.MarshalJSON()
	return Decode(&metav1.ObjectMeta{
		Namespace: u.GetNamespace(), Name: u.GetName(), ResourceVersion: u.GetResourceVersion(),
		Annotations: u.GetAnnotations(), Labels: u.GetLabels(), OwnerReferences: u.GetOwnerReferences(),
	}, raw)
}

// Watch adds a cache of the objects that match a filter to a group.
func Watch(group *watch.Group, client *watch.Client, name string, filter watch.Filter, onChange func(before, after *Object)) *watch.Cache[Object] {
	return watch.New(group, watch.Config[*watch.JSON, Object]{
		Resource: name,
		Source:   client.Custom(v1alpha1.Resource, filter),
		Trim:     func(in *watch.JSON) *Object { return Decode(&in.ObjectMeta, in.Raw) },
		OnChange: func(before, after *Object) {
			if after == nil {
				after = absent(before.Key)
			}
			onChange(before, after)
		},
	})
}

// Follow is Watch for a caller that needs only the changes. It keeps no more than the names.
func Follow(group *watch.Group, client *watch.Client, filter watch.Filter, onChange func(*Object)) {
	type entry struct {
		key  types.NamespacedName
		news *Object // until it is handed on
	}
	watch.New(group, watch.Config[*watch.JSON, entry]{
		Resource: v1alpha1.Resource.Resource,
		Source:   client.Custom(v1alpha1.Resource, filter),
		Trim: func(in *watch.JSON) *entry {
			o := Decode(&in.ObjectMeta, in.Raw)
			return &entry{o.Key, o}
		},
		OnChange: func(before, after *entry) {
			if after == nil {
				onChange(absent(before.key))
				return
			}
			onChange(after.news)
			after.news = nil
		},
	})
}

// Decode reads an object. Whatever is wrong with its status becomes Damage.
func Decode(meta *metav1.ObjectMeta, raw []byte) *Object {
	o := &Object{
		Record:   engine.Record{Key: types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}},
		Controls: annotations.ReadWith(annotations.OnCluster, meta.Annotations, meta.Labels),
		version:  meta.ResourceVersion,
	}
	if what := annotations.Misplaced(meta.Annotations, meta.Labels); what != "" && meta.Name != v1alpha1.ClusterName {
		o.Misplaced = "on EvictionBreaker " + meta.Name + ", " + what
	}
	if ref := metav1.GetControllerOfNoCopy(meta); ref != nil {
		o.Owner = ref.UID
	}
	status, unknown, err := decodeStatus(raw)
	if err != nil {
		o.Damage = fmt.Sprintf("EvictionBreaker %s %v; delete it to start afresh", o.Key, err)
		return o
	}
	o.Status, o.shared = status, unknown || o.Controls != annotations.Controls{}
	return o
}

func decodeStatus(raw []byte) (status v1alpha1.Status, unknown bool, _ error) {
	var head struct {
		Status struct {
			Format int `json:"format"`
		} `json:"status"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &head); err == nil && head.Status.Format > v1alpha1.Format {
		return status, false, fmt.Errorf("has format %d, from a newer release than this one", head.Status.Format)
	}
	var object v1alpha1.EvictionBreaker
	strict, err := kjson.UnmarshalStrict(raw, &object, kjson.DisallowUnknownFields)
	if err == nil {
		err = validate(&object.Status)
	}
	if err != nil {
		return status, false, fmt.Errorf("is damaged (%w)", err)
	}
	return asMeant(object.Status), len(strict) > 0, nil
}

// validate checks what the policy relies on.
func validate(s *v1alpha1.Status) error {
	if s.Format < 0 || s.Breaker.Trips < 0 {
		return errors.New("a count is negative")
	}
	if b := &s.Breaker; b.RetryAt.IsZero() != b.OpenedAt.IsZero() || b.RetryAt.IsZero() != (b.Cause == "") {
		return errors.New("the breaker needs all or none of openedAt, retryAt and cause")
	}
	if b := &s.Breaker; b.Cause != "" && b.Cause.State() != v1alpha1.StateOpen {
		return fmt.Errorf("the breaker's cause %q is unknown", b.Cause)
	}
	if s.Pin != nil && (len(s.Pin.Size) == 0 || s.Breaker.RetryAt.IsZero()) {
		return errors.New("the pin needs a size and an open breaker")
	}
	if p := s.ClosedPin; p != nil && (len(p.Size) == 0 || p.RollsBack()) {
		return errors.New("the closed pin needs a size and a cause of its own")
	}
	if p := s.PolicyPin; p != nil && (len(p.Size) == 0 || p.Is(v1alpha1.PinLimited) == p.Exact()) {
		return errors.New("the policy's pin needs a size, and a leeway if and only if its cause is Limited")
	}
	for _, d := range s.Disruptions {
		switch {
		case d.UID == "" || d.Pod == "" || d.At.IsZero() || len(d.To) == 0:
			return errors.New("a disruption lacks its pod, uid, time or size")
		case method.Of(d.Method) == nil:
			return fmt.Errorf("the method %q is unknown", d.Method)
		case d.Role != v1alpha1.RoleCanary && d.Role != v1alpha1.RoleFollower && d.Role != v1alpha1.RoleRollback:
			return fmt.Errorf("the role %q is unknown", d.Role)
		}
	}
	return nil
}
