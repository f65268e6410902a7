package annotations

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func TestRead(t *testing.T) {
	for _, tc := range []struct {
		place      Place
		key, value string
		want       Controls
	}{
		{OnVPA, "vpa-breaker.io/paused", " True\n", Controls{Pause: Request{On: true}}},
		{OnVPA, "VPA-Breaker.io/Paused", "true", Controls{Pause: Request{On: true}}},
		{OnVPA, "vpa-breaker.io/paused", "FALSE", Controls{}},
		{OnVPA, "vpa-breaker.io/skip-preflight", "true", Controls{SkipPreflight: true}},
		{OnVPA, "vpa-breaker.io/reset", " monday ", Controls{Reset: "monday"}},
		{OnVPA, "example.com/paused", "maybe", Controls{}},
		{OnVPA, "vpa-breaker.io/paused", "yes", Controls{Mistake: `is "yes"; use "true" or "false"`}},
		{OnVPA, "vpa-breaker.io/paused", "", Controls{Mistake: `is ""`}},
		{OnVPA, "vpa-breaker.io/pause", "true", Controls{Mistake: "use vpa-breaker.io/paused"}},
		{OnVPA, "vpa-breaker/paused", "true", Controls{Mistake: "use vpa-breaker.io/paused"}},
		{OnVPA, "vpa.breaker.io/paused", "true", Controls{Mistake: "use vpa-breaker.io/paused"}},
		{OnVPA, "vpa-breaker.io/paused", "2026-12-01 09:00:00+01:00", Controls{Pause: Request{On: true, Until: time.Date(2026, 12, 1, 8, 0, 0, 0, time.UTC)}}},
		{OnVPA, "vpa-breaker.io/hold", "2026-12-01t08:00:00z", Controls{Hold: Request{On: true, Until: time.Date(2026, 12, 1, 8, 0, 0, 0, time.UTC)}}},
		{OnVPA, "vpa-breaker.io/hold", "24h", Controls{Mistake: "or its end"}},
		{OnVPA, "vpa-breaker.io/hold-reason", " 100% {{ sure }} ", Controls{Hold: Request{Reason: "100% {{ sure }}"}}},
		{OnVPA, "vpa-breaker.io/rollback", "TRUE", Controls{Rollback: Previous}},
		{OnVPA, "vpa-breaker.io/rollback", "false", Controls{}},
		{OnVPA, "vpa-breaker.io/rollback", "app 1/1Gi", Controls{Rollback: "app 1/1Gi"}},
		{OnNamespace, "vpa-breaker.io/hold", "true", Controls{Mistake: "not known here"}},
		{OnNamespace, "vpa-breaker.io/reset", "1", Controls{Mistake: "not known here"}},
		{OnPod, "vpa-breaker.io/do-not-disrupt", "true", Controls{DoNotDisrupt: true}},
		{OnPod, "karpenter.sh/do-not-disrupt", "30m", Controls{DoNotDisrupt: true}},
		{OnPod, "karpenter.sh/do-not-disrupt", "false", Controls{}},
		{OnPod, "cluster-autoscaler.kubernetes.io/safe-to-evict", "False", Controls{DoNotDisrupt: true}},
		{OnPod, "cluster-autoscaler.kubernetes.io/safe-to-evict", "true", Controls{}},
		{OnPod, "vpa-breaker.io/pinned", "true", Controls{Mistake: "not known here"}},
	} {
		got := Read(tc.place, map[string]string{tc.key: tc.value})
		if tc.want.Mistake != "" && strings.Contains(got.Mistake, tc.want.Mistake) {
			got.Mistake = tc.want.Mistake
		}
		if got != tc.want {
			t.Errorf("%s=%q: got %+v, want %+v", tc.key, tc.value, got, tc.want)
		}
	}
}

func TestOnlyWhatWouldAskForSomethingIsMisplaced(t *testing.T) {
	for key, want := range map[string]string{
		"vpa-breaker.io/paused": "of the VPA", "vpa.breaker.io/Reset": "of the VPA", "vpa-breaker.io/do-not-disrupt": "of the pod template",
		"vpa-breaker": "", "vpa-breaker.io/tier": "", "example.com/paused": "",
	} {
		set := map[string]string{key: "true"}
		for _, got := range []string{Misplaced(set, nil), Misplaced(nil, set)} {
			if !strings.HasSuffix(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: got %q", key, got)
			}
		}
		if got := ReadWith(OnVPA, nil, set).Mistake; (got == "") != (want == "") {
			t.Errorf("the label %s: got %q", key, got)
		}
	}
}

// Whatever is written in the pause annotation, only a plain "false" is read as neither a pause nor a mistake.
func FuzzRead(f *testing.F) {
	for _, value := range []string{"true", " FALSE ", "0", "", "fals\xff", strings.Repeat("x", 5000)} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := Read(OnVPA, map[string]string{v1alpha1.AnnotationPaused: value})
		if goesOn := !got.Pause.On && got.Mistake == ""; goesOn != strings.EqualFold(strings.TrimSpace(value), "false") {
			t.Errorf("%q gives %+v", value, got)
		}
		if len(got.Mistake) > 1000 || !utf8.ValidString(got.Mistake) || strings.ContainsAny(got.Mistake, "\r\n") {
			t.Errorf("%q gives a message that is not one short line: %q", value, got.Mistake)
		}
	})
}
