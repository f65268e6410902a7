package e2e

import (
	"bytes"
	"cmp"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/kubelet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// No detached pod is left behind.

// soaking keeps a surge under way until something ends it.
var soaking = append([]string{"--canary-soak=1h"}, surging...)

func endsWhole(s *scenario.Scenario, w *scenario.Workload) {
	s.T.Helper()
	s.Eventually(w.Whole)
	s.Throughout(scenario.Glance, w.Whole)
}

func TestSurgeThatIsOvertakenEndsWhole(t *testing.T) {
	t.Parallel()
	pause := func(w *scenario.Workload) { w.Annotate(v1alpha1.AnnotationPaused, "true") }
	for name, c := range map[string]struct {
		happens func(s *scenario.Scenario, w *scenario.Workload, old *corev1.Pod)
		// kept is how many of the first pods remain, or -1 if the ReplicaSet chooses.
		kept int
	}{
		"Pause":       {func(_ *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) { pause(w) }, 3},
		"ScaleToZero": {func(_ *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) { w.Scale(0) }, 0},
		"Rollout": {func(_ *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) {
			w.Deploy()
			w.Told(v1alpha1.ReasonSurgeUndone)
			// The new pods have the approved size, so another surge would follow.
			pause(w)
		}, 0},
		"DeploymentDeleted": {func(_ *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) { w.Replicas = 0; w.Delete() }, 0},
		"VPADeleted": {func(s *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) {
			s.Must(s.Cluster.VPAs.AutoscalingV1().VerticalPodAutoscalers(w.Namespace).Delete(s.T.Context(), w.Name, metav1.DeleteOptions{}))
		}, -1},
		"SurgeTurnedOff": {func(s *scenario.Scenario, _ *scenario.Workload, _ *corev1.Pod) {
			s.Updater.Stop()
			s.Updater.Start("--min-replicas=4")
		}, 3},
		"StateLost": {func(s *scenario.Scenario, w *scenario.Workload, _ *corev1.Pod) {
			s.Updater.Kill()
			s.Must(s.Cluster.Dynamic.Resource(v1alpha1.Resource).Namespace(w.Namespace).Delete(s.T.Context(), w.Name, metav1.DeleteOptions{}))
			pause(w)
			s.Updater.Start(soaking...)
		}, -1},
		"Drain": {func(s *scenario.Scenario, _ *scenario.Workload, old *corev1.Pod) {
			s.Must(s.Cluster.Client.CoreV1().Pods(old.Namespace).EvictV1(s.T.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Namespace: old.Namespace}}))
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			web := s.Deployment("web", scenario.Replicas(3))
			s.Start(soaking...)
			web.Recommend(large)
			old := web.Surging()
			web.Canary(large)

			c.happens(s, web, old)

			s.Eventually(func() error {
				return cmp.Or(web.Whole(), expect(c.kept < 0 || web.Untouched() == c.kept, "%d of the first pods remain", web.Untouched()))
			})
			endsWhole(s, web)
			s.NeverTripped()
		})
	}
}

func TestSurgeEndsWholeAfterAScaleDown(t *testing.T) {
	s := begin(t)
	web := s.Deployment("web", scenario.Replicas(3), scenario.Acting(kubelet.Behaviour{ReadyAfter: 2 * scenario.LeaseInterval}))
	s.Start(surging...)
	web.Recommend(large)
	web.Surging()

	web.Scale(1)

	s.Eventually(web.AllAt(large))
	endsWhole(s, web)
	s.NeverTripped()
}

