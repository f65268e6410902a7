package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// order is annotations to set, or with a nil value to remove.
type order struct {
	done, detail string
	set          map[string]*string
	// starts means that the user expects pods to change, and is told what still holds them.
	starts bool
}

type steerReport struct {
	Object string `json:"object"`
	Result string `json:"result"`
	// StillHeld says why pods do not change all the same.
	StillHeld string `json:"stillHeld,omitempty"`

	detail string
}

func (r steerReport) text(p *page) {
	line := r.Object + " " + r.Result + r.detail
	if r.StillHeld != "" {
		line += ", but " + r.StillHeld
	}
	p.row(line)
}

func (s *invocation) steeringCommands() []*cobra.Command {
	var asked terms
	command := func(verb, short string, o func() order) *cobra.Command {
		return &cobra.Command{
			Use: verb + " (VPA | TYPE/NAME | cluster)", Short: short, Args: cobra.RangeArgs(1, 2),
			RunE: func(cmd *cobra.Command, args []string) error { return s.steer(cmd.Context(), args, o()) },
		}
	}
	pause := command("pause", "Stop disruptions of a workload, a namespace or the cluster", func() order {
		return order{done: "paused", detail: asked.request().Terms(), set: map[string]*string{
			v1alpha1.AnnotationPaused: asked.value(), v1alpha1.AnnotationPausedReason: asked.reason(),
		}}
	})
	asked.addFlags(pause)
	return []*cobra.Command{
		pause,
		command("resume", "End a pause", func() order {
			return order{done: "resumed", set: map[string]*string{v1alpha1.AnnotationPaused: nil, v1alpha1.AnnotationPausedReason: nil}, starts: true}
		}),
		command("reset", "Close an open breaker now, and lift its pin", func() order {
			return order{done: "reset", set: map[string]*string{v1alpha1.AnnotationReset: new(time.Now().UTC().Format(time.RFC3339Nano))}}
		}),
	}
}

func (s *invocation) steer(ctx context.Context, args []string, o order) error {
	r := steerReport{Object: "cluster", Result: o.done, detail: o.detail}
	sub, err := subjectOf(args)
	switch {
	case err != nil:
	case len(args) == 1 && args[0] == "cluster":
		err = s.steerCluster(ctx, o)
	case sub.isNamespace() && o.set[v1alpha1.AnnotationReset] != nil:
		err = errors.New("a namespace's breaker is reset with the cluster's: reset cluster")
	case sub.isNamespace():
		r.Object = "namespace/" + sub.name
		_, err = annotate(ctx, s.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")), sub.name, o)
	default:
		name, err := s.nameVPA(ctx, sub)
		if err != nil {
			return err
		}
		return s.orderVPA(ctx, name, o)
	}
	if err != nil {
		return err
	}
	if o.starts {
		if in, err := s.findInstallation(ctx); err == nil && in.pause().Active(time.Now()) {
			r.StillHeld = "the cluster is paused" + in.pause().Terms()
		}
	}
	return s.print(r)
}

func (s *invocation) orderVPA(ctx context.Context, name string, o order) error {
	key := types.NamespacedName{Namespace: s.namespace, Name: name}
	if _, err := annotate(ctx, s.dynamic.Resource(owner.VPAResource).Namespace(key.Namespace), name, o); apierrors.IsNotFound(err) {
		return noVPA(key)
	} else if err != nil {
		return err
	}
	r := steerReport{Object: "verticalpodautoscaler/" + name, Result: o.done, detail: o.detail}
	if o.starts {
		r.StillHeld = s.whatHolds(ctx, key)
	}
	return s.print(r)
}

// whatHolds says nothing if it cannot tell: the order has been given by then.
func (s *invocation) whatHolds(ctx context.Context, key types.NamespacedName) string {
	a, err := s.newAssessor(ctx, wants{})
	if err != nil {
		return ""
	}
	w, err := a.assess(ctx, key, nil)
	if err != nil {
		return ""
	}
	switch st := a.standing(w); {
	case w.Paused():
		return w.Pause().Message
	case st.Activity == unwatched, st.Activity == decide.NewPodsOnly:
		return st.Detail
	case decide.Routine(st.Reason), st.Reason == v1alpha1.ReasonHeld && w.TakenBack() && st.Pinned == nil, st.Reason == "":
		return ""
	case st.State == v1alpha1.StateOpen:
		return "its breaker is open: " + st.Message
	default:
		return st.Message
	}
}

// steerCluster creates the cluster's object to carry a pause, and removes it after.
func (s *invocation) steerCluster(ctx context.Context, o order) error {
	in, err := s.findInstallation(ctx)
	if err != nil {
		return err
	}
	if in.namespace == "" {
		return errors.New("the updater's namespace cannot be found; give --updater-namespace")
	}
	client := s.dynamic.Resource(v1alpha1.Resource).Namespace(in.namespace)
	if o.set[v1alpha1.AnnotationPaused] != nil {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.Kind))
		object.SetName(v1alpha1.ClusterName)
		set := map[string]string{}
		for key, value := range o.set {
			if value != nil {
				set[key] = *value
			}
		}
		object.SetAnnotations(set)
		_, err := client.Create(ctx, object, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			_, err = annotate(ctx, client, v1alpha1.ClusterName, o)
		}
		if err != nil {
			return fmt.Errorf("write the cluster's EvictionBreaker in namespace %s: %w", in.namespace, err)
		}
		return nil
	}
	object, err := annotate(ctx, client, v1alpha1.ClusterName, o)
	if err == nil && isEmpty(object) {
		err = client.Delete(ctx, object.GetName(), *metav1.NewRVDeletionPrecondition(object.GetResourceVersion()))
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func isEmpty(breaker *unstructured.Unstructured) bool {
	status, _, _ := unstructured.NestedMap(breaker.Object, "status")
	return len(status) == 0 && len(breaker.GetAnnotations()) == 0
}

func annotate(ctx context.Context, client dynamic.ResourceInterface, name string, o order) (*unstructured.Unstructured, error) {
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": o.set}})
	if err != nil {
		return nil, fmt.Errorf("encode a patch: %w", err)
	}
	return client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl-vpa-breaker"})
}
