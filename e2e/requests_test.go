package e2e

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

func TestAnUpdateReadsOnlyWhatNoWatchHasTold(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start()
	count := func(verb, resource string) int {
		return len(s.Updater.Requests(func(r audit.Request) bool { return r.Verb == verb && r.Resource == resource }))
	}
	web.Recommend(large)
	web.Updated(large)
	s.Must(expect(count("get", "replicasets") == 1, "the template was read %d times", count("get", "replicasets")))
	// What is not granted is asked for by itself.
	reviews := count("create", "selfsubjectaccessreviews")
	s.Must(expect(reviews < 5, "%d rights were asked for one by one", reviews))

	quotas := count("list", "resourcequotas")
	s.Patch(appsv1.SchemeGroupVersion.WithResource("deployments"), s.Namespace, "web", `{"spec":{"minReadySeconds":1}}`)
	web.Recommend(scenario.Size{CPU: "1", Memory: "1Gi"})
	web.Reaches(scenario.Size{CPU: "1", Memory: "1Gi"}, 2*web.Replicas)
	s.Must(expect(count("get", "replicasets") > 1, "the ReplicaSet's new spec was not read"))
	s.Must(expect(count("list", "resourcequotas") == quotas, "quotas were listed in a namespace that has none"))
}