// Each write of a surge is in turn the updater's last: once as it is sent, and once after it has landed.
func TestSurgeEndsWholeWhereverTheUpdaterIsKilled(t *testing.T) {
	t.Parallel()
	sends := func(text string) fault.Match {
		return func(r fault.Request) bool {
			return r.Method != http.MethodGet && !r.DryRun && bytes.Contains(r.Body, []byte(text))
		}
	}
	deletesState := func(r fault.Request) bool {
		return strings.Contains(r.Path, "/evictionbreakers/web") && (r.Method == http.MethodDelete || bytes.Contains(r.Body, []byte(`"disruptions":null`)))
	}
	for name, c := range map[string]struct {
		last fault.Match
		size scenario.Size
	}{
		"Intent":       {sends(`"Requested"`), large},
		"Detach":       {sends(`"kind":"Deployment"`), large},
		"Soak":         {sends(`"Soaking"`), large},
		"Evict":        {fault.Eviction, large},
		"Verified":     {deletesState, large},
		"Failed":       {sends(`"Undoing"`), small},
		"MarkTheNew":   {sends(corev1.PodDeletionCost), small},
		"GiveBack":     {sends(`"kind":"ReplicaSet"`), small},
		"UndoneAtLast": {deletesState, small},
	} {
		for when, effect := range map[string]fault.Effect{"Before": fault.Hang(), "After": fault.Swallow()} {
			t.Run(when+name, func(t *testing.T) {
				s := begin(t)
				was := size("300m", "300Mi")
				web := lone(s, scenario.Requests(was), scenario.MemoryLimit(), failsWhenSmall(kubelet.OOMKilled, 0))
				served := web.Expose()
				s.Start(surging...)
				var reached atomic.Bool
				s.Updater.API.Inject(func(r fault.Request) bool { return c.last(r) && reached.CompareAndSwap(false, true) }, effect)
				web.Recommend(c.size)
				s.Eventually(func() error { return expect(reached.Load(), "the updater has not got there") })

				s.Updater.Kill()
				s.StartUpdater(tools.Updater, surging...) // with a proxy of its own

				if c.size == large {
					web.Reaches(large, 1)
				} else {
					s.Eventually(func() error {
						return cmp.Or(expect(web.Breaker().Reason == v1alpha1.ReasonOOMKilled, "the breaker is not open"), web.AllAt(was)())
					})
					s.Must(expect(web.Untouched() == 1, "the old pod has gone"))
				}
				s.Eventually(func() error {
					return cmp.Or(web.Whole(), expect(web.Breaker().Disruptions == nil, "the surge is still stored"))
				})
				s.Must(served())
			})
		}
	}
}

func TestGivingBackLeavesIgnoredNamespacesAlone(t *testing.T) {
	s := beginAlone(t)
	web := lone(s)
	s.Start(soaking...)
	web.Recommend(large)
	old := web.Surging()
	s.Updater.Kill()
	gaveBack := func(flags ...string) bool {
		v := s.NewServer(tools.Updater)
		v.Launch(append(flags, "--give-back-pods")...)
		s.Eventually(func() error { return expect(!v.Running() && v.ExitCode() == 0, "it has not ended well: %s", v.Log()) })
		return strings.Contains(v.Log(), old.Name)
	}

	s.Must(expect(!gaveBack("--ignored-vpa-object-namespaces="+s.Namespace), "a pod of an ignored namespace was given back"))
	s.Must(expect(gaveBack(), "the pod was not given back"))
	endsWhole(s, web)
}

func TestDoctorMendsAPodThatNoUpdaterIsLeftFor(t *testing.T) {
	s := begin(t)
	web := lone(s)
	s.Start(soaking...)
	web.Recommend(large)
	old := web.Surging()
	s.Updater.Kill()

	output := mustKubectl(s, "vpa-breaker doctor", 0, "WARN DetachedPod "+s.Namespace+"/"+old.Name)
	program, err := tools.Find(t.Context(), tools.Kubectl)
	s.Must(err)
	mend := exec.CommandContext(t.Context(), "/bin/sh", "-c", regexp.MustCompile(`kubectl patch .*`).FindString(output))
	mend.Env = []string{"PATH=" + filepath.Dir(program), "KUBECONFIG=" + s.Cluster.Kubeconfig, "HOME=" + s.Dir}
	said, err := mend.CombinedOutput()
	s.Must(expect(err == nil, "%s: %v: %s", mend, err, said))

	endsWhole(s, web)
}
