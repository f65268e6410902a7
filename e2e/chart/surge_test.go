package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestSurgeRightsAreGrantedOnlyIfItIsAllowed(t *testing.T) {
	for values, want := range map[string]bool{
		"": false, "updater: {surge: true}": true, "updater: {flags: {surge: true}}": true, "rbac: {surge: true}": true, "updater: {surge: true, shadow: true}": false,
	} {
		m := render(t, values)
		granted := m.grants(t, "delete", "pods")
		flagged := slices.Contains(m.args(t, updaterName), "--surge=true")
		if hook := m["Job/"+name+"-give-back"] != nil; granted != want || hook != want || flagged != strings.Contains(values, "updater") {
			t.Errorf("%s: granted %t, hook %t, flag %t", values, granted, hook, flagged)
		}
	}
}

func TestSurgeUnderOwnerEnforcementFromInstallToUninstall(t *testing.T) {
	r := newRelease(t, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	one := scenario.Replicas(1)
	web, other, late := r.Deployment("web", one), r.Deployment("other", one), r.Deployment("late", one)
	hungry := r.Deployment("hungry", one, scenario.Requests(scenario.Large), scenario.MemoryLimit(),
		scenario.Acting(kubelet.Behaviour{Failure: kubelet.OOMKilled, FailBelow: "256Mi"}))
	hook := r.NewServer(tools.Admission)
	values := fmt.Sprintf("{admission: {webhook: {url: 'https://%s'}}}", r.balance([]*scenario.Server{hook}))

	r.apply("install", values)
	r.start(hook)
	r.Updater = r.start(r.NewServer(tools.Updater))
	web.Annotate(v1alpha1.AnnotationSurge, "true")
	web.Recommend(scenario.Large)
	told := web.Waits(v1alpha1.ReasonTooFewReplicas)
	must(t, expect(strings.Contains(told.Message, "rbac.surge"), "with no right to surge, the event says: %s", told.Message))
	r.Updater.Stop()

	r.apply("upgrade", values, "--set=updater.surge=true")
	r.updaterOnlySurges(other.Pods()[0], web.Pods()[0])
	r.Updater = r.start(r.NewServer(tools.Updater))
	hungry.Recommend(scenario.Small)
	web.Updated(scenario.Large)
	hungry.Harmed(v1alpha1.ReasonOOMKilled, scenario.Large)
	r.Eventually(hungry.Whole)
	must(t, expect(hungry.Untouched() == 1, "the pod that served has gone"))

	late.NewPodsAct(kubelet.Behaviour{ReadyAfter: time.Hour})
	late.Recommend(scenario.Large)
	detached := late.Surging()
	r.Updater.Stop()
	must(t, r.refusesMove(detached, "ReplicaSet", other.Pods()[0].OwnerReferences[0].Name, "null"))
	must(t, r.refusesMove(detached, "ReplicaSet", strings.TrimSuffix(detached.GenerateName, "-"), "null")) // its own, by another UID
	hook.Stop()
	r.uninstallWithItsHook()
	r.Eventually(late.Whole)
	must(t, expect(late.Untouched() == 1, "the pod that served has gone"))
}

// move gives a pod another controller, with a made-up UID, as the updater.
func (r *release) move(pod *corev1.Pod, kind, name, mark string, dryRun ...string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"vpa-breaker.io/detached-from":%s},
"ownerReferences":[{"apiVersion":"apps/v1","kind":%q,"name":%q,"uid":"other","controller":true}]}}`, mark, kind, name)
	_, err := r.clientOf(r.account(updaterName)).CoreV1().Pods(r.Namespace).Patch(r.t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	return err
}

func (r *release) refusesMove(pod *corev1.Pod, kind, name, mark string) error {
	return refusedByPolicy(r.move(pod, kind, name, mark))
}

func refusedByPolicy(err error) error {
	return expect(apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy"), "want the policy's refusal, got %v", err)
}

// updaterOnlySurges tries other changes of owner as the updater, which now has the rights to make them.
func (r *release) updaterOnlySurges(pod, foreign *corev1.Pod) {
	t := r.t
	t.Helper()
	home, away := pod.OwnerReferences[0], foreign.OwnerReferences[0]
	mark := fmt.Sprintf(`"%s/%s"`, home.Name, home.UID)
	r.Eventually(func() error { return r.move(pod, "Deployment", "other", mark, metav1.DryRunAll) }) // the API server takes up a changed policy a moment late
	must(t, cmp.Or(
		r.refusesMove(pod, "Deployment", "web", mark),
		r.refusesMove(pod, "Deployment", "other", "null"),
		r.refusesMove(pod, "Deployment", "other", fmt.Sprintf(`"%s/%s"`, away.Name, away.UID)),
		r.refusesMove(pod, "StatefulSet", "other", mark),
		r.refusesMove(pod, "ReplicaSet", away.Name, "null"),
		refusedByPolicy(r.clientOf(r.account(updaterName)).CoreV1().Pods(r.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})),
	))
	r.updaterKeepsToAnnotations(pod)
}

// uninstallWithItsHook does the kubelet's part for the hook's Job.
func (r *release) uninstallWithItsHook() {
	t := r.t
	t.Helper()
	helm, err := tools.Find(t.Context(), tools.Helm)
	must(t, err)
	done := make(chan error, 1)
	go func() {
		_, err := proc.Output(t.Context(), r.Dir, helm, "uninstall", name, "--timeout=2m", "--kubeconfig="+r.Cluster.Kubeconfig, "--namespace="+r.System)
		done <- err
	}()
	var job *batchv1.Job
	r.Eventually(func() (err error) {
		job, err = r.Cluster.Client.BatchV1().Jobs(r.System).Get(t.Context(), name+"-give-back", metav1.GetOptions{})
		return cmp.Or(err, expect(job.Status.Active == 1, "the hook has no pod"))
	})
	spec := job.Spec.Template.Spec
	v := r.NewServer(tools.Updater).Deploy(r.account(spec.ServiceAccountName))
	updater, err := tools.Build(t.Context(), tools.Updater)
	must(t, err)
	_, err = proc.Output(t.Context(), r.Dir, updater, append(v.Flags(), spec.Containers[0].Args...)...)
	must(t, err)
	pods, err := r.Cluster.Client.CoreV1().Pods(r.System).List(t.Context(), metav1.ListOptions{LabelSelector: batchv1.JobNameLabel})
	must(t, err)
	r.Cluster.Kubelet.SetPod(&pods.Items[0], kubelet.Behaviour{CompleteAfter: time.Millisecond})
	must(t, <-done)
	must(t, r.may(false, v.Account.User(), "patch /pods", r.Namespace))
}
