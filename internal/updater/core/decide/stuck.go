package decide

import (
	"cmp"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/method"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// whyNoneIsDue says why pods that lack the recommended size are no candidates, if there are any.
func whyNoneIsDue(f model.Facts) model.Hold {
	if f.Mode == vpav1.UpdateModeOff || f.Tripped() || len(f.Stored.Disruptions) > 0 {
		return model.Hold{}
	}
	// A mode that updates no pod raises no alarm, but new pods miss their size too.
	if f.Target.Reason == v1alpha1.ReasonTargetInvalid {
		return f.Target
	}
	return cmp.Or(f.Ungoverned, noValidSize(f), notPermitted(f))
}

func notPermitted(f model.Facts) model.Hold {
	for _, p := range eligible(f) {
		if v := f.Judge.Verdict(p.Shape); v.Changes && !v.Permitted && v.Priority.OutsideRecommendedRange {
			return method.NotPermitted(p)
		}
	}
	return model.Hold{}
}

// noValidSize says why pods keep a size that is not the recommended one, if the
// API server would refuse any that is nearer. The webhook writes no events.
func noValidSize(f model.Facts) model.Hold {
	for _, p := range f.Pods {
		if !p.Live() {
			continue
		}
		if v := f.Judge.Verdict(p.Shape); v.Stuck != "" && !v.Changes {
			return model.Hold{Reason: v1alpha1.ReasonNoImprovement, Message: v.Stuck}
		}
	}
	return model.Hold{}
}
