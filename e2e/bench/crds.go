package main

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/load"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

const groupVersions = 370

// crdCost is what CRDs might change.
type crdCost struct{ seconds, requests, rss, micros pair }

// manyCRDs starts the servers before and after thousands of unrelated CRDs are installed.
func manyCRDs(t *task, set settings) {
	s := apiOnly(t)
	f := fleet.New(10, 1)
	like, err := f.Create(t.ctx, s.Cluster)
	t.must(err)
	reviews, err := f.Reviews(like, true)
	t.must(err)

	measure := func() (cost crdCost) {
		for i, side := range sides {
			in := install(s.Beside(t), side)
			admit := load.New(in.webhook.Port, s.Cluster.CA.ClientTLS(), reviews)
			began := time.Now()
			start(in.webhook)
			s.Eventually(func() error { _, err := admit.Once(); return err })
			cost.seconds[i] = time.Since(began).Seconds()
			if start(in.updater); i == ours {
				awaitRecords(t, in.Scenario, began)
			}
			for _, v := range in.servers() {
				settle(t, v.Process)
				cost.requests[i] += requests(v, began, notUpkeep)
				cost.rss[i] += mebibytes(usage(t, v.Process).PeakRSS)
			}
			all := inTurns(t, []target{{in.webhook.Process, admit}}, 1, func(l *load.Load) (load.Result, error) { return l.Saturate(set.round) })
			cost.micros[i] = all.median(0, outcome.microsEach)
			in.webhook.Kill()
			in.updater.Kill()
		}
		return cost
	}
	measure() // the API server is slow to serve the first watch of a CRD, and the first records are written
	before := measure()
	t.Logf("installing %d CRDs", set.crds)
	installCRDs(t, s, set.crds)
	after := measure()

	comparison(fmt.Sprintf("Without and with %d CRDs in %d group versions", set.crds, min(set.crds, groupVersions)))
	rows := func(name string, before, after pair) {
		compare(name+", without", before, goal{})
		compare(name+", with", after, goal{})
	}
	rows("Seconds from the webhook's start to a patched pod", before.seconds, after.seconds)
	compare("Requests at start-up, both servers, without", before.requests, atMost(50))
	compare("Requests at start-up, both servers, with", after.requests, atMost(before.requests[ours]))
	rows("Peak RSS of both servers in MiB", before.rss, after.rss)
	rows("CPU for a custom-resource pod in µs", before.micros, after.micros)
}

func installCRDs(t *task, s *scenario.Scenario, count int) {
	t.each(count, 8, func(i int) {
		var crd unstructured.Unstructured
		t.must(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: thing%[1]ds.group%[2]d.example.test},
			spec: {group: group%[2]d.example.test, scope: Namespaced, names: {kind: Thing%[1]d, plural: thing%[1]ds},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, i, i%groupVersions), &crd.Object))
		_, err := s.Cluster.Resource(&crd).Create(t.ctx, &crd, metav1.CreateOptions{})
		t.must(err)
	})
	for group := range min(count, groupVersions) {
		s.Within(5*time.Minute, func() error {
			served, err := s.Cluster.Client.Discovery().ServerResourcesForGroupVersion(fmt.Sprintf("group%d.example.test/v1", group))
			if err != nil {
				return err
			}
			want := (count - group + groupVersions - 1) / groupVersions
			return scenario.Expect(len(served.APIResources) == want, "group %d has %d of %d resources", group, len(served.APIResources), want)
		})
	}
}
