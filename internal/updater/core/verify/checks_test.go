package verify

import (
	"testing"
	"time"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
)

func TestACheckBlamesOnlyWhatTheOldSizeDoesNotSuffer(t *testing.T) {
	good, bad, worse := model.Reading{Value: 0.5}, model.Reading{Value: 2}, model.Reading{Value: 9}
	none, failure := model.Reading{Problem: "no data", Empty: true}, model.Reading{Problem: "timeout"}
	for _, c := range []struct {
		name     string
		new, old model.Reading
		gone     bool
		shared   []string
		want     model.CheckVerdict
	}{
		{name: "at the limit", new: model.Reading{Value: 1}, old: failure, want: model.ChecksPassed},
		{name: "only the new size fails", new: bad, old: good, want: model.ChecksFailed},
		{name: "both fail alike", new: bad, old: bad, want: model.ChecksPassed},
		{name: "both fail, and the new one less", new: bad, old: worse, want: model.ChecksPassed},
		{name: "both fail, and the new one more", new: worse, old: bad, want: model.ChecksUnanswered},
		{name: "no data", new: none, old: good, want: model.ChecksUnanswered},
		{name: "an error", new: failure, old: good, want: model.ChecksUnanswered},
		{name: "no data on old pods that run", new: bad, old: none, want: model.ChecksUnanswered},
		{name: "no data on one that has gone", new: bad, old: none, gone: true, want: model.ChecksUnanswered},
		{name: "an error about one that has gone", new: bad, old: failure, gone: true, want: model.ChecksUnanswered},
		{name: "it failed before the change", new: bad, old: bad, gone: true, want: model.ChecksPassed},
		{name: "it failed at both when the last old pod went", new: bad, old: good, gone: true, shared: []string{"errors"}, want: model.ChecksPassed},
	} {
		// A second check that passes changes nothing.
		asked := model.Survey{Occasion: model.AfterSoak, Checks: []policy.Check{{Name: "errors", Max: 1}, {Name: "other", Max: 1}}, New: []string{"new"}, Old: []string{"old"}}
		if c.gone {
			asked.OldAt = time.Unix(1, 0)
		}
		got := Weigh(model.Checked{Asked: asked, Shared: c.shared}, []model.Comparison{{New: c.new, Old: c.old}, {New: good}})
		if got.Verdict != c.want || (got.Why == "") != (c.want == model.ChecksPassed) {
			t.Errorf("%s: got %v, %q", c.name, got.Verdict, got.Why)
		}
	}
}
