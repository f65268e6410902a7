package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// lastWithPins is the last release that stored status.format 1.
const lastWithPins = "b4f1f8a1ce448a1be03b4ef55343a89ca255c0d4"

// beginReleased starts a release's servers, on a cluster with its CRDs. Helm never upgrades those.
func beginReleased(t *testing.T, commit string, updaterFlags ...string) (*scenario.Scenario, tools.Release) {
	t.Helper()
	t.Parallel()
	release, err := tools.BuildRelease(t.Context(), commit)
	must(t, err)
	s := scenario.Alone(t, cluster.Options{WithoutOurCRDs: true})
	crds, err := release.CRDs()
	s.Must(err)
	for _, path := range crds {
		s.Must(s.Cluster.ApplyFile(t.Context(), path))
	}
	s.Webhook, s.Updater = s.NewServer(tools.Admission), s.NewServer(tools.Updater)
	s.Webhook.Program, s.Updater.Program = release.Program(tools.Admission), release.Program(tools.Updater)
	s.Route.SetBackends(proc.Loopback(s.Webhook.Start().Port))
	s.Register()
	s.Updater.Start(updaterFlags...)
	return s, release
}

// staysAt returns a check that the workload keeps its present pods, and that they and new ones have the size.
func staysAt(w *scenario.Workload, want scenario.Size) func() error {
	pods, spared := w.Pods(), w.EvictedAtMost(w.Evictions())
	return func() error {
		pod, err := w.TryPod()
		if err != nil {
			return err
		}
		errs := []error{spared(), expect(w.Resizes() == 0, "%s was resized", w.Name), w.AllAt(want)(), w.Admits(want)()}
		memory, _ := scenario.MemoryOf(pods[0], scenario.Container)
		given, _ := scenario.MemoryOf(pod, scenario.Container)
		errs = append(errs, w.AllHave(scenario.Container, memory)(), expect(given == memory, "a new pod of %s gets %v, not %v", w.Name, given, memory))
		return errors.Join(errs...)
	}
}

// keepsHistory checks that each earlier change is still listed. A size may be told in more detail.
func keepsHistory(before, after []listedChange) error {
	return expect(slices.EqualFunc(before, after, func(b, a listedChange) bool {
		sizes := strings.HasPrefix(a.From, b.From) && strings.HasPrefix(a.To, b.To)
		a.From, a.To = b.From, b.To
		return sizes && a == b
	}), "the history was %+v, and is %+v", before, after)
}

func TestUpgradeLosesNothing(t *testing.T) {
	s, release := beginReleased(t, lastWithPins, shortProbation...)
	// None ends at its template's size, which a webhook that does nothing would give too.
	deploy := func(name string) *scenario.Workload {
		return s.Deployment(name, scenario.Replicas(2), scenario.MemoryLimit())
	}
	harmed, takenBack, held, quiet, unrecorded, surged := deploy("harmed"), deploy("taken"), deploy("held"), deploy("quiet"), deploy("unrecorded"), deploy("surged")
	resting := map[*scenario.Workload]scenario.Size{harmed: large, takenBack: midsize, held: midsize, quiet: large, unrecorded: large}
	rest := func() {
		for w, z := range resting {
			s.Eventually(func() error { return cmp.Or(w.AllAt(z)(), w.Admits(z)()) })
			s.Eventually(func() error {
				watched := slices.ContainsFunc(listedChanges(s, release.Program(tools.Plugin), w), func(c listedChange) bool { return c.Outcome == "OnProbation" })
				return expect(!watched, "%s is on probation", w.Name)
			})
		}
	}
	for w, z := range resting {
		w.Recommend(z)
	}
	rest()
	held.Annotate(v1alpha1.AnnotationHold, "true")
	held.Recommend(large)
	approve(s, takenBack, large)
	starveAndRollBack(s, harmed)
	takenBack.Annotate(v1alpha1.AnnotationRollback, "true")
	held.Told(v1alpha1.ReasonHeld)
	rest()

	// The release deletes a record a week after its last change. A long soak keeps the surge under way.
	s.Updater.Stop()
	s.Must(s.Cluster.Dynamic.Resource(v1alpha1.Resource).Namespace(s.Namespace).Delete(t.Context(), unrecorded.Name, metav1.DeleteOptions{}))
	s.Updater.Start(append([]string{"--canary-soak=1h"}, shortProbation...)...)
	served := surged.Expose()
	surged.Annotate(v1alpha1.AnnotationSurge, "true")
	surged.Recommend(large)
	surged.Surging()
	canary := surged.Canary(large)

	checks, histories := []func() error{served}, map[*scenario.Workload][]listedChange{}
	for w, z := range resting {
		checks, histories[w] = append(checks, staysAt(w, z)), listedChanges(s, release.Program(tools.Plugin), w)
		s.Must(expect(len(histories[w]) > 0 || w == unrecorded, "%s has no history to lose", w.Name))
	}
	unchanged := func(stage string) func() error {
		return func() error {
			for _, check := range checks {
				if err := check(); err != nil {
					return fmt.Errorf("%s: %w", stage, err)
				}
			}
			return nil
		}
	}
	s.Must(unchanged("before the upgrade")())

	old := s.Webhook
	s.Webhook = s.StartWebhook(tools.Admission)
	old.Stop()
	s.Throughout(2*scenario.Glance, unchanged("with the new webhook and the old updater"))
	s.Must(isNamed(harmed, v1alpha1.ReasonOOMKilled)())

	s.Updater.Stop()
	s.Throughout(scenario.Glance, unchanged("between the updaters"))
	s.Must(expect(len(surged.Detached()) == 1, "the surge is no longer under way"))

	s.StartUpdater(tools.Updater, noProbe...)
	settles(s, func() error {
		return cmp.Or(surged.Whole(), surged.AllAt(large)(), surged.Admits(large)(), isNamed(harmed, v1alpha1.ReasonOOMKilled)())
	}, unchanged("with the new updater"))
	_, err := s.Cluster.Pods.Pods(s.Namespace).Get(canary.Name)
	s.Must(expect(err == nil, "the surge has lost its canary: %v", err))
	for w, before := range histories {
		s.Must(keepsHistory(before, listedChanges(s, "", w)))
		if w != harmed {
			s.Must(w.Closed())
		}
	}
	for _, w := range []*scenario.Workload{harmed, takenBack, held, quiet, unrecorded, surged} {
		s.Eventually(func() error {
			if err := w.Recorded(); err != nil {
				return err
			}
			owners := w.Record().GetOwnerReferences()
			return expect(len(owners) == 0, "the record of %s would be deleted with %v", w.Name, owners)
		})
	}
	s.Must(unchanged("with the new records")())
}
