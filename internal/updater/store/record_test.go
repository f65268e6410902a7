package store

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/due"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/verify"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// samples are objects as a release stored them. Add to them; never edit one.
func samples(tb testing.TB) map[string][]byte {
	tb.Helper()
	paths, err := filepath.Glob("testdata/*/*.json")
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no samples: %v", err)
	}
	all := map[string][]byte{}
	for _, path := range paths {
		if all[path], err = os.ReadFile(path); err != nil {
			tb.Fatal(err)
		}
	}
	return all
}

func TestStoredSamplesOpenWhole(t *testing.T) {
	for path, raw := range samples(t) {
		o := Decode(&metav1.ObjectMeta{}, raw)
		var stored, again struct {
			Status json.RawMessage `json:"status"`
		}
		written, err := absent(o.Key).Encode(nil, &o.Status)
		if err := errors.Join(err, json.Unmarshal(raw, &stored), json.Unmarshal(written, &again)); err != nil {
			t.Fatal(err)
		}
		if o.Damage != "" || !jsonpatch.Equal(again.Status, stored.Status) {
			t.Errorf("%s: damage %q, written again as %s", path, o.Damage, again.Status)
		}
	}
}

// The first release takes any other cause for damage.
func TestACauseIsStoredAsOneThatTheFirstReleaseKnows(t *testing.T) {
	known := []v1alpha1.Reason{v1alpha1.ReasonOOMKilled, v1alpha1.ReasonCrashLoop, v1alpha1.ReasonNeverReady, v1alpha1.ReasonUnschedulable}
	for _, cause := range verify.Reasons() {
		status := v1alpha1.Status{Breaker: v1alpha1.Breaker{Cause: cause, OpenedAt: metav1.Now(), RetryAt: metav1.Now()}}
		model.Summarize(&status, model.Hold{}, time.Now())
		raw, err := mergePatch(&v1alpha1.Status{}, &v1alpha1.EvictionBreaker{Status: status})
		var stored v1alpha1.EvictionBreaker
		if err := errors.Join(err, json.Unmarshal(raw, &stored)); err != nil || !slices.Contains(known, stored.Status.Breaker.Cause) {
			t.Errorf("%s is stored as %s: %v", cause, raw, err)
		}
		if o := Decode(&metav1.ObjectMeta{}, raw); o.Status.Breaker.Cause != cause {
			t.Errorf("%s is read as %q: %s", cause, o.Status.Breaker.Cause, o.Damage)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for status, want := range map[string]string{
		`{"format":2,"breaker":"anything"}`:                                 "newer release",
		`{"format":1,"breaker":{"retryAt":"soon"}}`:                         "soon",
		`{"format":1,"breaker":{"retryAt":"2026-01-01T00:00:00Z"}}`:         "all or none",
		`{"format":1,"pin":{"size":[{"name":"a","requests":{"cpu":"x"}}]}}`: "quantities",
		`{"format":1,"pin":{"size":[{"name":"a"}]}}`:                        "open breaker",
		`{"format":1,"disruptions":[{"pod":"a"}]}`:                          "lacks",
	} {
		if got := Decode(&metav1.ObjectMeta{}, []byte(`{"status":`+status+`}`)).Damage; !strings.Contains(got, want) {
			t.Errorf("%s: damage is %q, want it to mention %q", status, got, want)
		}
	}
}

func TestUnknownFieldsOutliveAWrite(t *testing.T) {
	raw := []byte(`{"metadata":{},"status":{"format":1,"state":"Closed","later":1,"breaker":{"trips":1,"extra":2}}}`)
	o := Decode(&metav1.ObjectMeta{}, raw)
	patch, err := mergePatch(&o.Status, &v1alpha1.EvictionBreaker{Status: v1alpha1.Status{Format: 1, Breaker: v1alpha1.Breaker{Trips: 2}}})
	if err != nil {
		t.Fatal(err)
	}
	got, err := jsonpatch.MergePatch(raw, patch)
	if want := `{"metadata":{},"status":{"format":1,"later":1,"breaker":{"trips":2,"extra":2}}}`; err != nil || !o.shared || !jsonpatch.Equal(got, []byte(want)) {
		t.Errorf("got %s (%v), shared %v", got, err, o.shared)
	}
}

var fieldName = regexp.MustCompile(`"\w+":`)

// Whatever is stored is either named as damaged, or leads to a state that is not.
func FuzzStoredState(f *testing.F) {
	for _, raw := range samples(f) {
		f.Add(raw)
		// Random bytes seldom hit a name, so each field is also taken away in turn.
		for _, name := range fieldName.FindAllIndex(raw, -1) {
			f.Add(slices.Concat(raw[:name[0]], []byte(`"unknown":`), raw[name[1]:]))
		}
	}
	cfg, now := model.Defaults(), time.Date(2026, 1, 1, 0, 1, 0, 0, time.UTC)
	vpa := &vpav1.VerticalPodAutoscaler{}
	f.Fuzz(func(t *testing.T, raw []byte) {
		o := Decode(&metav1.ObjectMeta{}, raw)
		if o.Damage != "" {
			return
		}
		state := model.Resume(&cfg, &o.Status, now)
		state.Claim()
		next := decide.Step(&cfg, &model.Snapshot{Workload: model.Workload{
			VPA: vpa, Judge: due.NewJudge(vpa, sizing.Limits{}), Groups: map[types.UID]model.Group{"set-uid": {Desired: 2}},
			Pods: []*pods.Pod{{UID: "new-uid", Owner: pods.Owner{UID: "set-uid"}, Ready: true}},
		}}, &state, model.Result{}, now)
		if err := validate(&next.State.Stored); err != nil {
			t.Errorf("a step has damaged the state: %v", err)
		}
	})
}
