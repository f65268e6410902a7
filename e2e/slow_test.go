//go:build slow

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

func TestSlowAPIServerOutageOfFiveMinutes(t *testing.T) { outagesFor(t, 5*time.Minute) }

func TestSlowBudgetThatCanNeverAllow(t *testing.T) { hopelessBudgetsFor(t, 4*time.Minute) }

func TestSlowDeferredResizeFallsBackAfterFiveMinutes(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2), inPlaceOrRecreate, scenario.Acting(kubelet.Behaviour{Resize: kubelet.Deferred}))
	s.Start()
	web.Recommend(large)
	s.Eventually(resizeBegun(web))

	s.Throughout(5*time.Minute-20*time.Second, web.EvictedAtMost(0))

	s.Eventually(func() error { return expect(web.ReadyAt(large) > 0, "the pod was not replaced") })
	s.NeverTripped()
}

// The last two are not parallel: each takes both of a small machine's cores.

func TestSlowThousandsOfPodsFallDueAtOnce(t *testing.T) {
	const startup = 5 * time.Second
	s := scenario.Alone(t, cluster.Options{})
	guarded := fleet(s, 2, []string{s.Namespace}, scenario.Replicas(20))
	incident.SetBudget(s, "shared", "maxUnavailable: 4")
	var tenants []string
	for i := range 10 {
		tenants = append(tenants, s.AddNamespace(strconv.Itoa(i)))
	}
	all := append(fleet(s, 100, tenants, scenario.Replicas(20)), guarded...)
	for _, w := range all {
		w.Act(kubelet.Behaviour{ReadyAfter: startup})
	}
	s.StartWebhook(tools.Admission)
	recommendAll(all, large)
	time.Sleep(startup)
	for _, w := range all {
		s.Eventually(w.AllAt(small))
	}

	s.StartUpdater(tools.Updater, "--replacement-timeout=5m")

	s.Within(20*time.Minute, func() (pending error) {
		s.Must(expect(guarded[0].Ready()+guarded[1].Ready() >= 36, "the budget was overdrawn"))
		for _, w := range all {
			s.Must(expect(w.Ready() >= 10, "%s has only %d of 20 pods Ready", w.Name, w.Ready()))
			pending = cmp.Or(pending, w.AllAt(large)())
		}
		return pending
	})
	evictions := s.Evictions()
	s.Must(expect(len(evictions) == 20*len(all), "%d evictions for %d pods", len(evictions), 20*len(all)))
	slices.SortFunc(evictions, func(a, b audit.Request) int { return a.At.Compare(b.At) })
	// No replacement is Ready sooner than startup after its eviction.
	for _, limit := range []struct{ from, most int }{{0, 5}, {len(evictions) / 2, 50}} {
		span := evictions[limit.from+limit.most].At.Sub(evictions[limit.from].At)
		s.Must(expect(span >= startup, "more than %d evictions within %v", limit.most, span))
	}
	s.NeverTripped()
}

func TestSlowThousandsOfCRDsAndADeadAggregatedAPICostNoRequest(t *testing.T) {
	s := scenario.Alone(t, cluster.Options{})
	web := s.Widget("web")
	web.Recommend(small)
	startUpRequests := func() (requests []audit.Request) {
		webhook, updater := s.NewServer(tools.Admission).Start(), s.NewServer(tools.Updater).Start()
		for range 3 {
			s.AwaitRenewals()
		}
		for _, server := range []*scenario.Server{webhook, updater} {
			server.Kill()
			requests = append(requests, server.Requests(func(r audit.Request) bool { return r.Resource != "leases" && r.Resource != "events" })...)
		}
		return requests
	}
	before := startUpRequests()

	crds := s.Cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for i := range 2000 {
		var crd unstructured.Unstructured
		s.Must(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: thing%[1]ds.group%[2]d.example.test},
			spec: {group: group%[2]d.example.test, scope: Namespaced, names: {kind: Thing%[1]d, plural: thing%[1]ds},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, i, i%370), &crd.Object))
		_, err := crds.Create(t.Context(), &crd, metav1.CreateOptions{})
		s.Must(err)
	}
	s.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example.test},
		spec: {group: dead.example.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
		insecureSkipTLSVerify: true, service: {namespace: $NS, name: missing}}}`)
	s.Within(10*time.Minute, func() error {
		_, err := s.Cluster.Client.Discovery().ServerResourcesForGroupVersion(fmt.Sprintf("group%d.example.test/v1", 369))
		return err
	})

	after := startUpRequests()
	s.Must(expect(len(after) <= len(before), "%d requests, and %d before:\n%v", len(after), len(before), after))
}
