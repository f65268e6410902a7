package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

type historyReport struct {
	Namespace string `json:"namespace"`
	VPA       string `json:"vpa"`
	// Changes has the oldest first.
	Changes []v1alpha1.Change `json:"changes"`
}

func (s *invocation) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history (VPA | TYPE/NAME)", Short: "List a workload's last changes of size, and what came of them", Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			vpa, err := s.readVPA(cmd.Context(), args)
			if err != nil {
				return err
			}
			changes, err := s.historyOf(cmd.Context(), vpa)
			if err != nil {
				return err
			}
			return s.print(historyReport{vpa.GetNamespace(), vpa.GetName(), append([]v1alpha1.Change{}, changes...)})
		},
	}
}

func (s *invocation) historyOf(ctx context.Context, vpa *unstructured.Unstructured) ([]v1alpha1.Change, error) {
	objects, err := s.breakers(ctx, vpa.GetNamespace(), metav1.ObjectNameField+"="+vpa.GetName())
	switch {
	case apierrors.IsNotFound(err):
		return nil, errors.New("vpa-breaker is not installed, so no change is on record; plan shows what it would do")
	case err != nil:
		return nil, fmt.Errorf("list EvictionBreakers: %w", err)
	case len(objects) == 0:
		return nil, nil
	case objects[0].Damage != "":
		return nil, errors.New(objects[0].Damage)
	default:
		return objects[0].Status.History, nil
	}
}

func (r historyReport) text(p *page) {
	if len(r.Changes) == 0 {
		p.row(fmt.Sprintf("No change of size is on record for VPA %s in the last 15 days.", r.VPA))
		return
	}
	p.row("TIME", "FROM", "TO", "ROAD", "OUTCOME", "EVIDENCE")
	for _, c := range r.Changes {
		evidence := c.Evidence
		if c.Reason != "" {
			evidence = string(c.Reason) + ": " + evidence
		}
		p.row(c.At.UTC().Format(time.RFC3339), cmp.Or(c.From, "-"), c.To, string(c.Road), string(c.Outcome), cmp.Or(evidence, "-"))
	}
}
