//go:build slow

package operators

import (
	"cmp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

const (
	blueGreen = `{blueGreen: {activeService: active, autoPromotionEnabled: false, scaleDownDelaySeconds: 3}}`
	canary    = `{canary: {steps: [{setWeight: 50}, {pause: {}}]}}`
)

var rollouts = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}

type rollout struct {
	*scenario.Workload
	s *scenario.Scenario
}

func beginRollout(t *testing.T, strategy string, opts ...scenario.Option) rollout {
	s := beginWith(t, tools.ArgoRollouts, "manifests/crds/*-crd.yaml")
	run(s, tools.ArgoRollouts, "--leader-elect=false", "--namespace="+s.System, "--metricsPort="+freePort(s), "--healthzPort="+freePort(s))
	s.Apply(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: active}, spec: {selector: {` + kubelet.AppLabel + `: web}, ports: [{port: 80}]}}`)
	r := rollout{s.Operated("web", `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, spec: {replicas: $REPLICAS, `+
		`selector: {matchLabels: {`+kubelet.AppLabel+`: $NAME}}, template: $TEMPLATE, strategy: `+strategy+`}}`, append(opts, scenario.Replicas(4))...), s}
	s.Eventually(r.is("Healthy"))
	return r
}

func (r rollout) is(want string) func() error {
	return func() error {
		object, err := r.s.Cluster.Dynamic.Resource(rollouts).Namespace(r.Namespace).Get(r.s.T.Context(), r.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
		return expect(phase == want, "the Rollout is %s, not %s", phase, want)
	}
}

// promote does what kubectl argo rollouts promote does.
func (r rollout) promote() {
	_, err := r.s.Cluster.Dynamic.Resource(rollouts).Namespace(r.Namespace).
		Patch(r.s.T.Context(), r.Name, types.MergePatchType, []byte(`{"status":{"pauseConditions":null}}`), metav1.PatchOptions{}, "status")
	r.s.Must(err)
}

func TestOnePodOfARolloutTriesASizeAndTheRestFollowItsPromotion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		strategy string
		preview  int
	}{"BlueGreen": {blueGreen, 4}, "Canary": {canary, 2}} {
		t.Run(name, func(t *testing.T) {
			web := beginRollout(t, c.strategy)
			s := web.s
			s.Start()
			// The pause keeps the old pods until the rollout has begun.
			web.Annotate(v1alpha1.AnnotationPaused, "true")
			web.Recommend(large)
			s.Eventually(web.Admits(large))

			web.Deploy()

			s.Eventually(web.is("Paused"))
			s.Eventually(func() error {
				return cmp.Or(web.Admits(large)(), expect(web.ReadyAt(large) == 1 && web.Breaker().Offer == nil, "%d new pods have the size", web.ReadyAt(large)))
			})
			web.Annotate(v1alpha1.AnnotationPaused, "")
			web.Waits(v1alpha1.ReasonRolloutInProgress)
			web.Undisturbed()
			web.promote()
			web.EventuallyBlameless(func() error { return cmp.Or(web.is("Healthy")(), web.AllAt(large)()) })
			// Only those that started beside the canary.
			s.Must(web.EvictedAtMost(c.preview - 1)())
			s.NeverTripped()

			// At rest it is updated as a Deployment is.
			larger := scenario.Size{CPU: "1", Memory: "1Gi"}
			total := web.Evictions() + web.Replicas
			web.Recommend(larger)
			web.Reaches(larger, total)
			s.Eventually(web.EvictedAtLeast(total))
			s.Throughout(scenario.Glance, web.EvictedAtMost(total))
			s.NeverTripped()
		})
	}
}

func TestARolloutIsRolledBackFromASizeThatIsKilled(t *testing.T) {
	web := beginRollout(t, blueGreen, scenario.Requests(large), scenario.MemoryLimit(), scenario.Acting(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"}))
	web.s.Start()

	web.Recommend(small)

	web.RolledBack(v1alpha1.ReasonOOMKilled, large)
}
