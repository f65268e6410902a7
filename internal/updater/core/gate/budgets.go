package gate

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// withinBudgets gives the Eviction API's answer without calling it. It also
// holds resizes that restart a container, which the API server does not guard.
func withinBudgets(f model.Facts, candidates []model.Candidate) Verdict {
	if w := &f.Memory.Budgets; f.Now.Before(w.RetryAt) && f.Memory.BudgetVersions == f.BudgetVersions() {
		return unless(w.Hold.Till(w.RetryAt), candidates)
	}
	left := map[*model.Budget]int{}
	return keep(f, candidates, func(c model.Candidate) model.Hold {
		p, budgets := c.Pod, f.BudgetsOf(c.Pod)
		if len(budgets) == 0 || !c.Restarts || c.Free() && !c.Replaces || p.Phase == corev1.PodPending {
			return model.Hold{}
		}
		b := budgets[0]
		if _, known := left[b]; !known {
			left[b] = allowedBy(f, *b)
		}
		switch {
		case len(budgets) > 1:
			return model.Holdf(v1alpha1.ReasonMultipleBudgets, "PodDisruptionBudgets %s and %s both select pod %s, so it cannot be evicted",
				b.Name, budgets[1].Name, p.Name)
		case !p.Ready && b.SparesUnready():
			return model.Hold{}
		case c.Adds && b.Current && b.Fault == "" && b.Healthy >= b.DesiredHealthy:
			// Its replacement will make the room.
			return model.Hold{}
		case b.Current && left[b] > 0:
			left[b]--
			return model.Hold{}
		default:
			return whyOverBudget(f, *b, p)
		}
	})
}

// allowedBy bounds a budget's status by what the pod cache shows. The status
// trails, and for a resize no API server makes up for that.
func allowedBy(f model.Facts, b model.Budget) int {
	selected, down := 0, 0
	for _, p := range f.Pods {
		if !p.Live() || !b.Selector.Matches(p.Labels) {
			continue
		}
		selected++
		if d := f.DisruptionOf(p.UID); !p.Ready || d != nil && d.Phase != v1alpha1.PhaseSoaking {
			down++
		}
	}
	if b.ExpectedHealthy > selected {
		// Other workloads may share the budget.
		down += f.Grant.Restarting
	}
	return min(b.Allowed, max(b.ExpectedHealthy, selected)-b.DesiredHealthy-down)
}

func whyOverBudget(f model.Facts, b model.Budget, p *pods.Pod) model.Hold {
	// While a pod is being replaced, a budget's numbers are in flux.
	steady := b.Current && b.Allowed == 0 && len(f.Stored.Disruptions) == 0
	surges := f.Surges() && f.WhyNoSurge(p) == "" && b.DesiredHealthy <= max(b.ExpectedHealthy, f.Groups[p.Owner.UID].Desired)
	switch {
	case b.Fault != "":
		return model.Holdf(v1alpha1.ReasonBudgetNeverAllows, "PodDisruptionBudget %s cannot be worked out, so it allows no disruption: %s", b.Name, b.Fault)
	case steady && !p.Ready && (p.CrashLooping() || len(p.OOMKilledSince(time.Time{})) > 0 || f.Purpose == model.Rollback || f.Purpose.Rescues()):
		return model.Holdf(v1alpha1.ReasonBudgetBlocksRescue, "PodDisruptionBudget %s protects pods that are failing; "+
			"set unhealthyPodEvictionPolicy: AlwaysAllow on it", b.Name)
	case steady && !surges && b.NeverAllows(f.Groups[p.Owner.UID]):
		return model.Holdf(v1alpha1.ReasonBudgetNeverAllows, "PodDisruptionBudget %s needs %d healthy pods of %d, so it can never allow a disruption",
			b.Name, b.DesiredHealthy, b.ExpectedHealthy)
	default:
		return model.Holdf(v1alpha1.ReasonBudgetExhausted, "PodDisruptionBudget %s allows no disruption for now", b.Name)
	}
}
