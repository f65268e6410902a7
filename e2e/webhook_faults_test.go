package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/incident"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// The webhook does not do its job.

// unserved are the reasons that may be given when the webhook leaves pods as they are.
// Which comes first depends on whether the webhook notices.
var unserved = []v1alpha1.Reason{v1alpha1.ReasonPreflightMismatch, v1alpha1.ReasonLeaseStale}

// longLease keeps the lease's expiry from being what saves the pods.
const longLease = "--admission-controller-status-lease-timeout=10m"

func TestWebhookFaultsCostNoPod(t *testing.T) {
	t.Parallel()
	for name, which := range map[string]incident.Incident{
		"Dead":                 incident.WebhookDead,
		"ConfigurationDeleted": incident.ConfigurationDeleted,
		"WrongCABundle":        incident.WrongCABundle,
		"RequestsHang":         incident.RequestsHang,
		"Overruled":            incident.Overruled,
	} {
		t.Run(name, func(t *testing.T) {
			tr := which.Begin(begin(t), longLease)

			tr.Web.Held(0, unserved...)
			tr.Repair()
			tr.Web.Updated(large)
		})
	}
}

func TestWebhookWhoseCertificateHasExpiredCostsNoPod(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start(longLease)
	s.AwaitRenewals()
	s.Webhook.Kill()
	s.Must(s.Cluster.CA.IssueUntil(time.Now().Add(-time.Hour)).Write(s.Webhook.CertFile, s.Webhook.KeyFile))
	s.Webhook.Launch("--reload-cert")

	web.Recommend(large)

	web.Held(0, unserved...)
	s.Must(s.Cluster.CA.Issue().Write(s.Webhook.CertFile, s.Webhook.KeyFile))
	web.Updated(large)
}

func TestWebhookCannotReadScale(t *testing.T) {
	tr := incident.ScaleHangs.Begin(begin(t))

	tr.Web.Held(0, unserved...)
	tr.Repair()
	tr.Web.Updated(large)
}

func TestWebhookReadsScaleMoreSlowlyThanItsTimeout(t *testing.T) {
	s := begin(t)
	tr := incident.SlowScale.BeginWith(s, incident.Setup{Worsen: func() { s.Updater.API.Inject(fault.Scale, fault.Delay(5*time.Second)) }})

	tr.Web.Updated(large)
}

func TestWebhookHasUsedUpItsRateLimit(t *testing.T) {
	s := begin(t)
	web := s.Widget("web")
	s.StartWebhook(tools.Admission, "--kube-api-qps=0.01", "--kube-api-burst=40")
	s.Register(scenario.Timeout(3))
	for i := range 45 {
		s.Widget(fmt.Sprint("other", i), scenario.Replicas(0)).Recommend(small)
	}
	s.StartUpdater(tools.Updater)

	web.Recommend(large)

	// Holding back is right, and so is finding a way to do the job.
	s.Eventually(func() error {
		_, mismatch := web.Named(v1alpha1.ReasonPreflightMismatch)
		_, stale := web.Named(v1alpha1.ReasonLeaseStale)
		return expect(mismatch == nil || stale == nil || web.AllAt(large)() == nil, "neither held back nor updated")
	})
	s.Webhook.Kill()
	s.Webhook.Start()
	web.Updated(large)
}

func TestWebhookFaultThatADryRunCannotSeeCostsOnePod(t *testing.T) {
	tr := incident.HiddenFault.Begin(begin(t))

	tr.Web.Held(1, v1alpha1.ReasonResourcesNotApplied)
	tr.Repair()
	tr.Web.Reaches(large, 7)
	evictions := tr.Evictions()
	wait := evictions[1].At.Sub(evictions[0].At)
	tr.Must(expect(wait >= scenario.Backoff-time.Second, "the probe came after only %v", wait))
}

func TestWebhookThatRefusesPodsLeavesOneWithoutReplacement(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start("--replacement-timeout=10s")
	web.CreateVPA()
	s.Register(func(w *registrationv1.MutatingWebhook) { w.FailurePolicy = new(registrationv1.Fail) })
	incident.BreakRealAdmissions(s)

	web.Recommend(large)

	web.Held(1, v1alpha1.ReasonNoReplacement)
	s.Route.Clear()
	web.Reaches(large, 7)
}

func TestWebhookWithOneFailingReplica(t *testing.T) {
	tr := incident.OneReplicaFails.Begin(begin(t), "--breaker-backoff-initial=30s")

	tr.Web.Held(1, append([]v1alpha1.Reason{v1alpha1.ReasonResourcesNotApplied}, unserved...)...)
	tr.Eventually(func() error {
		_, _ = tr.Web.TryPod() // every second one reaches the failing replica
		return expect(tr.LeaseAge() > 5*scenario.LeaseInterval, "the healthy replica still renews the lease")
	})
	tr.Must(tr.Web.EvictedAtMost(1)())
	tr.Repair()
	tr.Web.Reaches(large, 7)
}

func TestPolicyThatRefusesThePodCostsNone(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start()
	enforce := func(level string) {
		s.Patch(namespaces, "", s.Namespace, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"`+level+`"}}}`)
	}
	enforce("restricted")
	s.Eventually(func() error { _, err := web.TryPod(); return expect(err != nil, "pods are still let in") })

	web.Recommend(large)

	event := web.Held(0, v1alpha1.ReasonPreflightRefused)
	s.Must(mentions(event, v1alpha1.AnnotationSkipPreflight))
	enforce("privileged")
	web.Updated(large)
}

func TestBreakerOffBringsTheLoopBackUntilTheLeaseIsStale(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web")
	s.Start("--breaker=false")
	s.Unregister()

	web.Recommend(large)

	s.Eventually(web.EvictedAtLeast(3 * web.Replicas))
	s.Webhook.Kill()
	s.Eventually(func() error {
		return expect(s.LeaseAge() > scenario.LeaseTimeout+scenario.Glance, "the lease is fresh")
	})
	s.Eventually(reportsOpen(s, v1alpha1.ReasonLeaseStale))
	s.Throughout(2*scenario.Glance, web.EvictedAtMost(web.Evictions()))
}

// reportsOpen checks that the metric holds the whole cluster back for one of the reasons.
func reportsOpen(s *scenario.Scenario, reasons ...v1alpha1.Reason) func() error {
	return func() error {
		return expect(slices.ContainsFunc(reasons, func(r v1alpha1.Reason) bool {
			return s.Updater.Metric(scenario.OpenMetric, "scope=cluster", "reason="+string(r)) == 1
		}), "want one of %v, got %v", reasons, s.Updater.Series(scenario.OpenMetric))
	}
}
