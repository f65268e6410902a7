package record

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func size(cpu string) string { return `"size":[{"name":"app","requests":{"cpu":"` + cpu + `"}}]` }

var approved = `"format":2,"approved":{"target":"Deployment/web",` + size("1") + `}`

func offered(attempt int, terms string) string {
	return fmt.Sprintf(`%s,"offer":{"attempt":%d,%s%s}`, approved, attempt, terms, size("2"))
}

func read(status string, before *Serving) *Serving {
	return Read([]byte(`{"status":{`+status+`}}`), before)
}

func web() *vpav1.VerticalPodAutoscaler {
	return &vpav1.VerticalPodAutoscaler{Spec: vpav1.VerticalPodAutoscalerSpec{TargetRef: &autoscalingv1.CrossVersionObjectReference{Kind: "Deployment", Name: "web"}}}
}

const recommendation, template = "the recommendation", "the template's"

func words(g Grant) string {
	switch {
	case g.Size == nil:
		return recommendation
	case g.Size.Size == nil:
		return template
	default:
		return g.Size.Size[0].Requests.CPU.String()
	}
}

func TestWhatARecordGives(t *testing.T) {
	for name, tc := range map[string]struct{ status, fresh, known string }{
		"an approved size":               {approved, "1", "1"},
		"an offer":                       {offered(1, ""), "2", "2"},
		"no size":                        {`"format":2`, template, template},
		"an offer and nothing else":      {`"format":2,"offer":{"attempt":1,` + size("2") + `}`, template, template},
		"another target":                 {`"format":2,"approved":{"target":"Deployment/db",` + size("1") + `}`, template, template},
		"damage elsewhere":               {`"breaker":7,` + approved, "1", "1"},
		"an offer beside damage":         {`"disruptions":"x",` + offered(1, ""), "1", "1"},
		"an offer beside nonsense":       {`"breaker":{"trips":-1},` + offered(1, ""), "1", "1"},
		"an offer beside an absurd size": {`"proven":{` + size("1e-999") + `},` + offered(1, ""), "1", "1"},
		"a limit, and growth since":      {`"format":1,"history":[{"from":"app 1/1Gi","to":"app 2/1Gi"}],"policyPin":{"cause":"Limited",` + size("1") + `}`, "2", "2"},
		"a damaged size":                 {`"format":2,"approved":{` + size("lots") + `}`, template, "3"},
		"an absurd size":                 {`"format":2,"approved":{` + size("1e-999") + `}`, template, "3"},
		"an absurd pin":                  {`"format":1,"pin":{` + size("1e-999") + `}`, template, "3"},
		"a newer format":                 {`"format":3,"approved":{` + size("1") + `},"offer":{"attempt":1,` + size("2") + `}`, "1", "1"},
		"one that is all new":            {`"format":3,"sizes":[]`, template, "3"},
		"a pin, however old":             {`"format":1,"pin":{"expires":"2020-01-01T00:00:00Z",` + size("1") + `}`, "1", "1"},
		"the pin in force":               {`"format":1,"policyPin":{` + size("2") + `},"closedPin":{` + size("1") + `}`, "1", "1"},
	} {
		last := read(`"format":2,"approved":{`+size("3")+`}`, nil)
		for before, want := range map[*Serving]string{nil: tc.fresh, last: tc.known} {
			if got := words(read(tc.status, before).Grant(web(), Pod{}, true, now)); got != want {
				t.Errorf("%s, read before: %v: got %s, want %s", name, before != nil, got, want)
			}
		}
	}
}

func TestWhoTakesAnOffer(t *testing.T) {
	dry, own, other := Pod{DryRun: true}, Pod{Seat: "web-0"}, Pod{Seat: "web-1"}
	for name, tc := range map[string]struct {
		terms string
		pods  []Pod
		want  string
	}{
		"one pod":               {"", []Pod{{}, {}, {}}, "211"},
		"dry runs take nothing": {"", []Pod{dry, dry, {}, dry}, "2221"},
		"only its seat":         {`"seat":"web-0",`, []Pod{other, {}, own, own}, "1121"},
		"its seat, repeatedly":  {`"seat":"web-0","repeats":true,`, []Pod{own, other, own}, "212"},
		"until its end":         {`"until":"2030-01-01T00:00:01Z",`, []Pod{{}}, "2"},
		"none after that":       {`"until":"2029-12-31T23:59:59Z","repeats":true,`, []Pod{dry, {}}, "11"},
	} {
		var s *Serving
		var got string
		for _, pod := range tc.pods {
			// Every write of the record is read afresh.
			s = read(offered(1, tc.terms), s)
			got += words(s.Grant(web(), pod, true, now))
		}
		if got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestEachAttemptReachesOnePodOfAScaleUp(t *testing.T) {
	var s *Serving
	for attempt := 1; attempt <= 3; attempt++ {
		s = read(offered(attempt, ""), s)
		var canaries atomic.Int32
		var pods sync.WaitGroup
		for range 50 {
			pods.Go(func() {
				if s.Grant(web(), Pod{}, true, now).Mark == fmt.Sprint(annotations.GivenCanary, attempt) {
					canaries.Add(1)
				}
			})
		}
		if pods.Wait(); canaries.Load() != 1 {
			t.Errorf("attempt %d has %d canaries", attempt, canaries.Load())
		}
	}
}

func TestAnOfferStaysSpentThroughDamage(t *testing.T) {
	s := read(offered(1, ""), nil)
	s.Grant(web(), Pod{}, true, now)
	if got := words(read(offered(1, ""), read(`"format":"two"`, s)).Grant(web(), Pod{}, true, now)); got != "1" {
		t.Errorf("a second pod gets %s", got)
	}
}

func TestPeopleStopAnOfferWithNoUpdater(t *testing.T) {
	for _, annotation := range [][2]string{
		{v1alpha1.AnnotationHold, "true"}, {v1alpha1.AnnotationHold, "ture"}, {v1alpha1.AnnotationHold + "d", "true"}, {v1alpha1.AnnotationRollback, "true"},
	} {
		s, vpa := read(offered(1, ""), nil), web()
		vpa.Annotations = map[string]string{annotation[0]: annotation[1]}
		if during, after := words(s.Grant(vpa, Pod{}, true, now)), words(s.Grant(web(), Pod{}, true, now)); during != "1" || after != "2" {
			t.Errorf("%v: a pod gets %s, and one without it %s", annotation, during, after)
		}
	}
}

func TestWhenNoRecordDecides(t *testing.T) {
	var none *Serving
	if before, after := words(none.Grant(web(), Pod{}, false, now)), words(none.Grant(web(), Pod{}, true, now)); before != recommendation || after != template {
		t.Errorf("with no record: %s before an updater has run, and %s after", before, after)
	}
	off := web()
	off.Spec.UpdatePolicy = &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeOff)}
	if got := read(offered(1, ""), nil).Grant(off, Pod{}, true, now); got != (Grant{}) {
		t.Errorf("in mode Off: %+v", got)
	}
}
