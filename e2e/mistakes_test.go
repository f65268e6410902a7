package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// What people get wrong, and what they are told.

var vpaResource = vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers")

func TestMisplacedAnnotationsHold(t *testing.T) {
	s := begin(t)
	places := map[string]struct {
		put  func(*scenario.Workload)
		says string
	}{
		"target": {func(w *scenario.Workload) { w.Patch(`{"metadata":{"annotations":{"vpa-breaker.io/paused":"true"}}}`) }, "on Deployment target, vpa-breaker.io/paused has no effect"},
		"pods": {func(w *scenario.Workload) {
			w.Patch(`{"metadata":{"labels":{"vpa-breaker.io/do-not-disrupt":"true"}}}`)
		}, "annotation of the pod template"},
		"prefix": {func(w *scenario.Workload) { w.Annotate("vpa.breaker.io/paused", "true") }, "use vpa-breaker.io/paused"},
		"label": {func(w *scenario.Workload) {
			s.Patch(vpaResource, s.Namespace, w.Name, `{"metadata":{"labels":{"vpa-breaker.io/paused":"true"}}}`)
		}, "is a label"},
		"breaker": {func(*scenario.Workload) {
			s.Apply(`{apiVersion: vpa-breaker.io/v1alpha1, kind: EvictionBreaker, metadata: {name: breaker, namespace: $NS, annotations: {vpa-breaker.io/reset: "1"}}}`)
		}, "on EvictionBreaker breaker, vpa-breaker.io/reset has no effect"},
	}
	workloads := map[string]*scenario.Workload{}
	for name, place := range places {
		w := s.Deployment(name, scenario.Replicas(2))
		w.Recommend(large)
		place.put(w)
		workloads[name] = w
	}
	s.Start()
	for name, place := range places {
		s.Must(mentions(workloads[name].Told(v1alpha1.ReasonInvalidAnnotation), place.says))
	}
	s.Throughout(scenario.Glance, func() error { return expect(len(s.Evictions()) == 0, "a pod was evicted") })
	s.Annotate(v1alpha1.Resource, s.Namespace, "breaker", v1alpha1.AnnotationReset, "")
	workloads["breaker"].Reaches(large, 2)
}

func TestMistakesInAVPAAreNamed(t *testing.T) {
	s := begin(t)
	two := scenario.Replicas(2)
	bounds := func(name corev1.ResourceName, amount string) corev1.ResourceList {
		return corev1.ResourceList{name: resource.MustParse(amount)}
	}
	bytes := s.Deployment("bytes", two, scenario.Policy(vpav1.ContainerResourcePolicy{MaxAllowed: bounds("memory", "256")}))
	cores := s.Deployment("cores", two, scenario.Policy(vpav1.ContainerResourcePolicy{MinAllowed: bounds("cpu", "5000")}))
	kind, capital := s.Deployment("kind", two), s.Deployment("capital", two)
	s.AddNodes(1, size("8", "8Gi"))
	cordoned := s.Deployment("cordoned", two, scenario.OnOwnNodes())
	s.Patch(corev1.SchemeGroupVersion.WithResource("nodes"), "", cordoned.Pods()[0].Spec.NodeName, `{"spec":{"unschedulable":true}}`)
	s.Start("--pod-update-threshold=10", "--probation=5ms")
	for _, warning := range []string{"--pod-update-threshold is a share, so 10 means 1000%; for 10%, give 0.1", "--probation is 5ms"} {
		s.Must(expect(strings.Contains(s.Updater.Log(), warning), "the log does not say %q", warning))
	}
	kind.CreateVPA()
	capital.CreateVPA()
	s.Patch(vpaResource, s.Namespace, "kind", `{"spec":{"targetRef":{"kind":"deployment"}}}`)
	patch := `patch vpa capital --type=merge -p {"spec":{"resourcePolicy":{"containerPolicies":[{"containerName":"App","maxAllowed":{%s}}]}}}`
	mustKubectl(s, fmt.Sprintf(patch, `"memory":"256MB"`), 1, "maxAllowed", "memory", "256MB")
	mustKubectl(s, fmt.Sprintf(patch, `"Memory":"256Mi"`), 0, `Warning: spec.resourcePolicy.containerPolicies[0].maxAllowed has "Memory"`, `containerName is "App"`)

	for _, w := range []*scenario.Workload{bytes, cores, kind, capital, cordoned} {
		w.Recommend(large)
	}
	s.Must(mentions(capital.Told(v1alpha1.ReasonIgnoredSetting), "containerPolicies[0].containerName", "containerPolicies[0].maxAllowed"))
	s.Must(mentions(kind.Told(v1alpha1.ReasonTargetInvalid), "spec.targetRef.kind", "write Deployment"))
	s.Must(mentions(cores.Told(v1alpha1.ReasonNoNodeFits), "lower minAllowed"))
	s.Must(mentions(cordoned.Told(v1alpha1.ReasonNoNodeFits), "is cordoned"))
	s.Must(mentions(bytes.Held(0, v1alpha1.ReasonInvalidBounds), "maxAllowed.memory is 256, which means 256 bytes", "Mi"))
	s.Must(bytes.Admits(small)())
}

