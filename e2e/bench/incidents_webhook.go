package main

import (
	"fmt"
	"net/http"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/pki"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

var small, large = scenario.Small, scenario.Large

// usual is an incident with one Deployment of six small pods that are to be large.
func usual(inject func(*trial), opts ...scenario.Option) func(*trial) {
	return func(tr *trial) {
		web := tr.Deployment("web", opts...)
		tr.start()
		inject(tr)
		tr.recommend(large, web)
	}
}

// custom is usual with a custom resource, and a webhook that has two seconds to answer.
func custom(inject func(*trial)) func(*trial) {
	return func(tr *trial) {
		web := tr.Widget("web")
		tr.start()
		tr.Register(scenario.Timeout(2))
		inject(tr)
		tr.recommend(large, web)
	}
}

func noFault(*trial) {}

func (tr *trial) deployments(count int, opts ...scenario.Option) (all []*scenario.Workload) {
	for i := range count {
		all = append(all, tr.Deployment(fmt.Sprint("web", i), opts...))
	}
	return all
}

func breakRealAdmissions(tr *trial) {
	tr.Route.Inject(fault.RealAdmission, fault.Fail(http.StatusInternalServerError))
}

var webhookIncidents = []incident{
	{"No fault, as a control", usual(noFault)},
	{"A fault that a dry run cannot see, 20 workloads of 2 pods", func(tr *trial) {
		all := tr.deployments(20, scenario.Replicas(2))
		tr.start()
		breakRealAdmissions(tr)
		tr.recommend(large, all...)
	}},
	{"`/scale` is slower than the webhook's timeout", custom(func(tr *trial) { tr.Webhook.API.Inject(fault.Scale, fault.Delay(3*time.Second)) })},
	{"The webhook's `--kube-api-qps` is used up", func(tr *trial) {
		web, busy := tr.Widget("web"), tr.Widget("busy", scenario.Replicas(1))
		busy.Recommend(small)
		tr.start("--kube-api-qps=1", "--kube-api-burst=15")
		tr.Register(scenario.Timeout(2))
		tr.meanwhile = func(time.Duration) { go func() { _, _ = busy.TryPod() }() } // another workload's new pods
		tr.Throughout(5*time.Second, func() error { tr.meanwhile(0); return nil })
		tr.recommend(large, web)
	}},
	{"Admissions run past their deadline", custom(func(tr *trial) { tr.Webhook.API.Inject(fault.Scale, fault.Hang()) })},
	{"One admission of two fails, or none arrives for an hour", nil},
	{"The webhook is dead, its lease not yet stale", usual(func(tr *trial) { tr.Webhook.Kill() })},
	{"The webhook's configuration is deleted", usual(func(tr *trial) { tr.Unregister() })},
	{"Its CA bundle is wrong", usual(func(tr *trial) {
		tr.Misregister(func(w *registrationv1.MutatingWebhook) { w.ClientConfig.CABundle = pki.NewCA().PEM })
		tr.AwaitRoute(tr.Namespace, false)
	})},
	{"Every request to the webhook hangs", usual(func(tr *trial) {
		tr.Register(scenario.Timeout(2))
		tr.Route.Inject(fault.Any, fault.Hang())
	})},
	{"Its namespace selector leaves the workload out", usual(func(tr *trial) {
		tr.Misregister(func(w *registrationv1.MutatingWebhook) {
			w.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{tr.Namespace}},
			}
		})
		tr.AwaitRoute(tr.Namespace, false)
	})},
	{"A later webhook sets the resources back", usual(func(tr *trial) {
		tr.MutateLater(func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = small.List() })
	})},
	{"One of two replicas fails", custom(func(tr *trial) { tr.StartWebhook(tr.side.webhook).API.Inject(fault.Scale, fault.Hang()) })},
	{"A tenant's `/scale` always fails", custom(func(tr *trial) {
		tr.Webhook.API.Inject(fault.Scale, fault.Fail(http.StatusInternalServerError))
		tr.Updater.API.Inject(fault.Scale, fault.Fail(http.StatusInternalServerError))
	})},
	{"A StatefulSet's pods never finish terminating", func(tr *trial) {
		db := tr.StatefulSet("db", scenario.Acting(kubelet.Behaviour{TerminateAfter: kubelet.Forever}))
		tr.start()
		tr.recommend(large, db)
	}},
}
