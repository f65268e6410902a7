package sizing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

func sizeOf(t *testing.T, text string) v1alpha1.Size {
	t.Helper()
	if text == "" {
		return nil
	}
	size, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func vpaWith(t *testing.T, policy string) *vpav1.VerticalPodAutoscaler {
	t.Helper()
	return parse[vpav1.VerticalPodAutoscaler](t, `{spec: {resourcePolicy: {containerPolicies: [{containerName: "*", `+policy+`}]}}, `+
		`status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 9, memory: 9Gi}}]}}}`)
}

// admitted returns the size of a pod that comes with another.
func admitted(t *testing.T, vpa *vpav1.VerticalPodAutoscaler, approved v1alpha1.Approved, comes v1alpha1.Size) v1alpha1.Size {
	t.Helper()
	pod := &corev1.Pod{}
	for _, c := range comes {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: c.Name, Resources: corev1.ResourceRequirements{Requests: List(c.Requests), Limits: List(c.Limits)}})
	}
	result, err := Apply(pod, Inputs{VPA: vpa, Approved: &approved})
	if err != nil {
		t.Fatal(err)
	}
	size := slices.Clone(comes)
	for i, set := range result.Containers {
		size[i].Requests, size[i].Limits = orElse(ResourcesOf(set.Requests), size[i].Requests), orElse(ResourcesOf(set.Limits), size[i].Limits)
	}
	return size
}

// The updater goes by ForTemplate and the webhook by Apply, and they must agree.
func TestWhatANewPodGets(t *testing.T) {
	const plain, was = "app 200m/256Mi", "app 500m/512Mi"
	const limited, wasLimited = plain + " (limits -/512Mi)", was + " (limits -/1Gi)"
	for name, tc := range map[string]struct {
		approved, declared, template, want string
		policy                             string
		scaled                             []string
	}{
		"the same template":                {approved: limited, declared: wasLimited, template: wasLimited, want: limited},
		"a template that was not stored":   {approved: plain, template: "app 4/4Gi", want: plain},
		"a raised request":                 {approved: plain, declared: was, template: "app 500m/1Gi", want: "app 200m/1Gi"},
		"one that is still below":          {approved: "app 200m/2Gi", declared: was, template: "app 500m/1Gi", want: "app 200m/2Gi"},
		"a lowered request":                {approved: plain, declared: was, template: "app 50m/64Mi", want: plain},
		"a removed request":                {approved: plain, declared: was, template: "app -/512Mi", want: plain},
		"an added request":                 {approved: "app -/256Mi", declared: "app -/512Mi", template: was, want: "app 500m/256Mi"},
		"a raised limit":                   {approved: limited, declared: wasLimited, template: was + " (limits -/2Gi)", want: plain + " (limits -/2Gi)"},
		"a lowered limit":                  {approved: limited, declared: wasLimited, template: was + " (limits -/600Mi)", want: limited},
		"an added limit":                   {approved: plain, declared: was, template: wasLimited, want: plain + " (limits -/1Gi)"},
		"one below the approved request":   {approved: "app 200m/2Gi", declared: was, template: wasLimited, want: "app 200m/2Gi (limits -/4Gi)"},
		"a removed limit":                  {approved: limited, declared: wasLimited, template: was, want: plain},
		"a raise that keeps a QoS class":   {approved: plain + " (limits -/256Mi)", declared: was + " (limits -/512Mi)", template: "app 500m/1Gi (limits -/1Gi)", want: "app 200m/1Gi (limits -/1Gi)"},
		"a pin's size, which has no limit": {approved: plain, declared: wasLimited, template: wasLimited, want: limited},
		"an unknown container":             {approved: plain, declared: was, template: was + ", proxy 10m/16Mi", want: plain + ", proxy 10m/16Mi"},
		"a resource that is uncontrolled":  {approved: "app 500m/256Mi", declared: was, template: "app 50m/512Mi", policy: "controlledResources: [memory]", want: "app 50m/256Mi"},
		"one that is no longer controlled": {approved: plain, declared: was, template: was, policy: "controlledResources: [memory]", want: "app 500m/256Mi"},
		"a container in mode Off":          {approved: plain, declared: was, template: was, policy: `mode: "Off"`, want: was},
		"RequestsOnly":                     {approved: plain + " (limits -/1Gi)", declared: wasLimited, template: wasLimited, policy: "controlledValues: RequestsOnly", want: plain + " (limits -/1Gi)"},
		"RequestsOnly, and a lower limit":  {approved: "app 200m/900Mi (limits -/1Gi)", declared: wasLimited, template: was + " (limits -/600Mi)", policy: "controlledValues: RequestsOnly", want: "app 200m/600Mi (limits -/600Mi)"},
		"an HPA's request":                 {approved: plain, declared: was, template: was, scaled: []string{"app/cpu"}, want: plain},
		"an HPA's request, lowered":        {approved: plain, declared: was, template: "app 50m/64Mi", scaled: []string{"app/cpu"}, want: "app 50m/256Mi"},
	} {
		vpa, template := vpaWith(t, tc.policy), sizeOf(t, tc.template)
		approved := v1alpha1.Approved{Size: sizeOf(t, tc.approved), Declared: sizeOf(t, tc.declared), Scaled: tc.scaled}
		if got := Describe(Merged(template, ForTemplate(vpa, approved, template))); got != tc.want {
			t.Errorf("%s: ForTemplate gives %s, want %s", name, got, tc.want)
		}
		if got := Describe(admitted(t, vpa, approved, template)); got != tc.want {
			t.Errorf("%s: Apply gives %s, want %s", name, got, tc.want)
		}
	}
}