func TestAQuotaSaysWhatTheWholeUpdateNeeds(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(4))
	incident.SetQuota(s, "900m", "")
	s.Start()
	web.Recommend(large)
	s.Eventually(func() error {
		event, err := web.Named(v1alpha1.ReasonQuotaExceeded)
		return cmp.Or(err, mentions(event, "lacks 1100m of requests.cpu for all 4 pods"))
	})
}

func TestEachDisruptionIsOneLogLineAndOneEvent(t *testing.T) {
	s := begin(t)
	const pods = 30
	evicted := s.Deployment("evicted", scenario.Replicas(pods))
	resized := s.Deployment("resized", scenario.Replicas(2), scenario.Mode(vpav1.UpdateModeInPlaceOrRecreate))
	s.Start()
	evicted.Recommend(large)
	resized.Recommend(large)
	evicted.Reaches(large, pods)
	resized.Reaches(large, 0)
	s.Eventually(func() error {
		for reason, want := range map[string]int{"EvictedPod": pods, "ResizedPod": 2} {
			events, err := s.Cluster.Client.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=VerticalPodAutoscaler,reason=" + reason})
			s.Must(err)
			if lines := strings.Count(s.Updater.Log(), strings.TrimSuffix(reason, "Pod")+" a pod"); len(events.Items) != want || lines != want {
				return fmt.Errorf("%s has %d events and %d lines in the log, want %d", reason, len(events.Items), lines, want)
			}
		}
		return nil
	})
}

func TestADeletedWebhookConfigurationIsOneClusterAlert(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2))
	s.StartWebhook(tools.Admission, "--webhook-config-name="+s.Namespace+"-vpa")
	s.StartUpdater(tools.Updater)
	s.Unregister()
	s.Eventually(func() error {
		status := s.ClusterBreaker()
		return expect(status.Reason == v1alpha1.ReasonLeaseStale && strings.Contains(status.Message, "is missing, so no pod is sized; to restore it, run: helm upgrade"), "the cluster has %+v", status)
	})
	web.Recommend(large)
	web.Undisturbed()
	s.Must(expect(s.Updater.Metric(scenario.OpenMetric) == 1, "open: %v", s.Updater.Series(scenario.OpenMetric)))
	s.Register()
	web.Updated(large)
}

func TestPausesEndAndSaySo(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2))
	s.Start()
	system := " --updater-namespace " + s.System
	held := func(scope string, want float64) func() error {
		return func() error {
			return expect(s.Updater.Metric("vpa_breaker_held", "kind=pause", "scope="+scope) == want, "held: %v", s.Updater.Series("vpa_breaker_held"))
		}
	}
	web.CreateVPA()
	mustKubectl(s, "vpa-breaker pause web --for 1day"+system, 0, "paused until")
	mustKubectl(s, "vpa-breaker pause cluster --reason a\x1b[2J%s"+system, 0, "cluster paused (a [2J%s)")
	s.Eventually(held("workload", 1))
	s.Eventually(held("cluster", 1))
	mustKubectl(s, "vpa-breaker resume web"+system, 0, "resumed, but the cluster is paused")
	var status struct{ Cluster struct{ Message string } }
	s.Must(json.Unmarshal([]byte(mustKubectl(s, "vpa-breaker status -o json"+system, 0)), &status))
	s.Must(expect(status.Cluster.Message == "the cluster is paused (a\x1b[2J%s)", "the cluster says %q", status.Cluster.Message))

	s.Must(s.Cluster.Dynamic.Resource(v1alpha1.Resource).Namespace(s.System).Delete(t.Context(), v1alpha1.ClusterName, metav1.DeleteOptions{}))
	s.Eventually(func() error {
		events, err := s.Cluster.Client.CoreV1().Events(s.System).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Resumed"})
		return cmp.Or(err, expect(len(events.Items) == 1 && strings.Contains(s.Updater.Log(), "Resumed"), "nothing says that the pause has ended"))
	})

	mustKubectl(s, "vpa-breaker pause web --for 8s"+system, 0)
	web.Recommend(large)
	s.Must(mentions(web.Waits(v1alpha1.ReasonPaused), "the VPA is paused until"))
	web.Updated(large)
	s.Eventually(held("workload", 0))
}

