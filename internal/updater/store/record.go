package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/jsonscan"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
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

	known
}

// known is what a write needs of an object. It is kept for every workload, so it is small.
type known struct {
	version string
	// fields is the status as it is stored, less what this release does not know.
	fields []byte
	// attempted is a status whose write failed, and may have landed all the same.
	attempted *v1alpha1.Status
	// shared means that it holds something that is not ours to delete.
	shared bool
	// owners is set while a VPA owns it, as in format 1. It has the other owners.
	owners *[]metav1.OwnerReference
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
		known:    known{version: meta.ResourceVersion},
	}
	if what := annotations.Misplaced(meta.Annotations, meta.Labels); what != "" && meta.Name != v1alpha1.ClusterName {
		o.Misplaced = "on EvictionBreaker " + meta.Name + ", " + what
	}
	if others := slices.DeleteFunc(slices.Clone(meta.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.Kind == "VerticalPodAutoscaler" }); len(others) < len(meta.OwnerReferences) {
		o.owners = &others
	}
	if err := o.decodeStatus(raw); err != nil {
		o.Status, o.Damage = v1alpha1.Status{}, fmt.Sprintf("EvictionBreaker %s %v; delete it to start afresh", o.Key, err)
	}
	return o
}

// stored is a status of any format that this release knows.
type stored struct {
	v1alpha1.Status
	record.Pins
	Probation *probation `json:"probation,omitempty"`
}

// probation has a field of format 1, which the next write removes.
type probation struct {
	v1alpha1.Probation
	Declared v1alpha1.Size `json:"declared,omitempty"`
}

func (o *Object) decodeStatus(raw []byte) error {
	var head struct {
		Status struct {
			Format int `json:"format"`
		} `json:"status"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &head); err == nil && head.Status.Format > v1alpha1.Format {
		return fmt.Errorf("has format %d, from a newer release than this one", head.Status.Format)
	}
	var object struct {
		metav1.PartialObjectMetadata
		Status stored `json:"status"`
	}
	var unknown []error
	err := jsonscan.CheckQuantities(raw, record.Quantities)
	if err == nil {
		unknown, err = kjson.UnmarshalStrict(raw, &object, kjson.DisallowUnknownFields)
	}
	if o.Status = object.Status.Status; object.Status.Probation != nil {
		o.Status.Probation = &object.Status.Probation.Probation
	}
	if err == nil && o.Status.Format < v1alpha1.Format {
		o.Status, err = record.Migrate(o.Status, object.Status.Pins)
	}
	if err == nil {
		err = validate(&o.Status)
	}
	if err == nil {
		o.fields, err = json.Marshal(object.Status)
	}
	if err != nil {
		return fmt.Errorf("is damaged (%w)", err)
	}
	o.shared = len(unknown) > 0 || o.Controls != annotations.Controls{}
	return nil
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
	if s.Rollback != nil && (s.Approved == nil || s.Breaker.RetryAt.IsZero()) {
		return errors.New("a rollback needs an approved size and an open breaker")
	}
	if o := s.Offer; o != nil && (s.Approved == nil || len(o.Size) == 0 || o.Attempt <= 0) {
		return errors.New("an offer needs a size, an attempt and an approved size")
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
