package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/store"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

type severity string

const (
	// unsafe means that an eviction would loop or lose the pod.
	unsafe severity = "FAIL"
	// untested means that the dry run could not be made.
	untested severity = "UNKNOWN"
	warning  severity = "WARN"
)

type finding struct {
	Severity severity `json:"severity"`
	Check    string   `json:"check"`
	// Subject is a VPA or a detached pod as namespace/name, or "cluster".
	Subject string `json:"subject"`
	Message string `json:"message"`
}

type diagnosis struct {
	VPAs int `json:"vpas"`
	// Tested counts those that have pods to evict, and got a dry run.
	Tested   int       `json:"tested"`
	Findings []finding `json:"findings"`
}

func (d *diagnosis) add(s severity, check, subject, format string, args ...any) {
	d.Findings = append(d.Findings, finding{s, check, subject, fmt.Sprintf(format, args...)})
}

func (d *diagnosis) has(s severity) bool {
	return slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Severity == s })
}

func (d *diagnosis) text(p *page) {
	for _, f := range d.Findings {
		p.row(string(f.Severity), f.Check, f.Subject, f.Message)
	}
	p.row(fmt.Sprintf("VPAs: %d. Tested by dry run: %d. Findings: %d.", d.VPAs, d.Tested, len(d.Findings)))
}

func (s *invocation) doctorCommand() *cobra.Command {
	var all, nodeFit bool
	command := &cobra.Command{
		Use: "doctor", Short: "Test any VPA installation by dry run; exit 1 if evictions would loop or lose pods", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			own := s.namespace
			if all || !s.namespaceGiven {
				s.namespace = ""
			}
			err := s.doctor(cmd.Context(), nodeFit)
			if !all && s.namespace == "" && (apierrors.IsForbidden(err) || errors.Is(err, errCannotView)) {
				_, _ = fmt.Fprintf(s.ErrOut, "You cannot see every namespace, so only %s is tested.\n", own)
				s.namespace = own
				return s.doctor(cmd.Context(), nodeFit)
			}
			return err
		},
	}
	command.Flags().BoolVarP(&all, "all-namespaces", "A", false, "Test every namespace, as is done unless --namespace is given.")
	command.Flags().BoolVar(&nodeFit, "node-fit", true, "Fail a size that fits no node.")
	return command
}

func (s *invocation) doctor(ctx context.Context, nodeFit bool) error {
	c, err := s.load(ctx, wants{nodes: nodeFit})
	if err != nil {
		return err
	}
	objects, err := s.breakers(ctx, s.namespace, "")
	if err != nil && !hidden(err) {
		return err
	}
	stored := byKey(objects)

	vpas := c.Owners.VPAs()
	each := make([]diagnosis, len(vpas))
	var exams errgroup.Group
	exams.SetLimit(8)
	for i, vpa := range vpas {
		exams.Go(func() error {
			key := types.NamespacedName{Namespace: vpa.Namespace, Name: vpa.Name}
			w, err := c.workload(ctx, key)
			if err == nil {
				each[i].examine(ctx, c, &w, &cmp.Or(stored[key], &store.Object{}).Status)
			}
			return err
		})
	}
	if err := exams.Wait(); err != nil {
		return err
	}
	d := &diagnosis{VPAs: len(vpas), Findings: []finding{}}
	for _, one := range each {
		d.Tested += one.Tested
		d.Findings = append(d.Findings, one.Findings...)
	}
	d.rivalVPAs(vpas)
	d.detachedPods(c, objects)
	if err := s.rivalUpdaters(ctx, d); err != nil {
		return err
	}
	slices.SortFunc(d.Findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Check, b.Check))
	})

	switch err := s.print(d); {
	case err != nil:
		return err
	case d.has(unsafe):
		return errUnsafe
	case d.has(untested):
		return errors.New("some VPAs could not be tested")
	default:
		return nil
	}
}

func nameOf(vpa *vpav1.VerticalPodAutoscaler) string { return vpa.Namespace + "/" + vpa.Name }

func evicts(vpa *vpav1.VerticalPodAutoscaler) bool {
	return !slices.Contains([]vpav1.UpdateMode{vpav1.UpdateModeOff, vpav1.UpdateModeInitial, vpav1.UpdateModeInPlace}, vpautil.GetUpdateMode(vpa))
}

// examine asks what would come of evicting one of a workload's pods.
func (d *diagnosis) examine(ctx context.Context, c *cluster, w *model.Workload, stored *v1alpha1.Status) {
	name := nameOf(w.VPA)
	w.Judge = w.Judge.Steered(stored.PolicyPin, w.Declared)
	if conflict := w.Conflict(); conflict.Set() {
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
	case stored.Pin != nil && stored.ActivePin(time.Now()) != nil:
		d.add(warning, string(v1alpha1.ReasonRolledBack), name, "the recommendation has failed, and an earlier size is pinned")
	case w.VPA.Status.Recommendation != nil:
		change := model.Change{Pod: pod, Method: v1alpha1.MethodEvict, Size: w.Judge.Verdict(pod.Shape).Expected}
		result := c.preflight.Try(ctx, []model.Change{change})
		if result.Failure != nil {
			d.add(untested, "DryRun", name, "%s", result.Failure.Message)
		}
		for i := range result.Proofs {
			d.weigh(w, &result.Proofs[i])
		}
	}
}

func (d *diagnosis) weigh(w *model.Workload, proof *model.Proof) {
	name := nameOf(w.VPA)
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
	switch v := w.Judge.Verdict(pods.Shape{Size: trial.Given(proof.Size), Own: trial.Own, Frame: trial.Frame}); {
	case v.Priority.OutsideRecommendedRange && v.Permitted:
		d.add(unsafe, "EvictionLoop", name, "evictions would loop: a replacement gets %s and is due again, because %s", sizing.Describe(trial.Size), cause)
	case !trial.Sized && len(proof.Quotas) == 0:
		d.add(warning, "NoWebhook", name, "%s; evictions will loop once the recommendation moves", cause)
	}
	if proof.Misfit != "" {
		d.add(unsafe, string(v1alpha1.ReasonNoNodeFits), name, "%s", proof.WhyNoFit(w.VPA))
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
