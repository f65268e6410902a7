package e2e

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// The cluster has no room for a size, and new pods would get it all the same.

const quotaOnLimits = `
apiVersion: v1
kind: ResourceQuota
metadata: {name: limits, namespace: %s}
spec: {hard: {limits.memory: %s}}`

const policyOnMemory = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: object.spec.containers.all(c, quantity(c.resources.requests.memory).isLessThan(quantity('300Mi')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`

// refusedFor waits until the fault is named, and the workload is whole at its old size.
func refusedFor(s *scenario.Scenario, w *scenario.Workload, reason v1alpha1.Reason) {
	s.T.Helper()
	s.Eventually(func() error {
		_, err := w.Named(reason)
		return cmp.Or(err, w.AllAt(small)())
	})
	w.Undisturbed()
	_, err := w.Event(v1alpha1.ReasonResumed)
	s.Must(expect(err != nil, "it is said to have resumed"))
}

func TestRefusedByAQuotaOnLimitsThePodsComeBackAtTheOldSize(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.MemoryLimit())
	s.Apply(fmt.Sprintf(quotaOnLimits, s.Namespace, "1Gi"))
	s.Start()
	web.Recommend(large)
	refusedFor(s, web, v1alpha1.ReasonQuotaExceeded)
	mustKubectl(s, "vpa-breaker doctor", 1, "FAIL QuotaExceeded "+s.Namespace+"/web")

	web.DeletePods()

	s.Eventually(func() error { return expect(web.Untouched() == 0, "old pods are left") })
	refusedFor(s, web, v1alpha1.ReasonQuotaExceeded)

	s.Apply(fmt.Sprintf(quotaOnLimits, s.Namespace, "8Gi"))
	web.Reaches(large, 6)
	web.Told(v1alpha1.ReasonResumed)
}

func TestRefusedWhereNoPodIsDue(t *testing.T) {
	s := begin(t)
	s.AddNodes(1, size("400m", "8Gi"))
	web := s.Deployment("web", scenario.Replicas(2), scenario.OnOwnNodes(), scenario.Mode(vpav1.UpdateModeInitial))
	s.Start()

	web.Recommend(large)

	refusedFor(s, web, v1alpha1.ReasonNoNodeFits)
	s.Must(web.Admits(small)())
	s.AddNodes(1, size("4", "8Gi"))
	s.Eventually(func() error { return cmp.Or(web.Admits(large)(), web.Closed()) })
}

func TestRefusedWhereNoPodIsLeft(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(2))
	// Before an updater has run, the webhook gives the recommendation.
	s.StartWebhook(tools.Admission)
	s.Apply(fmt.Sprintf(policyOnMemory, s.Namespace))
	web.Recommend(large)
	s.Eventually(func() error {
		_, err := web.TryPod()
		return expect(err != nil, "a new pod is accepted")
	})
	web.DeletePods()
	s.Eventually(func() error { return expect(len(web.Pods()) == 0, "pods are left") })
	s.StartUpdater(tools.Updater)

	refusedFor(s, web, v1alpha1.ReasonPreflightRefused)
}

func TestPendingPodIsReplacedOnceABetterSizeExists(t *testing.T) {
	s := begin(t)
	s.AddNodes(1, size("1", "8Gi"))
	web := s.Deployment("web", scenario.Replicas(2), scenario.OnOwnNodes())
	// As with an autoscaler that may add a larger node.
	s.Start("--preflight-node-fit=false")
	web.Annotate(v1alpha1.AnnotationPaused, "true")
	offer(s, web, size("2", small.Memory))
	web.DeletePods()
	awaitUnschedulable(s, web)
	web.Annotate(v1alpha1.AnnotationPaused, "")
	web.Undisturbed()

	s.Patch(vpaResource, web.Namespace, web.Name, `{"spec":{"resourcePolicy":{"containerPolicies":[{"containerName":"*","maxAllowed":{"cpu":"300m"}}]}}}`)

	web.Reaches(size("300m", small.Memory), 2)
}

// agentAmongTenants fills three nodes with tenants, beside a DaemonSet that may preempt them.
func agentAmongTenants(s *scenario.Scenario) (agent, tenants *scenario.Workload) {
	s.T.Helper()
	s.AddNodes(3, size("1", "8Gi"))
	s.Apply(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 1000}", s.Namespace))
	agent = s.DaemonSet("agent", scenario.Replicas(3), scenario.OnOwnNodes(), scenario.Pod(func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = s.Namespace }))
	return agent, s.Deployment("tenant", scenario.Replicas(3), scenario.OnOwnNodes(), scenario.Requests(size("800m", "128Mi")))
}

func TestGrowthOfADaemonSetOnFullNodesPreemptsNobody(t *testing.T) {
	s := begin(t)
	agent, tenants := agentAmongTenants(s)
	s.Start()

	agent.Recommend(large)

	refusedFor(s, agent, v1alpha1.ReasonNoNodeFits)
	s.Eventually(agent.Admits(small))
	s.Must(expect(tenants.Untouched() == 3, "a tenant was preempted"))
}

func TestGrowthThatPreemptsPlaceholdersIsNoHarm(t *testing.T) {
	s := begin(t)
	s.AddNodes(2, size("1", "8Gi"))
	s.Apply(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: -10}", s.Namespace))
	agent := s.DaemonSet("agent", scenario.Replicas(2), scenario.OnOwnNodes())
	spare := s.Deployment("spare", scenario.Replicas(1), scenario.OnOwnNodes(), scenario.Requests(size("800m", "128Mi")),
		scenario.Pod(func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = s.Namespace }))
	// The other node gets one that has no controller.
	pods, bare := s.Cluster.Client.CoreV1().Pods(s.Namespace), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: spare.Pods()[0].Spec}
	bare.Spec.NodeName = ""
	_, err := pods.Create(t.Context(), bare, metav1.CreateOptions{})
	s.Must(err)
	s.Eventually(func() error {
		bare, err = pods.Get(t.Context(), "bare", metav1.GetOptions{})
		return cmp.Or(err, expect(bare.Spec.NodeName != "", "it has no node"))
	})
	s.Start("--preflight-node-fit=false")

	agent.Recommend(large)

	agent.Updated(large)
	s.NeverTripped()
}

func TestGrowthThatPreemptsStopsAtTheFirstNode(t *testing.T) {
	s := begin(t)
	agent, tenants := agentAmongTenants(s)
	s.Start(append([]string{"--preflight-node-fit=false"}, noProbe...)...)

	agent.Recommend(large)

	agent.Harmed(v1alpha1.ReasonPreemptedOthers, small, s.Namespace+`/tenant-\w`)
	s.Eventually(tenants.AllAt(size("800m", "128Mi")))
	s.Must(expect(tenants.Untouched() == 2, "%d tenants were spared", tenants.Untouched()))
}
