package view

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Workload returns a VPA and what it controls, or false if there is no such VPA.
func (v *View) Workload(key types.NamespacedName) (model.Workload, bool) {
	vpa := v.Owners.VPA(key.Namespace, key.Name)
	if vpa == nil {
		return model.Workload{}, false
	}
	limits := v.Owners.Limits(key.Namespace)
	w := model.Workload{VPA: vpa, Judge: due.NewJudge(vpa, limits), Victims: v.victimsOf, Surging: v.pods.Count(detachedIn, key.Namespace) > 0}
	if ns := v.namespace(key.Namespace); ns != nil {
		w.Namespace = ns.Controls
	}
	w.Policies, w.ScalersHidden = v.Policies.Matching(vpa), !v.hpas.Available()
	if err := v.addPods(&w); err != nil {
		w.Pods, w.Groups, w.Target = nil, nil, targetHold(err)
	}
	if w.Declared == nil && w.Polled {
		w.Declared = declaredBy(w.Pods)
	}
	w.Declared = limits.Defaulted(w.Declared)
	slices.SortFunc(w.Pods, func(a, b *pods.Pod) int { return cmp.Compare(a.Name, b.Name) })

	for _, b := range v.budgets.ByIndex(byNamespace, key.Namespace) {
		w.Budgets = append(w.Budgets, &b.Budget)
	}
	slices.SortFunc(w.Budgets, func(a, b *model.Budget) int { return cmp.Compare(a.Name, b.Name) })
	return w, true
}

func (v *View) addPods(w *model.Workload) error {
	controllers, err := v.Owners.Controllers(w.VPA)
	if err != nil {
		return err
	}
	_, builtin := controllers[0].Ref.Builtin()
	w.Polled, w.Scalers = !builtin, v.scalersOf(controllers[0].Ref)
	if target := controllers[0]; target.Misplaced != "" {
		w.Misplaced = "on " + target.Ref.Kind + " " + target.Ref.Name + ", " + target.Misplaced
	}
	w.Groups = map[types.UID]model.Group{}
	parents, replicaSets := map[owner.Ref]bool{}, map[owner.Ref]int{}
	for _, c := range controllers {
		parents[c.Parent] = true
		if c.Ref.IsRevision() && c.Desired > 0 {
			replicaSets[c.Parent]++
		}
	}

	for _, c := range controllers {
		// A custom controller shows its rollout only by running two ReplicaSets of its own.
		w.RollingOut, w.Unobserved = w.RollingOut || c.RollingOut || replicaSets[c.Ref] > 1, w.Unobserved || c.Unobserved
		group := model.Group{Ordered: c.Ordered, MinReady: time.Duration(c.MinReadySeconds) * time.Second, Fragile: c.Ref.Kind == owner.Job && !c.SurvivesEviction}
		group.MaxUnavailable = int(c.MaxUnavailable)
		group.Owner = pods.Owner{APIVersion: c.APIVersion(), Kind: c.Ref.Kind, Name: c.Ref.Name, UID: c.UID}
		if i := slices.IndexFunc(controllers, func(o *owner.Controller) bool { return o.Ref == c.Parent }); i >= 0 && c.Parent.Kind == owner.Deployment {
			top := controllers[i]
			group.Deployment, group.MaxSurge = pods.Owner{APIVersion: top.APIVersion(), Kind: top.Ref.Kind, Name: top.Ref.Name, UID: top.UID}, int(top.MaxSurge)
		}
		// A custom target has its template in the ReplicaSet that it runs.
		if w.Declared == nil && (c == controllers[0] || c.Desired > 0 && replicaSets[c.Parent] == 1) {
			w.Declared = c.Declared
		}
		if !c.Deleting && !controllers[0].Deleting {
			group.Desired = int(c.Desired)
		}
		own, lost, err := v.podsOf(c, w)
		if err != nil {
			return err
		}
		if lost && len(own) == 0 {
			// The VPA is off, or another wins. No replacement is owed to this one.
			group.Desired = 0
		}
		if len(own) > 0 {
			w.Groups[own[0].Owner.UID] = group
		} else if !parents[c.Ref] {
			w.Groups[c.UID] = group
		}
		w.Pods = append(w.Pods, own...)
	}
	w.Ungoverned = v.ungoverned(w, controllers)
	return nil
}

// podsOf returns a controller's pods, less those that the VPA does not win.
func (v *View) podsOf(c *owner.Controller, w *model.Workload) (own []*pods.Pod, lost bool, _ error) {
	won := map[pods.Labels]bool{}
	for _, p := range v.pods.ByIndex(byOwner, c.Ref.Key()) {
		if c.UID != "" && c.UID != p.Owner.UID {
			continue
		}
		if _, known := won[p.Labels]; !known {
			winner, err := v.Owners.Match(c.Ref, p.Labels)
			if err != nil {
				return nil, false, err
			}
			won[p.Labels] = winner != nil && winner.UID == w.VPA.UID
		}
		if won[p.Labels] {
			own = append(own, p)
		} else {
			lost = true
		}
	}
	return own, lost, nil
}

func targetHold(err error) model.Hold {
	hold := model.Hold{Reason: v1alpha1.ReasonTargetUnreadable, Message: err.Error()}
	switch owner.ProblemOf(err) {
	case owner.Misconfigured:
		hold.Reason = v1alpha1.ReasonTargetInvalid
	case owner.NotRead:
		hold.Reason = v1alpha1.ReasonStarting
	default:
	}
	return hold
}

// declaredBy returns the size of a custom controller's template as its youngest pod shows it, or nil.
func declaredBy(all []*pods.Pod) v1alpha1.Size {
	if len(all) == 0 {
		return nil
	}
	p := slices.MaxFunc(all, func(a, b *pods.Pod) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	if !p.Sized && p.Generation <= 1 {
		return p.Spec
	}
	size, _ := sizing.Parse(p.Declared) // another webhook leaves no note
	return size
}
