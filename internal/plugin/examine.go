package plugin

import (
	"context"
	"slices"
	"strings"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func evicts(vpa *vpav1.VerticalPodAutoscaler) bool {
	return !slices.Contains([]vpav1.UpdateMode{vpav1.UpdateModeOff, vpav1.UpdateModeInitial, vpav1.UpdateModeInPlace}, vpautil.GetUpdateMode(vpa))
}

// examine asks what would come of evicting one of a workload's pods.
func (d *diagnosis) examine(ctx context.Context, c *cluster, w *model.Workload, stored *v1alpha1.Status) {
	name := nameOf(w.VPA)

	f := model.NewFacts(new(model.Defaults()), &model.Snapshot{Workload: *w}, model.State{Stored: *stored}, time.Now())
	d.examinePods(f)
	// The record names the requests that our updater keeps.
	if conflict := w.Conflict(); conflict.Set() && (stored.Approved == nil || stored.Approved.Scaled == nil) {
		d.add(warning, string(conflict.Reason), name, "%s", conflict.Message)
	} else if w.ScalersHidden {
		d.add(warning, string(v1alpha1.ReasonHPAConflict), name, "not checked: you may not list and watch horizontalpodautoscalers")
	}
	for _, ignored := range sizing.Ignored(w.VPA) {
		d.add(warning, string(v1alpha1.ReasonIgnoredSetting), name, "%s", ignored)
	}
	if err := sizing.CheckUnits(w.VPA); err != nil {
		d.add(warning, string(v1alpha1.ReasonInvalidBounds), name, "%v", err)
		return
	}
	i := slices.IndexFunc(w.Pods, (*pods.Pod).Live)
	switch {
	case w.Target.Reason == v1alpha1.ReasonTargetInvalid:
		d.add(warning, string(w.Target.Reason), name, "%s", w.Target.Message)
		return
	case w.Target.Set():
		d.add(untested, string(w.Target.Reason), name, "%s", w.Target.Message)
		return
	case i < 0 || !evicts(w.VPA):
		return
	}
	pod := w.Pods[i]
	d.examineBudgets(w, pod)
	switch {
	case stored.Rollback != nil:
		d.add(warning, string(v1alpha1.ReasonRolledBack), name, "the recommendation has failed, and new pods get an earlier size")
	case w.VPA.Status.Recommendation != nil:
		// With an approved size, only a canary gets the recommendation.
		change := model.Change{Pod: pod, Method: v1alpha1.MethodEvict, Size: w.Judge.Verdict(pod.Shape).Expected, Presized: stored.Approved != nil}
		result := c.preflight.Try(ctx, []model.Change{change})
		if result.Failure != nil {
			d.add(untested, "DryRun", name, "%s", result.Failure.Message)
		}
		for i := range result.Proofs {
			d.weigh(f, result.Proofs[i])
		}
	}
}

// examinePods keeps a workload whose pods are down, or capped, from passing in silence.
func (d *diagnosis) examinePods(f model.Facts) {
	if down := whatIsDown(f); down != "" {
		d.add(warning, v1alpha1.ConditionPodsDown, nameOf(f.VPA), "%s", join(down, model.DownBy(f.Stored).Message))
	}
	if why := whatCaps(f); why != "" {
		d.add(warning, string(capped), nameOf(f.VPA), "%s", why)
	}
}

func (d *diagnosis) weigh(f model.Facts, proof model.Proof) {
	name := nameOf(f.VPA)
	if proof.Skipped {
		d.add(untested, "DryRun", name, "you may not create pods in this namespace, not even as a dry run")
		return
	}
	d.Tested++
	if proof.Refusal.Set() {
		d.add(unsafe, string(proof.Refusal.Reason), name, "%s", proof.Refusal.Message)
		return
	}
	if proof.Unproven {
		d.add(untested, "DryRun", name, "a full ResourceQuota hides the size that a replacement would get")
	}
	trial, cause := proof.Trial, "a later webhook or a LimitRange keeps it from the recommendation"
	if !trial.Sized {
		cause = "no VPA webhook answered"
	}
	switch v := f.Recommended(pods.Shape{Size: trial.Given(proof.Size), Own: trial.Own, Frame: trial.Frame}); {
	case v.Priority.OutsideRecommendedRange && v.Permitted:
		d.add(unsafe, "EvictionLoop", name, "evictions would loop: a replacement gets %s and is due again, because %s", sizing.Describe(trial.Size), cause)
	case !trial.Sized && len(proof.Quotas) == 0:
		d.add(warning, "NoWebhook", name, "%s; evictions will loop once the recommendation moves", cause)
	}
	if hold := decide.Misfit(f, model.Candidate{Change: proof.Change, Cost: model.Cost{Replaces: true}}, proof); hold.Set() {
		d.add(unsafe, string(hold.Reason), name, "%s", hold.Message)
	}
	for _, q := range proof.Quotas {
		if q.Growth > q.Left {
			d.add(unsafe, string(v1alpha1.ReasonQuotaExceeded), name, "ResourceQuota %s has too little %s for a replacement", q.Quota, q.Resource)
		}
	}
}

func (d *diagnosis) examineBudgets(w *model.Workload, pod *pods.Pod) {
	var names []string
	for _, b := range w.Budgets {
		if !b.Selector.Matches(pod.Labels) {
			continue
		}
		names = append(names, b.Name)
		if b.NeverAllows(w.Groups[pod.Owner.UID]) {
			d.add(warning, string(v1alpha1.ReasonBudgetNeverAllows), nameOf(w.VPA), "PodDisruptionBudget %s can never allow an eviction", b.Name)
		}
	}
	if len(names) > 1 {
		d.add(warning, string(v1alpha1.ReasonMultipleBudgets), nameOf(w.VPA), "no pod can be evicted under several PodDisruptionBudgets: %s", strings.Join(names, ", "))
	}
}