func TestAnEarlierWebhooksDefaultRequestIsNoRaise(t *testing.T) {
	approved := v1alpha1.Approved{Size: sizeOf(t, "app 200m/256Mi"), Declared: sizeOf(t, "app -/-")}
	if got := admitted(t, vpaWith(t, ""), approved, sizeOf(t, "app 1/1Gi")); !slices.Equal(got, approved.Size) {
		t.Errorf("got %s", Describe(got))
	}
}

func TestWhateverATemplateChangesANewPodIsValidAndGetsNoLess(t *testing.T) {
	rng, vpa := rand.New(rand.NewPCG(1, 0)), vpaWith(t, "")
	draw := func(limited bool) Amount {
		a := Amount{Request: 100 << rng.IntN(5)}
		if limited {
			a.Limit = a.Request << rng.IntN(3)
		}
		return a
	}
	sized := func(a Amount) v1alpha1.Size { return a.Size("app", corev1.ResourceCPU) }
	for range 3000 {
		limited := rng.IntN(2) == 0
		has, then, now := draw(limited), draw(limited), draw(rng.IntN(2) == 0)
		approved := v1alpha1.Approved{Size: sized(has), Declared: sized(then)}
		size := ForTemplate(vpa, approved, sized(now))
		got := AmountOf(size, "app", corev1.ResourceCPU)
		var wrong string
		switch {
		case got.Request < has.Request, got.Limit > 0 && got.Limit < has.Limit:
			wrong = "less than is approved"
		case got.Limit > 0 && got.Limit < got.Request, (got.Limit > 0) != (now.Limit > 0):
			wrong = "a wrong limit"
		case now.Request > then.Request && got.Request < now.Request, now.Limit > then.Limit && got.Limit < now.Limit:
			wrong = "less than the raise"
		case !slices.Equal(admitted(t, vpa, approved, sized(now)), size):
			wrong = "not what the webhook gives"
		case !slices.Equal(ForTemplate(vpa, v1alpha1.Approved{Size: size, Declared: sized(now)}, sized(now)), size):
			wrong = "not stable"
		default:
			continue
		}
		t.Fatalf("%v is approved, and the template goes from %v to %v: %v is %s", has, then, now, got, wrong)
	}
}

func TestMemoryIsWrittenForPeople(t *testing.T) {
	for b, want := range map[v1alpha1.Bytes]string{0: "0", 1102117711: "1051Mi", 1 << 30: "1Gi", 1<<30 - 1: "1Gi", 262144000: "250Mi", 50e6: "47.7Mi", 5e6: "4883Ki", 1000: "1k"} {
		if got := Memory(b); got != want {
			t.Errorf("%d: got %s, want %s", b, got, want)
		}
	}
}

func TestADescribedSizeIsParsedToTheSame(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	amount := func(most float64) int64 { return int64(math.Pow(most, rng.Float64())) * int64(min(rng.IntN(4), 1)) }
	for range 3000 {
		size := Map(v1alpha1.Size{{Name: "app"}, {Name: "istio-proxy"}}, func(_ string, name corev1.ResourceName, _ Amount) Amount {
			if name == corev1.ResourceCPU {
				return Amount{amount(1e6), amount(1e6)}
			}
			return Amount{amount(1e13), amount(1e13)}
		})
		if got, err := Parse(Describe(size)); err != nil || !Same(size, got) || Describe(got) != Describe(size) {
			t.Fatalf("%v is written as %s, and read as %v: %v", size, Describe(size), got, err)
		}
	}
}

func TestLimitsCountWhereBothSizesHaveThem(t *testing.T) {
	from := sizeOf(t, "app 1/1Gi (limits -/2Gi)")
	for to, want := range map[string][3]bool{
		"app 1/1Gi (limits -/2Gi)":    {},
		"app 1/1Gi (limits -/2050Mi)": {},
		"app 1/1Gi":                   {},
		"app 1/1Gi (limits 2/2Gi)":    {},
		"other 9/9Gi":                 {},
		"app 1/1Gi (limits -/3Gi)":    {true, false, true},
		"app 1/1Gi (limits -/1Gi)":    {false, true, false},
		"app 2/1Gi (limits -/1Gi)":    {true, true, false},
	} {
		size := sizeOf(t, to)
		if got := [3]bool{Grows(from, size, Rounding), Shrinks(from, size, Rounding), GainsMemory(from, size, Rounding)}; got != want || Same(from, size) != (want == [3]bool{}) {
			t.Errorf("%s: grows, shrinks, gains memory: %v", to, got)
		}
	}
	if got := Describe(Larger(from, sizeOf(t, "app 500m/3Gi (limits 4/-)"))); got != "app 1/3Gi (limits -/3Gi)" {
		t.Errorf("the larger is %s", got)
	}
}
