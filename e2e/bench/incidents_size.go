package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

func size(cpu, memory string) scenario.Size { return scenario.Size{CPU: cpu, Memory: memory} }

func quota(cpu string) func(*trial) {
	return func(tr *trial) {
		tr.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu, namespace: $NS}, spec: {hard: {requests.cpu: %q}}}`, cpu))
		tr.Eventually(func() error {
			q, err := tr.Cluster.Client.CoreV1().ResourceQuotas(tr.Namespace).Get(tr.T.Context(), "cpu", metav1.GetOptions{})
			tr.Must(err)
			return scenario.Expect(len(q.Status.Used) > 0, "the quota has no status yet")
		})
	}
}

func onNodes(count int, cpu string) func(*trial) {
	return func(tr *trial) {
		tr.AddNodes(count, size(cpu, "8Gi"))
		usual(noFault, scenario.OnOwnNodes())(tr)
	}
}

func tooSmall(failure kubelet.Failure) func(*trial) {
	return func(tr *trial) {
		web := tr.Deployment("web", scenario.Requests(large), scenario.Acting(kubelet.Behaviour{Failure: failure, FailBelow: "256Mi"}))
		tr.start()
		tr.recommend(small, web)
	}
}

// inexact is an incident in which pods cannot get exactly what is recommended.
func inexact(create func(*trial) *scenario.Workload, target scenario.Size, otherContainers ...string) func(*trial) {
	return func(tr *trial) {
		web := tr.follow(create(tr))
		tr.start()
		web.Recommend(target, otherContainers...)
	}
}

func deployment(opts ...scenario.Option) func(*trial) *scenario.Workload {
	return func(tr *trial) *scenario.Workload { return tr.Deployment("web", opts...) }
}

func limited(kind, cpu string, opts ...scenario.Option) func(*trial) *scenario.Workload {
	return func(tr *trial) *scenario.Workload {
		tr.Apply(fmt.Sprintf(`{apiVersion: v1, kind: LimitRange, metadata: {name: cap, namespace: $NS},
			spec: {limits: [{type: %s, max: {cpu: %s, memory: 4Gi}}]}}`, kind, cpu))
		return tr.Deployment("web", append(opts, scenario.Limits(small))...)
	}
}

func mutatedLater(mutate func(*corev1.Pod)) func(*trial) *scenario.Workload {
	return func(tr *trial) *scenario.Workload {
		tr.MutateLater(mutate)
		return tr.Deployment("web")
	}
}

var sizeIncidents = []incident{
	{"The quota has no room", usual(quota("700m"))},
	{"The quota has room once the old pod is gone", usual(quota("3"))},
	{"The recommendation fits no node", onNodes(2, "400m")},
	{"It fits a node, but none has room", onNodes(1, "700m")},
	{"The smaller replacement is OOM-killed", tooSmall(kubelet.OOMKilled)},
	{"The smaller replacement never turns Ready", tooSmall(kubelet.NeverReady)},
	{"OOM kills start after the rollout has ended", func(tr *trial) {
		lean := size("500m", "250Mi")
		web := tr.Deployment("web", scenario.Requests(size("500m", "2Gi")))
		tr.start()
		tr.recommend(lean, web)
		tr.Eventually(web.AllAt(lean))
		web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "1Gi"})
	}},
	{"The recommendation exceeds the pod-level `resources`", inexact(deployment(scenario.Pod(func(p *corev1.PodTemplateSpec) {
		p.Spec.Resources = &corev1.ResourceRequirements{Requests: size("300m", "300Mi").List(), Limits: size("300m", "300Mi").List()}
	})), large)},
	{"All pods are OOM-killed at the old size", func(tr *trial) {
		web := tr.Deployment("web")
		web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"})
		tr.start()
		tr.recommend(large, web)
	}},
}

var futileIncidents = []incident{
	{"The recommendation flips every 3 s", func(tr *trial) {
		web := tr.follow(tr.Deployment("web"))
		tr.start()
		last := -1
		tr.meanwhile = func(elapsed time.Duration) {
			if turn := int(elapsed / (3 * time.Second)); turn != last {
				last = turn
				web.Recommend(size([]string{"200m", "800m"}[turn%2], "128Mi"))
			}
		}
	}},
	{"A container LimitRange caps it", inexact(limited("Container", "300m"), large)},
	{"A pod LimitRange caps it, two containers", inexact(limited("Pod", "600m", scenario.Pod(func(p *corev1.PodTemplateSpec) {
		second := scenario.NewContainer("second", small)
		second.Resources.Limits = small.List()
		p.Spec.Containers = append(p.Spec.Containers, second)
	})), large, "second")},
	{"`RequestsOnly`, with a limit below it", inexact(deployment(scenario.Limits(size("300m", "300Mi")),
		scenario.Policy(vpav1.ContainerResourcePolicy{ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)})), large)},
	{"Rounding: milli-bytes, proportional limits", inexact(deployment(scenario.Limits(size("333m", "200M"))), size("501m", "536870912500m"))},
	{"A later webhook rounds the requests up", inexact(mutatedLater(func(p *corev1.Pod) {
		if resources := &p.Spec.Containers[0].Resources; large.Is(resources.Requests) {
			resources.Requests = size("600m", "600Mi").List()
		}
	}), large)},
	{"Two VPAs target one workload", func(tr *trial) {
		web := tr.follow(tr.Deployment("web"))
		web.Recommend(large)
		web.SecondVPA("younger").Recommend(size("900m", "1Gi"))
		tr.start()
	}},
	{"A sidecar injected later has a recommendation", inexact(mutatedLater(func(p *corev1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, scenario.NewContainer("proxy", small))
	}), large, "proxy")},
	{"An OOM kill, and the memory recommendation has not risen", func(tr *trial) {
		web := tr.follow(tr.Deployment("web"))
		tr.start()
		web.Recommend(size("105m", "128Mi"))
		web.Act(kubelet.Behaviour{Failure: kubelet.OOMKilledOnce, FailBelow: "140Mi"})
	}},
	{"The pods say `safe-to-evict: \"False\"`", usual(noFault, scenario.Pod(func(p *corev1.PodTemplateSpec) {
		p.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "False"}
	}))},
	{"The owner is in a rollout that is stuck", func(tr *trial) {
		web := tr.Deployment("web")
		tr.start()
		web.Patch(`{"spec":{"strategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":0}},"template":{"spec":{"nodeSelector":{"no":"node"}}}}}`)
		tr.Eventually(func() error { return scenario.Expect(len(web.Pods()) > web.Replicas, "the rollout has not begun") })
		tr.recommend(large, web)
	}},
}
