package owner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
)

const (
	selectsWeb = `spec: {selector: {matchLabels: {app: web}}}`
	underWeb   = `ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]`
	replicaSet = "/apis/apps/v1/namespaces/a/replicasets/web-1"
	scaleOfWeb = `{spec: {replicas: 3}, status: {selector: app=web}}`
)

var (
	webPod    = labels.Set{"app": "web"}
	webSet    = NewRef("a", "apps/v1", ReplicaSet, "web-1")
	webWidget = NewRef("a", "example.test/v1", "Widget", "web")
)

func (s *apiServer) vpa(namespace, name string, year int, target, more string) *vpav1.VerticalPodAutoscaler {
	s.send("ADDED", "VerticalPodAutoscaler", fmt.Sprintf(`namespace: %s, name: %s, creationTimestamp: "%d-01-01T00:00:00Z"`, namespace, name, year),
		fmt.Sprintf(`spec: {targetRef: {%s}, %s}`, target, more))
	return s.VPA(namespace, name)
}

func (s *apiServer) widgetVPA(namespace, name string) *vpav1.VerticalPodAutoscaler {
	return s.vpa(namespace, name, 2020, "apiVersion: example.test/v1, kind: Widget, name: "+name, "")
}

func (s *apiServer) installCRDs() {
	s.answer("/apis/example.test", reply{yaml: `{versions: [{version: v1}]}`})
	s.answer("/apis/example.test/v1", reply{yaml: `{resources: [{name: widgets, kind: Widget, namespaced: true}, {name: widgets/scale, kind: Scale}, ` +
		`{name: apps, kind: App, namespaced: true}, {name: sets, kind: StatefulSet, namespaced: true}, {name: sets/scale, kind: Scale}]}`})
}

func scalePath(namespace, name string) string {
	return "/apis/example.test/v1/namespaces/" + namespace + "/widgets/" + name + "/scale"
}

func (s *apiServer) deployment() {
	s.send("ADDED", Deployment, "namespace: a, name: web", selectsWeb)
	s.vpa("a", "web", 2020, "kind: Deployment, name: web", "")
}

// outcome is the VPA's name, or the problem.
func outcome(vpa *VPA, err error) string {
	if vpa != nil {
		return vpa.Name
	}
	return map[Problem]string{0: "none", Misconfigured: "misconfigured", NotRead: "not read", ReadFailing: "failing", Broken: "broken"}[ProblemOf(err)]
}

func (s *apiServer) resolve(ref Ref, pod labels.Set) string {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	defer cancel()
	return outcome(s.Resolve(ctx, ref, pod))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s *apiServer) expectReads(what string, want int) {
	s.t.Helper()
	if reads, _ := s.take(); len(reads) != want {
		s.t.Errorf("%s: read %q, want %d reads", what, reads, want)
	}
}

func scenario(t *testing.T, run func(*testing.T, *apiServer)) {
	synctest.Test(t, func(t *testing.T) { run(t, startServer(t)) })
}

func TestOldestActiveVPAOnTheTopmostControllerWins(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.deployment()
		s.send("ADDED", ReplicaSet, "namespace: a, name: web-1, "+underWeb, selectsWeb)
		s.vpa("a", "idle", 2001, "kind: Deployment, name: web", `updatePolicy: {updateMode: "Off"}`)
		low := s.vpa("a", "low", 2001, "kind: ReplicaSet, name: web-1", "")
		damaged := s.vpa("a", "damaged", 2001, "kind: Deployment, name: web", `resourcePolicy: {containerPolicies: [{maxAllowed: {cpu: "1e-999999999x"}}]}`)
		expect(t, "first", outcome(s.Match(webSet, webPod)), "web")
		expect(t, "other labels", outcome(s.Match(webSet, labels.Set{})), "none")
		for vpa, cause := range map[*vpav1.VerticalPodAutoscaler]string{low: "topmost", damaged: "out of range"} {
			if _, err := s.Target(vpa); ProblemOf(err) != Misconfigured || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: %v", vpa.Name, err)
			}
		}

		s.take()
		older := s.vpa("a", "older", 2010, "apiVersion: apps.k8s.io/v9, kind: Deployment, name: web", "")
		expect(t, "older, with a wrong apiVersion", outcome(s.Match(webSet, webPod)), "older")
		reads, woken := s.take()
		expect(t, "woken", fmt.Sprint(slices.Sorted(maps.Keys(woken))), "[idle older web]")
		expect(t, "reads", len(reads), 0)
		all, _ := s.Controllers(older)
		expect(t, "controllers", len(all), 2)
		expect(t, "VPAs over the pod", len(s.VPAsOver(webSet)), 4)
		s.send("DELETED", "VerticalPodAutoscaler", "namespace: a, name: older", "spec: {}")
		s.take()
		expect(t, "deleted", fmt.Sprint(s.deleted), "[older]")
	})
}

