package plugin

import (
	"cmp"
	"fmt"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/store"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// unwatched is the activity of a workload that no updater looks at.
const unwatched decide.Activity = "Unwatched"

// standing is the state of one workload, or of the cluster.
type standing struct {
	Namespace string          `json:"namespace,omitempty"`
	VPA       string          `json:"vpa,omitempty"`
	State     v1alpha1.State  `json:"state"`
	Reason    v1alpha1.Reason `json:"reason,omitempty"`
	Message   string          `json:"message,omitempty"`
	NextProbe time.Time       `json:"nextProbe,omitzero"`
	// Approved is what new pods get. Pinned repeats it while a rollback, a hold or a freeze keeps it.
	Approved v1alpha1.Size `json:"approved,omitempty"`
	Pinned   v1alpha1.Size `json:"pinned,omitempty"`
	// Offered is what the next new pod gets, as the canary.
	Offered v1alpha1.Size `json:"offered,omitempty"`
	// Activity says where it stands with its recommendation, and Detail says that in words.
	Activity decide.Activity `json:"activity,omitempty"`
	Detail   string          `json:"detail,omitempty"`
	// Until is when time alone ends what holds it, if ever.
	Until time.Time `json:"until,omitzero"`
}

// standingOf returns what is stored, and else a hold that is no stored fault.
func standingOf(o *store.Object, hold model.Hold) standing {
	st := standing{State: v1alpha1.StateClosed}
	if o != nil {
		s := &o.Status
		st = standing{
			State: cmp.Or(s.State, st.State), Reason: s.Reason, Message: s.Message,
			NextProbe: s.Breaker.RetryAt.Time,
		}
	}
	switch {
	case o != nil && o.Damage != "":
		st.State, st.Reason, st.Message = v1alpha1.StateBlocked, v1alpha1.ReasonStateDamaged, o.Damage
	case hold.Set() && (st.Reason == "" || hold.Fault() && st.State != v1alpha1.StateOpen):
		st.State, st.Reason, st.Message = hold.Reason.State(), hold.Reason, hold.Message
	}
	st.Until = hold.Until
	return st
}

func (a *assessor) standing(w *assessment) standing {
	d := &w.decision
	hold := cmp.Or(d.Hold, w.Pause())
	st := standingOf(w.object, hold)
	st.Namespace, st.VPA, st.Activity = w.VPA.Namespace, w.VPA.Name, d.Activity
	if stored := &w.object.Status; stored.Approved != nil && w.Mode != vpav1.UpdateModeOff {
		st.Approved = sizing.ForTemplate(w.VPA, *stored.Approved, w.Declared)
		if stored.Rollback != nil || w.Fixed().Set() && stored.Approved.Asked == w.Asked.Rollback {
			st.Pinned = st.Approved
		}
		st.Offered = ptr.Deref(stored.Offer, v1alpha1.Offer{}).Size
	}
	left := fmt.Sprintf("%d of %d pods are left", len(d.Candidates)+len(w.Stored.Disruptions), max(d.Live, w.Desired()))
	switch d.Activity {
	case decide.Updating:
		st.Detail = "updating: " + left
	case decide.RollingBack:
		st.Detail = "the rollback is not finished: " + left
	default:
		st.Detail = map[decide.Activity]string{
			decide.AtRecommendation: "every pod is within its recommendation",
			decide.NewPodsOnly:      "pods are due, and mode " + string(w.Mode) + " sizes new pods only",
			decide.Off:              "the VPA's mode is Off; plan shows what an update would do",
			decide.NoRecommendation: "the VPA has no recommendation yet",
			decide.NoPods:           "the workload has no pods",
		}[d.Activity]
	}
	if w.Tripped() && d.Activity == decide.Updating {
		st.Detail = "a probe is under way"
	}
	if hold.Set() && hold.Reason != st.Reason && !decide.Routine(hold.Reason) {
		st.Detail = join(st.Detail, hold.Message)
	}
	if why := cmp.Or(a.in.ignores(w.VPA.Namespace), a.noLeader); why != "" {
		st.Activity, st.Detail = unwatched, why
	}
	return st
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
