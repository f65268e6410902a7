package preflight

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/calls"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var (
	exceededQuota = regexp.MustCompile(`is forbidden: exceeded quota: (\S+), requested: (\S+), used: (\S*), limited: (\S*)`)

	dimensions = map[corev1.ResourceName]ledger.Dimension{
		corev1.ResourceCPU: ledger.RequestsCPU, corev1.ResourceRequestsCPU: ledger.RequestsCPU,
		corev1.ResourceMemory: ledger.RequestsMemory, corev1.ResourceRequestsMemory: ledger.RequestsMemory,
		corev1.ResourceLimitsCPU: ledger.LimitsCPU, corev1.ResourceLimitsMemory: ledger.LimitsMemory,
	}
)

// exceeded is what a quota's refusal says of the resources that it had too little of.
type exceeded struct {
	// requested is what the pod asked for, after mutation. A dimension that is not named is zero.
	requested ledger.Footprint
	quota     corev1.ResourceQuota
}

func quotaRefusal(err error) (refusal exceeded, overQuota bool) {
	if !apierrors.IsForbidden(err) {
		return refusal, false
	}
	match := exceededQuota.FindStringSubmatch(err.Error())
	if match == nil {
		return refusal, false
	}
	for name, q := range parseAmounts(match[2]) {
		if dimension, ours := dimensions[name]; ours {
			refusal.requested[dimension] = amount(q, dimension)
		}
	}
	refusal.quota.Name, refusal.quota.Status = match[1], corev1.ResourceQuotaStatus{Used: parseAmounts(match[3]), Hard: parseAmounts(match[4])}
	return refusal, true
}

func parseAmounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, "=")
		if q, err := resource.ParseQuantity(value); err == nil {
			list[corev1.ResourceName(name)] = q
		}
	}
	return list
}

// unlisted returns the quota that refused, unless it is among the namespace's. One that
// spans namespaces, as OpenShift's ClusterResourceQuota does, is known by its refusal alone.
func (e *exceeded) unlisted(listed []corev1.ResourceQuota) []corev1.ResourceQuota {
	same := func(q corev1.ResourceQuota) bool {
		for name, hard := range e.quota.Status.Hard {
			if !hard.Equal(q.Status.Hard[name]) {
				return false
			}
		}
		return q.Name == e.quota.Name
	}
	if e.quota.Name == "" || slices.ContainsFunc(listed, same) {
		return nil
	}
	return []corev1.ResourceQuota{e.quota}
}

func amount(q resource.Quantity, dimension ledger.Dimension) int64 {
	if dimension.CPU() {
		return int64(v1alpha1.MillicoresOf(q))
	}
	return int64(v1alpha1.BytesOf(q))
}

func footprint(pod *corev1.Pod) ledger.Footprint {
	options := resourcehelper.PodResourcesOptions{}
	return ledger.FootprintOf(v1alpha1.Size{{
		Requests: sizing.ResourcesOf(resourcehelper.PodRequests(pod, options)),
		Limits:   sizing.ResourcesOf(resourcehelper.PodLimits(pod, options)),
	}})
}

// withSize returns a copy of a pod that has the given size and no status.
func withSize(pod *corev1.Pod, size v1alpha1.Size) *corev1.Pod {
	pod = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: *pod.Spec.DeepCopy()}
	set := func(list corev1.ResourceList, r v1alpha1.Resources) corev1.ResourceList {
		delete(list, corev1.ResourceCPU)
		delete(list, corev1.ResourceMemory)
		merged := sizing.List(r)
		maps.Copy(merged, list)
		return merged
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		if s, ok := sizing.Container(size, c.Name); ok {
			c.Resources.Requests, c.Resources.Limits = set(c.Resources.Requests, s.Requests), set(c.Resources.Limits, s.Limits)
		}
	}
	return pod
}

// inferTrial stands in for the pod that a quota has withheld: the live one, which
// has all that admission adds, at the expected size. The refusal must bear it out.
func (b *batch) inferTrial(ctx context.Context, proof *model.Proof, sent *corev1.Pod, requested ledger.Footprint) (*corev1.Pod, error) {
	live, err := b.livePod(ctx, proof.Pod)
	if err != nil {
		return nil, err
	}
	trial := withSize(FromLivePod(live), proof.Size)
	trial.Spec.Overhead = live.Spec.Overhead
	expected, unchanged := footprint(trial), footprint(withSize(trial, pods.Trim(sent).Size))
	near := func(a, b int64) bool { return math.Abs(float64(a-b)) <= float64(b)*sizing.Rounding }
	proof.Unproven = requested == ledger.Footprint{}
	for dimension, got := range requested {
		switch want := expected[dimension]; {
		case got == 0 || near(got, want):
		case got > want && !near(got, unchanged[dimension]):
			// It may be a boost or a rounding.
			proof.Unproven = true
		default:
			proof.Refusal = model.Hold{
				Reason:  v1alpha1.ReasonPreflightMismatch,
				Message: "a ResourceQuota's refusal shows that a dry run did not get " + sizing.Describe(proof.Size),
			}
		}
	}
	return trial, nil
}

// headroom lists what the replacement would be charged to.
func (b *batch) headroom(ctx context.Context, old *pods.Pod, trial *corev1.Pod, refusal *exceeded) ([]model.Headroom, error) {
	if refusal.quota.Name == "" && b.known.Quotas.none(old.Namespace) {
		return nil, nil
	}
	if b.quotas == nil {
		quotas, err := calls.Do(ctx, b.pace, func(ctx context.Context) (*corev1.ResourceQuotaList, error) {
			return b.client.CoreV1().ResourceQuotas(old.Namespace).List(ctx, metav1.ListOptions{})
		})
		if err != nil {
			return nil, fmt.Errorf("list ResourceQuotas: %w", err)
		}
		b.quotas = quotas
		if len(quotas.Items) > 0 {
			b.floor = b.known.Charged(old.Namespace)
		}
	}
	before := withSize(trial, old.Spec)
	return append(headroom(b.quotas.Items, b.floor, before, trial, refusal.requested),
		headroom(refusal.unlisted(b.quotas.Items), ledger.Footprint{}, before, trial, refusal.requested)...), nil
}

func headroom(quotas []corev1.ResourceQuota, floor ledger.Footprint, old, trial *corev1.Pod, requested ledger.Footprint) []model.Headroom {
	charged := footprint(trial)
	charged = charged.Plus(requested.Beyond(charged))
	var rooms []model.Headroom
	for i := range quotas {
		quota := &quotas[i]
		if !inScope(quota, trial) {
			continue
		}
		var freed ledger.Footprint
		if inScope(quota, old) {
			freed = footprint(old)
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			dimension, ours := dimensions[name]
			if !ours {
				dimension = ledger.Other
				if !chargedFor(trial, name) {
					continue
				}
			}
			// When a pod goes, the quota controller recounts from a cache that may lack
			// the replacement, and status.used stays too low until the next recount.
			used := amount(quota.Status.Used[name], dimension)
			if len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil {
				used = max(used, floor[dimension])
			}
			room := model.Headroom{
				Quota: quota.Name, Resource: string(name), Dimension: dimension,
				Left:   amount(quota.Status.Hard[name], dimension) - used,
				Growth: charged[dimension] - freed[dimension],
				Charge: charged[dimension],
			}
			if !ours && !inScope(quota, old) {
				room.Growth = 1
			}
			rooms = append(rooms, room)
		}
	}
	return rooms
}

func chargedFor(pod *corev1.Pod, name corev1.ResourceName) bool {
	plain := strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
	_, requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(plain)]
	return requests || name == corev1.ResourcePods || name == "count/pods"
}