func TestLimitsFollowLimitRanges(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.deployment()
		s.take()
		s.send("ADDED", "LimitRange", "namespace: a, name: r", `spec: {limits: [{type: Container, max: {cpu: 2}}]}`)
		_, woken := s.take()
		expect(t, "max", s.Limits("a").Container.Max.Cpu().String(), "2")
		expect(t, "woken", woken["web"], true)
		s.send("DELETED", "LimitRange", "namespace: a, name: r", "spec: {}")
		expect(t, "deleted", s.Limits("a"), s.Limits("elsewhere"))
	})
}

func TestMissGetsOneSharedRead(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		expect(t, "no VPA in the namespace", s.resolve(webSet, webPod), "none")
		s.deployment()
		expect(t, "from the cache alone", outcome(s.Match(webSet, webPod)), "not read")
		s.answer(replicaSet, reply{delay: time.Second, yaml: manifest(ReplicaSet, "namespace: a, name: web-1, "+underWeb, selectsWeb)})
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { expect(t, "by a read", s.resolve(webSet, webPod), "web") })
		}
		callers.Wait()
		expect(t, "a moment later", s.resolve(webSet, webPod), "web")
		s.expectReads("all callers", 1)
	})
}

func TestWatchOvertakesAHangingRead(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.deployment()
		s.answer(replicaSet, reply{delay: time.Hour})
		expect(t, "with no word from the watch", s.resolve(webSet, webPod), "failing")
		got := make(chan string, 1)
		go func() { got <- s.resolve(webSet, webPod) }()
		synctest.Wait()
		s.send("ADDED", ReplicaSet, "namespace: a, name: web-1, "+underWeb, selectsWeb)
		expect(t, "with it", <-got, "web")
	})
}

func TestMadeUpOwnersAreNoFailureAndStayWithinTheRateLimit(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.deployment()
		var callers sync.WaitGroup
		for i := range 1000 {
			name := fmt.Sprintf([]string{"x%d", "../%d"}[i%2], i)
			callers.Go(func() { expect(t, name, s.resolve(NewRef("a", "apps/v1", ReplicaSet, name), webPod), "none") })
		}
		expect(t, "a kind that no VPA names", s.resolve(webWidget, webPod), "none")
		callers.Wait()
		s.expectReads("the burst", 100)
	})
}

func TestFailingReadIsNoFailureForAPodThatNoVPACanGovern(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.deployment()
		s.answer(replicaSet, reply{code: http.StatusInternalServerError})
		s.answer(replicaSet+"\x00", reply{code: http.StatusBadRequest})
		other := labels.Set{"app": "other"}
		expect(t, "a selected pod", s.resolve(webSet, webPod), "failing")
		expect(t, "an impossible owner", s.resolve(NewRef("a", "apps/v1", ReplicaSet, "web-1\x00"), webPod), "none")
		expect(t, "another pod", s.resolve(webSet, other), "none")
		s.vpa("a", "new", 2020, "kind: Deployment, name: new", "")
		expect(t, "while a target is unknown", s.resolve(webSet, other), "failing")
	})
}

func TestScaleIsReadInTheBackground(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		vpa := s.widgetVPA("a", "web")
		_, err := s.Target(vpa)
		expect(t, "before the CRD", ProblemOf(err), Misconfigured)
		s.installCRDs()
		s.answer(scalePath("a", "web"), reply{yaml: scaleOfWeb})
		s.take()
		time.Sleep(time.Minute)
		_, woken := s.take()
		expect(t, "woken by the CRD", woken["web"], true)

		for range 60 {
			time.Sleep(time.Minute)
			expect(t, "match", s.resolve(webWidget, webPod), "web")
		}
		if reads, _ := s.take(); len(reads) < 5 || len(reads) > 6 {
			t.Errorf("read %q in an hour", reads)
		}

		s.answer(scalePath("a", "web"), reply{code: http.StatusInternalServerError})
		_, err = s.Refresh(t.Context(), webWidget)
		expect(t, "refresh", ProblemOf(err), Broken)
		expect(t, "the last good answer", outcome(s.Match(webWidget, webPod)), "web")

		s.answer(scalePath("a", "web"), reply{yaml: `{spec: {replicas: 5}, status: {selector: app=new}}`})
		expect(t, "a new selector", s.resolve(webWidget, labels.Set{"app": "new"}), "web")
		expect(t, "desired", s.Controller(webWidget).Desired, 5)

		s.send("DELETED", "VerticalPodAutoscaler", "namespace: a, name: web", "spec: {}")
		s.take()
		time.Sleep(time.Hour)
		s.expectReads("with no VPA", 0)
		expect(t, "forgotten", s.Controller(webWidget), nil)
	})
}

func TestSlowScaleDelaysNoOtherTenantAndArrivesInTheEnd(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.installCRDs()
		s.answer(scalePath("a", "web"), reply{delay: 40 * time.Second, yaml: scaleOfWeb})
		s.widgetVPA("a", "web")
		for i := range 300 {
			s.answer(scalePath("a", fmt.Sprint("w", i)), reply{delay: time.Hour})
			s.widgetVPA("a", fmt.Sprint("w", i))
		}
		s.answer(scalePath("b", "web"), reply{yaml: scaleOfWeb})
		_, err := s.Target(s.widgetVPA("b", "web"))
		expect(t, "the other tenant", err, nil)

		expect(t, "past the deadline", s.resolve(webWidget, webPod), "failing")
		time.Sleep(40 * time.Second)
		expect(t, "later", s.resolve(webWidget, webPod), "web")
	})
}

