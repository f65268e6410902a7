package owner

import (
	"bytes"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"
)

func TestARecommendationIsKeptOutOfTheCachedVPAAndComesBackWhole(t *testing.T) {
	const status = `status: {recommendation: {containerRecommendations: [
		{containerName: a, target: {cpu: 2}, lowerBound: {cpu: 1, memory: 1500m}, upperBound: {cpu: 3}},
		{containerName: b, target: {cpu: 5}},
		{containerName: c, target: {memory: 1Gi}, upperBound: {memory: 100T}}]}}`
	scenario(t, func(t *testing.T, s *apiServer) {
		var want vpav1.VerticalPodAutoscaler
		if err := yaml.Unmarshal([]byte(status), &want); err != nil {
			t.Fatal(err)
		}
		s.send("ADDED", "VerticalPodAutoscaler", "namespace: a, name: web", status)

		if got := s.VPA("a", "web").Status; !equality.Semantic.DeepEqual(got, want.Status) {
			t.Errorf("got %v, want %v", got.Recommendation, want.Status.Recommendation)
		}
		expect(t, "a recommendation in the shared VPA", s.VPAs()[0].Status.Recommendation, nil)
	})
}

// The VPA's own decoder is the reference.
func FuzzRecommendation(f *testing.F) {
	for _, container := range []string{
		`{"containerName":"a","target":{"cpu":"25m","memory":262144000},"lowerBound":{"cpu":"1e3"},"upperBound":{},"uncappedTarget":{"cpu":1}}`,
		`{"containerName":"\u00e9","target":null,"lowerBound":{"cpu":null},"new":[1]}`, `null`, `{},{}`,
		`{"target":{"cpu":"fast"}}`, `{"upperBound":{"cpu":{}}}`, `{"lowerBound":[]}`, `{"containerName":1}`, `{"upperBound":{"cpu":"1e-999999999"}}`,
	} {
		f.Add(container)
	}
	f.Fuzz(func(t *testing.T, container string) {
		raw := []byte(`{"status":{"recommendation":{"containerRecommendations":[` + container + `]}}}`)
		// An API server sends no key twice.
		var tree map[string]any
		if utiljson.Unmarshal(raw, &tree) != nil {
			return
		}
		raw, _ = utiljson.Marshal(tree)
		want, wantErr := DecodeVPA(raw)
		got, err := decodeLean(raw, nil)
		if (err == nil) != (wantErr == nil) && (err != nil || !bytes.Contains(raw, []byte("uncappedTarget"))) {
			t.Fatalf("got %v, want %v", err, wantErr)
		}
		if wantErr != nil || want.Status.Recommendation == nil {
			return
		}
		for i := range want.Status.Recommendation.ContainerRecommendations {
			want.Status.Recommendation.ContainerRecommendations[i].UncappedTarget = nil
		}
		if !equality.Semantic.DeepEqual(got.WithBounds().Status.Recommendation, want.Status.Recommendation) {
			t.Errorf("got %v, want %v", got.WithBounds().Status.Recommendation, want.Status.Recommendation)
		}
	})
}

// A field that a newer VPA module adds needs a case in readRecommendation.
func TestARecommendationHasNoFieldThatIsNotRead(t *testing.T) {
	expect(t, "fields for the pod", reflect.TypeFor[vpav1.RecommendedPodResources]().NumField(), 1)
	expect(t, "fields for a container", reflect.TypeFor[vpav1.RecommendedContainerResources]().NumField(), 5)
}

func TestOnlyAChangeOfTheStatusAloneIsAMove(t *testing.T) {
	scenario(t, func(t *testing.T, s *apiServer) {
		for _, version := range []struct {
			metadata, target, cpu string
			moves                 bool
		}{
			{"uid: a, generation: 1", "web", "1", false},
			{"uid: a, generation: 1", "web", "2", true},
			{"uid: a, generation: 1, annotations: {other: x}", "web", "3", true},
			{"uid: a, generation: 1", "web", "fast", false},
			{"uid: a, generation: 1", "web", "3", false},
			{"uid: a, generation: 2", "db", "3", false},
			{"uid: b, generation: 2", "web", "3", false},
			{"uid: b, generation: 2, labels: {a: b}", "web", "3", false},
			{"uid: b, generation: 2, labels: {a: b}, annotations: {vpa-breaker.io/pause: 'true'}", "web", "3", false},
		} {
			s.moved = 0
			s.send("MODIFIED", "VerticalPodAutoscaler", "namespace: a, name: web, "+version.metadata, "spec: {targetRef: {kind: Deployment, name: "+version.target+
				"}}, status: {recommendation: {containerRecommendations: [{target: {cpu: "+version.cpu+"}}]}}")
			if _, woken := s.take(); (s.moved == 1) != version.moves || woken["web"] == version.moves {
				t.Errorf("%+v: %d moves, woken %v", version, s.moved, woken)
			}
			if vpa := s.VPA("a", "web"); version.cpu != "fast" {
				expect(t, "target", vpa.Spec.TargetRef.Name, version.target)
				expect(t, "CPU", vpa.Status.Recommendation.ContainerRecommendations[0].Target.Cpu().String(), version.cpu)
			}
		}
	})
}