func TestStatusAndExplainGiveOneAnswer(t *testing.T) {
	s := begin(t)
	two := scenario.Replicas(2)
	hungry := s.Deployment("hungry", two, scenario.Requests(large), scenario.MemoryLimit(), scenario.Pod(func(p *corev1.PodTemplateSpec) {
		second := scenario.NewContainer("istio-proxy", small)
		second.Resources.Limits = large.List()
		p.Spec.Containers = append(p.Spec.Containers, second)
	}))
	s.Deployment("off", two, scenario.Mode(vpav1.UpdateModeOff)).Recommend(large)
	s.Deployment("initial", two, scenario.Mode(vpav1.UpdateModeInitial)).Recommend(large)
	s.Deployment("single", scenario.Replicas(1)).Recommend(large)
	s.Deployment("done", two).Recommend(small)
	s.Deployment("young", two).CreateVPA()
	s.Start("--probation=1h", "--max-restarts-per-hour=20", "--canary-soak=0s", "--breaker-backoff-initial=1h", "--breaker-backoff-max=1h")
	system := " --updater-namespace " + s.System
	// It fills its history, and is then harmed while it is paused.
	for i, next := range []scenario.Size{size("600m", "512Mi"), size("800m", "512Mi"), size("1200m", "512Mi"), size("1600m", "512Mi"), size("2", "200Mi")} {
		hungry.Recommend(next, "istio-proxy")
		hungry.Reaches(next, 2*(i+1))
	}
	hungry.Annotate(v1alpha1.AnnotationPaused, "true")
	s.Eventually(func() error {
		return expect(s.Updater.Metric("vpa_breaker_held", "vpa=hungry") == 1, "the pause is not seen")
	})
	hungry.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"})
	hungry.Told(v1alpha1.ReasonRollbackNeedsDeletion)
	s.Eventually(hungry.Restarted(2))
	s.Eventually(func() error { return expect(hungry.Breaker().Rollback != nil, "no rollback is stored") })

	type answer struct{ VPA, State, Reason, Activity, Detail string }
	var status struct{ Workloads []answer }
	s.Must(json.Unmarshal([]byte(mustKubectl(s, "vpa-breaker status -o json"+system, 0)), &status))
	var all []string
	for _, listed := range status.Workloads {
		var explained answer
		s.Must(json.Unmarshal([]byte(mustKubectl(s, "vpa-breaker explain -o json "+listed.VPA+system, 0)), &explained))
		s.Must(expect(explained == listed, "status says %+v, and explain %+v", listed, explained))
		all = append(all, listed.VPA+" "+listed.State+" "+listed.Activity)
	}
	const want = "done Closed AtRecommendation, hungry Open PodsDown, initial Closed NewPodsOnly, off Closed Off, single Waiting HeldBack, young Closed NoRecommendation"
	s.Must(expect(strings.Join(all, ", ") == want, "status says %q", all))
	mustKubectl(s, "vpa-breaker status"+system, 0, "hungry Open Paused PodsDown", "the VPA is paused; 2 of 2 pods are down")

	mustKubectl(s, "vpa-breaker history deploy/hungry", 0, "Evict RolledBack OOMKilled: container app of pod hungry-")
	stored := mustKubectl(s, "get --raw /apis/vpa-breaker.io/v1alpha1/namespaces/"+s.Namespace+"/evictionbreakers/hungry", 0)
	s.Must(expect(len(stored) < 5<<10 && len(hungry.Breaker().History) == 5, "the EvictionBreaker takes %d bytes", len(stored)))
	s.Must(expect(s.Updater.Metric("vpa_breaker_rollbacks_total", "cause=OOMKilled") == 1, "rollbacks: %v", s.Updater.Series("vpa_breaker_rollbacks_total")))
}

func TestPluginRefusesBadInputInOneLine(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2))
	web.Recommend(small)
	reader := cluster.Account{Namespace: s.System, Name: "reader"}
	s.Must(s.Cluster.CreateAccount(t.Context(), reader, cluster.Read))
	before := mustKubectl(s, "get vpa web -o json", 0)
	for command, says := range map[string]string{
		"rollback web":                    "no earlier size is on record for VPA web; to keep today's, run: kubectl vpa-breaker hold",
		"rollback wbe":                    "there is no VPA wbe in namespace " + s.Namespace + "; list them with",
		"history deploy/wbe":              "no VPA governs deploy/wbe",
		"hold web --for 24":               "give a duration such as",
		"pause web --for tomorrow":        "give a duration such as",
		"hold namespace/" + s.Namespace:   "use pause or a ResizePolicy's freeze",
		"hold web --as " + reader.User():  "cannot patch resource \"verticalpodautoscalers\"",
		"plan --mode Auto":                "use Recreate, InPlaceOrRecreate or InPlace",
		"plan --as system:anonymous-user": "ask the cluster's administrator",
	} {
		out := mustKubectl(s, "vpa-breaker "+command, 2, says)
		s.Must(expect(strings.Count(out, "\n") == 1, "%s prints %q", command, out))
	}
	s.Must(expect(mustKubectl(s, "get vpa web -o json", 0) == before, "the VPA has changed"))
}
