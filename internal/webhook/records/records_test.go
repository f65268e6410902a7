package records

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func sourceOf(objects ...runtime.Object) watch.Source {
	return &cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &metainternal.List{Items: objects}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
			return apiwatch.NewEmptyWatch(), nil
		},
	}
}

func TestTheMarkerAndUpstreamsEvictionsDecideWhetherRecordsCount(t *testing.T) {
	object := func(namespace, name, status string) runtime.Object {
		o := &watch.JSON{Raw: fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q},"status":{"format":2,%s}}`, namespace, name, status)}
		if err := json.Unmarshal(o.Raw, &o.PartialObjectMetadata); err != nil {
			t.Fatal(err)
		}
		return o
	}
	since := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	marker := func(namespace string) []runtime.Object {
		return []runtime.Object{object(namespace, v1alpha1.ClusterName, `"approvingSince":"2030-01-01T00:00:00Z"`)}
	}
	eviction := func(namespace string, after time.Duration) []runtime.Object {
		return []runtime.Object{&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "e"}, LastTimestamp: metav1.NewTime(since.Add(after))}}
	}
	const recommended, template, approved = "recommended", "template", "approved"
	for name, tc := range map[string]struct {
		cluster, evictions []runtime.Object
		// want is for a VPA with a record, and for one with none.
		want [2]string
	}{
		"no updater of ours has run":      {nil, nil, [2]string{approved, recommended}},
		"one has":                         {marker("home"), nil, [2]string{approved, template}},
		"a marker of another's":           {marker("shop"), nil, [2]string{approved, recommended}},
		"upstream's evicts":               {nil, eviction("shop", 0), [2]string{recommended, recommended}},
		"it has evicted since ours began": {marker("home"), eviction("shop", time.Second), [2]string{recommended, recommended}},
		"it has only before":              {marker("home"), eviction("shop", -time.Second), [2]string{approved, template}},
		"it evicts in another namespace":  {marker("home"), eviction("other", time.Second), [2]string{approved, template}},
	} {
		group := watch.NewGroup(logr.Discard(), time.Minute)
		c := New(group, Sources{
			Records: sourceOf(object("shop", "web", `"approved":{"size":[{"name":"app","requests":{"cpu":"1"}}]}`)),
			Cluster: sourceOf(tc.cluster...), Evictions: sourceOf(tc.evictions...), Home: "home",
		})
		go group.Run(t.Context())
		if err := group.WaitForSync(t.Context()); err != nil {
			t.Fatal(err)
		}
		// Nothing waits for the events.
		for end := time.Now().Add(10 * time.Second); tc.evictions != nil && !c.rival.evictedSince(tc.evictions[0].(*corev1.Event).Namespace, time.Time{}) && time.Now().Before(end); {
			time.Sleep(time.Millisecond)
		}
		got := [2]string{approved, approved}
		for i, name := range []string{"web", "new"} {
			switch c.Grant(&vpav1.VerticalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}, record.Pod{}, since).Size {
			case nil:
				got[i] = recommended
			case record.AsItComes:
				got[i] = template
			}
		}
		if got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
