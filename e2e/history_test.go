package e2e

import (
	"encoding/json"
	"fmt"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

// listedChange is a change as the plugin prints it, whatever the record holds.
type listedChange struct{ At, From, To, Road, Outcome, Reason, Evidence string }

// listedChanges returns the workload's history. An empty path means this commit's plugin.
func listedChanges(s *scenario.Scenario, plugin string, w *scenario.Workload) []listedChange {
	s.T.Helper()
	if plugin == "" {
		var err error
		plugin, err = tools.Build(s.T.Context(), tools.Plugin)
		s.Must(err)
	}
	output, err := proc.Output(s.T.Context(), "", plugin, "history", w.Name, "-n", w.Namespace, "-o", "json", "--kubeconfig", s.Cluster.Kubeconfig, "--cache-dir", s.Dir)
	s.Must(err)
	var report struct{ Changes []listedChange }
	s.Must(json.Unmarshal([]byte(output), &report))
	return report.Changes
}

// historyIsSettled checks that the workload's history has a change, and none that is still watched.
func historyIsSettled(s *scenario.Scenario, w *scenario.Workload) func() error {
	return func() error {
		changes := listedChanges(s, "", w)
		for _, c := range changes {
			if c.Outcome == "OnProbation" {
				return fmt.Errorf("%s is on probation", w.Name)
			}
		}
		return expect(len(changes) > 0, "%s has no history", w.Name)
	}
}
