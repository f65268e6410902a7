package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// holdCommands choose one workload's size. Each sets or removes all three annotations, so none is left over.
func (s *invocation) holdCommands() []*cobra.Command {
	var asked terms
	var to string
	command := func(verb, short string, orderFor func(context.Context, *unstructured.Unstructured) (order, error)) *cobra.Command {
		return &cobra.Command{
			Use: verb + " (VPA | TYPE/NAME)", Short: short, Args: cobra.RangeArgs(1, 2),
			RunE: func(cmd *cobra.Command, args []string) error {
				if sub, _ := subjectOf(args); sub.isNamespace() {
					return errors.New(verb + " takes one workload; for a namespace, use pause or a ResizePolicy's freeze")
				}
				vpa, err := s.readVPA(cmd.Context(), args)
				if err != nil {
					return err
				}
				o, err := orderFor(cmd.Context(), vpa)
				if err != nil {
					return err
				}
				return s.orderVPA(cmd.Context(), vpa.GetName(), o)
			},
		}
	}
	set := func(hold, rollback *string) map[string]*string {
		return map[string]*string{v1alpha1.AnnotationHold: hold, v1alpha1.AnnotationRollback: rollback, v1alpha1.AnnotationHoldReason: asked.reason()}
	}
	rollback := command("rollback", "Go back to the previous size, and hold it until release", func(ctx context.Context, vpa *unstructured.Unstructured) (order, error) {
		size, err := s.earlierSize(ctx, vpa, cmp.Or(to, annotations.Previous))
		return order{done: "rolling back", detail: " to " + size, set: set(nil, &size), starts: true}, err
	})
	rollback.Flags().StringVar(&to, "to", "", "Another size that history lists, such as 'app 500m/512Mi'.")
	asked.addReason(rollback)
	hold := command("hold", "Keep today's size, for new pods too", func(_ context.Context, vpa *unstructured.Unstructured) (order, error) {
		return order{done: "held", detail: asked.request().Terms(), set: set(asked.value(), nil)}, checkNotOff(vpa)
	})
	asked.addFlags(hold)
	release := command("release", "End a hold or a rollback", func(context.Context, *unstructured.Unstructured) (order, error) {
		return order{done: "released", set: set(nil, nil), starts: true}, nil
	})
	return []*cobra.Command{rollback, hold, release}
}

func checkNotOff(vpa *unstructured.Unstructured) error {
	if mode, _, _ := unstructured.NestedString(vpa.Object, "spec", "updatePolicy", "updateMode"); mode == string(vpav1.UpdateModeOff) {
		return fmt.Errorf("VPA %s is in mode Off, so new pods get their template's size; change that, or the mode", vpa.GetName())
	}
	return nil
}

// earlierSize names the size, so that the annotation means the same after further changes.
func (s *invocation) earlierSize(ctx context.Context, vpa *unstructured.Unstructured, asked string) (string, error) {
	history, err := s.historyOf(ctx, vpa)
	if err = cmp.Or(err, checkNotOff(vpa)); err != nil {
		return "", err
	}
	size, err := record.EarlierSize(history, asked)
	switch {
	case errors.Is(err, record.ErrNoEarlierSize):
		return "", fmt.Errorf("%w for VPA %s; to keep today's, run: kubectl vpa-breaker hold -n %s %[2]s", err, vpa.GetName(), vpa.GetNamespace())
	case err != nil:
		return "", fmt.Errorf("%w; see its sizes with: kubectl vpa-breaker history -n %s %s", err, vpa.GetNamespace(), vpa.GetName())
	default:
		return sizing.Describe(size), nil
	}
}
