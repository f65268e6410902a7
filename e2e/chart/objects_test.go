package chart

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

func hook(t *testing.T, m manifest) registrationv1.MutatingWebhook {
	t.Helper()
	return get[registrationv1.MutatingWebhookConfiguration](t, m, "MutatingWebhookConfiguration/"+name).Webhooks[0]
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	must(t, err)
	return parsed.Matches(set)
}

func TestEitherHalfAlone(t *testing.T) {
	for off, on := range map[string]string{"updater": "admission", "admission": "updater"} {
		m := render(t, everything, "--set="+off+".enabled=false,leaseNamespace=theirs")
		for key, object := range m {
			must(t, expect(object.GetLabels()["app.kubernetes.io/component"] != off, "%s is rendered without %s", key, off))
		}
		args := strings.Join(m.args(t, name+"-"+on), " ")
		must(t, expect(strings.Contains(args, "status-lease-namespace=theirs"), "%s has %s", on, args))
		must(t, expect(m["Role/"+name+"-"+on+"-lease"].GetNamespace() == "theirs", "%s has no right to the lease", on))
	}
}

func TestPodCreationIsGrantedOnlyWithItsPolicyUnlessAskedFor(t *testing.T) {
	const discovered = "--api-versions=apps/v1/Deployment"
	for _, tc := range []struct {
		mode, cluster   string
		granted, policy bool
	}{
		{"confined", "--kube-version=1.30.0-eks-1", true, true},
		{"confined", discovered + ",admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy", true, true},
		{"confined", "--kube-version=1.29.4", false, false},
		{"confined", discovered, false, false},
		{"always", discovered, true, false},
		{"never", "--kube-version=1.34.0", false, true},
	} {
		m := render(t, "rbac: {podCreation: "+tc.mode+"}", tc.cluster)
		granted := m.grants(t, "create", "pods")
		if policy := m["ValidatingAdmissionPolicyBinding/"+updaterName] != nil; granted != tc.granted || policy != tc.policy {
			t.Errorf("%+v: granted %t, policy %t", tc, granted, policy)
		}
	}
}

// grants reports whether the updater may do that in the workloads' namespaces.
func (m manifest) grants(t *testing.T, verb, resource string) bool {
	t.Helper()
	return slices.ContainsFunc(get[rbacv1.ClusterRole](t, m, "ClusterRole/"+updaterName+"-workloads").Rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.Resources, resource) && slices.Contains(r.Verbs, verb)
	})
}

func TestARollbackKeepsItsRightsWithoutPreflight(t *testing.T) {
	for flags, want := range map[string]bool{"preflight: false": true, "preflight: false, rollback: false": false, "breaker: false": false} {
		m := render(t, "updater: {flags: {"+flags+"}}", "--kube-version=1.34.0")
		for resource, verb := range map[string]string{"pods": "create", "resourcequotas": "list"} {
			if granted := m.grants(t, verb, resource); granted != want {
				t.Errorf("%s: %s %s is granted: %t", flags, verb, resource, granted)
			}
		}
	}
}

func TestWebhookNeverBlocksItsOwnPodsOrTheCluster(t *testing.T) {
	must(t, expect(*hook(t, render(t, "")).FailurePolicy == registrationv1.Ignore, "the default fails closed"))

	m := render(t, "admission: {webhook: {failurePolicy: Fail}, podLabels: {app.kubernetes.io/name: other}}")
	for namespace, want := range map[string]bool{"kube-system": false, "vpa": false, "shop": true} {
		got := selects(t, hook(t, m).NamespaceSelector, labels.Set{corev1.LabelMetadataName: namespace})
		must(t, expect(got == want, "called for %s: %t", namespace, got))
	}
	for _, server := range []string{updaterName, admissionName} {
		own := get[appsv1.Deployment](t, m, "Deployment/"+server).Spec.Template.Labels
		must(t, expect(!selects(t, hook(t, m).ObjectSelector, own), "called for the pods of %s", server))
		must(t, expect(slices.Contains(m.args(t, server), "--ignored-vpa-object-namespaces=kube-system,vpa"), "%s acts where the webhook is not called", server))
	}
}

// The test cluster has no Service network, so this follows the path on paper.
func TestServiceLeadsToThePortThatTheFlagOpens(t *testing.T) {
	m := render(t, "{admission: {flags: {port: 10250, address: ':9000'}}, networkPolicy: {enabled: true}}")
	ref := hook(t, m).ClientConfig.Service
	service := get[corev1.Service](t, m, "Service/"+ref.Name)
	pod := get[appsv1.Deployment](t, m, "Deployment/"+admissionName).Spec.Template
	ports := map[string]int32{}
	for _, port := range pod.Spec.Containers[0].Ports {
		ports[port.Name] = port.ContainerPort
	}
	must(t, expect(ref.Namespace == service.Namespace && *ref.Port == service.Spec.Ports[0].Port, "%+v is not %+v", ref, service))
	must(t, expect(labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)), "the Service selects no pod"))
	must(t, expect(ports[service.Spec.Ports[0].TargetPort.StrVal] == 10250, "the Service misses --port: %v", ports))
	must(t, expect(ports[pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Port.StrVal] == 9000, "the probe misses --address: %v", ports))

	var open []int32
	for _, rule := range get[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/"+admissionName).Spec.Ingress {
		open = append(open, rule.Ports[0].Port.IntVal)
	}
	must(t, expect(slices.Equal(open, []int32{9000, 10250}), "the NetworkPolicy opens %v", open))
}

func TestCertManagerIssuesWhatTheWebhookMounts(t *testing.T) {
	for issuer, values := range map[string]string{name + "-ca": "", "corp": "certManager: {issuerRef: {name: corp, kind: ClusterIssuer}}"} {
		m := render(t, "admission: {tls: {mode: certManager, "+values+"}}")
		from, found := strings.CutPrefix(m["MutatingWebhookConfiguration/"+name].GetAnnotations()["cert-manager.io/inject-ca-from"], "vpa/")
		must(t, expect(found && m["Certificate/"+from] != nil, "the CA is injected from %q", from))
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedFieldNoCopy(m["Certificate/"+from].Object, append([]string{"spec"}, path...)...)
			return fmt.Sprint(value)
		}
		mounted := get[appsv1.Deployment](t, m, "Deployment/"+admissionName).Spec.Template.Spec.Volumes[0].Secret.SecretName
		must(t, expect(field("secretName") == mounted, "%s is mounted, not %s", mounted, field("secretName")))
		must(t, expect(field("dnsNames") == "["+hook(t, m).ClientConfig.Service.Name+".vpa.svc]", "it names %s", field("dnsNames")))
		must(t, expect(field("issuerRef", "name") == issuer && (m["Issuer/"+issuer] != nil) == (values == ""), "its issuer is %s", field("issuerRef")))
		must(t, expect(slices.Contains(m.args(t, admissionName), "--reload-cert=true"), "a renewal would go unnoticed"))
	}
}

func TestAnyReleaseNameGivesValidNames(t *testing.T) {
	for _, release := range []string{"1.2", strings.Repeat("a", 53)} {
		text, err := run(t, "", tools.Helm, "template", release, chart, "--namespace=123")
		must(t, err)
		m := parse(t, text)
		for key, object := range m {
			if object.GetKind() == "Service" {
				service := get[corev1.Service](t, m, key)
				must(t, expect(len(validation.IsDNS1035Label(service.Name)) == 0 && service.Namespace == "123", "%s is invalid", key))
			}
		}
	}
}
