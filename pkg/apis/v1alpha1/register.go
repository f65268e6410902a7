// Package v1alpha1 holds the EvictionBreaker API: what the updater remembers
// about a workload or the cluster, the reasons that it gives, and the
// annotations through which people steer it.
//
// +kubebuilder:object:generate=true
// +groupName=vpa-breaker.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of the API's one object.
const Kind = "EvictionBreaker"

var (
	// GroupVersion identifies this API.
	GroupVersion = schema.GroupVersion{Group: "vpa-breaker.io", Version: "v1alpha1"}
	// Resource is where EvictionBreakers are served.
	Resource = GroupVersion.WithResource("evictionbreakers")
)

// AddToScheme registers the API's types.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &EvictionBreaker{}, &EvictionBreakerList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