func TestCustomOwnerIsTopmostOnlyIfItScales(t *testing.T) {
	for kind, want := range map[string]string{"App": "web", "Widget": "none"} {
		scenario(t, func(t *testing.T, s *apiServer) {
			s.installCRDs()
			s.answer(scalePath("a", "top"), reply{yaml: scaleOfWeb})
			vpa := s.vpa("a", "web", 2020, "kind: StatefulSet, name: web", "")
			s.send("ADDED", StatefulSet, "namespace: a, name: web, ownerReferences: [{apiVersion: example.test/v1, kind: "+kind+", name: top, controller: true}]", selectsWeb)
			s.take()
			time.Sleep(5 * time.Minute)
			expect(t, kind, s.resolve(NewRef("a", "apps/v1", StatefulSet, "web"), webPod), want)
			_, err := s.Target(vpa)
			expect(t, kind+" leaves a target", err == nil, want == "web")
			s.expectReads(kind, 0)
		})
	}
}

func TestCustomKindWithABuiltinName(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.installCRDs()
		s.answer("/apis/example.test/v1/namespaces/a/sets/web/scale", reply{yaml: scaleOfWeb})
		s.vpa("a", "web", 2020, "apiVersion: example.test/v1, kind: StatefulSet, name: web", "")
		expect(t, "match", outcome(s.Match(NewRef("a", "example.test/v1", StatefulSet, "web"), webPod)), "web")
	})
}

func TestEveryRevisionOfACustomTargetIsItsOwnAndNoOtherPart(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		s.installCRDs()
		s.answer(scalePath("a", "web"), reply{yaml: `{spec: {replicas: 3}, status: {selector: "app=web,hash=blue"}}`})
		s.widgetVPA("a", "web")
		const under = "namespace: a, name: web-1, ownerReferences: [{apiVersion: example.test/v1, kind: Widget, name: web, controller: true}]"
		s.send("ADDED", ReplicaSet, under, selectsWeb)
		s.send("ADDED", ReplicationController, under, `spec: {selector: {app: web}}`)
		s.send("ADDED", StatefulSet, under, selectsWeb)
		green := labels.Set{"app": "web", "hash": "green"}
		s.take()
		time.Sleep(time.Minute)

		expect(t, "a ReplicaSet's", s.resolve(webSet, green), "web")
		expect(t, "a ReplicationController's", s.resolve(NewRef("a", "v1", ReplicationController, "web-1"), green), "web")
		s.expectReads("for a revision", 0)
		expect(t, "one that its ReplicaSet does not select", s.resolve(webSet, labels.Set{"app": "hook"}), "none")
		expect(t, "another part", s.resolve(NewRef("a", "apps/v1", StatefulSet, "web-1"), green), "none")
		expect(t, "its own, unselected", s.resolve(webWidget, green), "none")
	})
}

func TestAScaleOfAnOlderGroupIsUnderstood(t *testing.T) {
	for name, status := range map[string]extensionsv1beta1.ScaleStatus{
		"both forms": {Selector: map[string]string{"app": "web"}, TargetSelector: "app=web"},
		"the map":    {Selector: map[string]string{"app": "web"}},
		"the text":   {TargetSelector: "app in (web)"},
	} {
		scenario(t, func(t *testing.T, s *apiServer) {
			body, _ := json.Marshal(extensionsv1beta1.Scale{Spec: extensionsv1beta1.ScaleSpec{Replicas: 3}, Status: status})
			s.installCRDs()
			s.answer(scalePath("a", "web"), reply{yaml: string(body)})
			target, err := s.Target(s.widgetVPA("a", "web"))
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			expect(t, name+": replicas", target.Desired, 3)
			expect(t, name, s.resolve(webWidget, webPod), "web")
			expect(t, name+": other labels", s.resolve(webWidget, labels.Set{"app": "other"}), "none")
		})
	}
}

func TestOnlyATargetThatNoReadAnswersForIsUnanswered(t *testing.T) {
	for want, answer := range map[string]reply{
		"web false":     {yaml: scaleOfWeb},
		"broken false":  {code: http.StatusServiceUnavailable},
		"broken false ": {code: http.StatusUnprocessableEntity},
		"failing true":  {code: http.StatusTooManyRequests},
		"failing true ": {delay: time.Hour},
	} {
		scenario(t, func(t *testing.T, s *apiServer) {
			s.installCRDs()
			s.answer(scalePath("a", "web"), answer)
			s.widgetVPA("a", "web")
			expect(t, want, fmt.Sprint(s.resolve(webWidget, webPod), " ", s.Unanswered(webWidget)), strings.TrimSpace(want))
			s.send("DELETED", "VerticalPodAutoscaler", "namespace: a, name: web", "spec: {}")
			expect(t, "with no VPA", s.Unanswered(webWidget), false)
		})
	}
}
