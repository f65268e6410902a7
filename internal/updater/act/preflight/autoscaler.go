package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const (
	// karpenterPool is on the nodes of an autoscaler that makes them to measure.
	karpenterPool = "karpenter.sh/nodepool"
	// AutoscalerStatus is the ConfigMap in kube-system where the cluster autoscaler lists its node groups.
	AutoscalerStatus = "cluster-autoscaler-status"
)

// oneSize lists the labels whose value stands for nodes of a single size.
var oneSize = []string{
	corev1.LabelInstanceTypeStable, corev1.LabelInstanceType,
	"eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool", "agentpool",
}

// twin is what an autoscaler would add beside a node. Local storage has labels of its own for a node's name.
func (n *node) twin() *node {
	next := *n
	next.name, next.labels = "twin of "+n.name, map[string]string{}
	maps.Copy(next.labels, n.labels)
	maps.DeleteFunc(next.labels, func(key, value string) bool { return key == corev1.LabelHostname || value == n.name })
	return &next
}

// larger is a twin of another size, and so of another type and pool.
func (n *node) larger(kinds map[string]string) *node {
	next := n.twin()
	maps.DeleteFunc(next.labels, func(key, _ string) bool { return slices.Contains(oneSize, key) })
	maps.Copy(next.labels, kinds)
	return next
}

// untriedKinds returns a type and a pool of nodes that a pod's affinity allows, and that none of these nodes is of.
func untriedKinds(pod *corev1.Pod, nodes []*node) map[string]string {
	kinds := map[string]string{}
	affinity := ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	for _, term := range ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms {
		for _, e := range term.MatchExpressions {
			if e.Operator != corev1.NodeSelectorOpIn || !slices.Contains(oneSize, e.Key) {
				continue
			}
			for _, value := range e.Values {
				if !slices.ContainsFunc(nodes, func(n *node) bool { return n.labels[e.Key] == value }) {
					kinds[e.Key] = value
				}
			}
		}
	}
	return kinds
}

// nodesGrow reports whether an autoscaler may add a node that is larger than any of those that a pod may use.
func (b *batch) nodesGrow(ctx context.Context, usable []*node, pod *corev1.Pod, volumes []*corev1.PersistentVolume) (bool, error) {
	var fresh []*node
	untried := untriedKinds(pod, usable)
	for _, n := range usable {
		fresh = append(fresh, n.larger(untried))
	}
	if fresh = usableBy(reaching(fresh, volumes), pod); fresh == nil {
		return false, nil
	}
	if slices.ContainsFunc(fresh, func(n *node) bool { return n.labels[karpenterPool] != "" }) {
		return true, nil
	}
	switch status, err := get(ctx, b, b.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get, AutoscalerStatus); {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read the cluster autoscaler's status: %w", err)
	default:
		return hasEmptyGroup(status.Data["status"]), nil
	}
}

// hasEmptyGroup reports whether the cluster autoscaler may add to a group that has no node, and so no known size.
func hasEmptyGroup(text string) bool {
	type group struct {
		Health struct {
			NodeCounts struct{ Registered struct{ Total int } }
			MaxSize    int
		}
	}
	var status struct{ NodeGroups []group }
	return yaml.Unmarshal([]byte(text), &status) == nil && slices.ContainsFunc(status.NodeGroups, func(g group) bool {
		return g.Health.NodeCounts.Registered.Total == 0 && g.Health.MaxSize > 0
	})
}
