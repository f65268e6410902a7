package model

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/policy"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// Occasion is why the policies' checks are run.
type Occasion int

const (
	// AfterSoak decides about a canary.
	AfterSoak Occasion = iota + 1
	// InProbation watches the pods at a new size.
	InProbation
	// BesideWitness compares them with the pod that an experiment has put back to the old size.
	BesideWitness
	// OnWitness asks about that pod alone, once no other is left.
	OnWitness
)

// Survey is one run of the checks: two queries for each, or one if no pod has had the old size.
type Survey struct {
	Occasion Occasion
	At       time.Time
	Checks   []policy.Check
	// New names the pods at the new size, whose UIDs are in Pods, and Old those at the old one.
	New, Old []string
	Pods     []types.UID
	// OldAt is set if those are gone. It is when they last ran.
	OldAt time.Time
}

// Comparison is what one check gave for the new pods and for the old.
type Comparison struct{ New, Old Reading }

// Reading is the highest value in a query's result.
type Reading struct {
	Value float64
	// Problem says why there is none, and Empty that the cause is a lack of data.
	Problem string
	Empty   bool
}

// CheckVerdict is what the checks together say of a size.
type CheckVerdict int

const (
	// ChecksNotRun is the zero value.
	ChecksNotRun CheckVerdict = iota
	// ChecksPassed also covers a check that fails as badly at the old size.
	ChecksPassed
	// ChecksFailed is harm: at once after a soak, and else the second time in a row.
	ChecksFailed
	// ChecksUnanswered holds the update, and rolls nothing back.
	ChecksUnanswered
)

// Checked is what is remembered of the checks.
type Checked struct {
	// Asked is the last survey that was begun, and Answered the last that came back.
	Asked, Answered Survey
	Verdict         CheckVerdict
	// Since is when the verdict was first given, and Times how often in a row.
	Since time.Time
	Times int
	Why   string
	// Shared names the checks that failed at both sizes, and have not passed since.
	Shared []string
}

// Says reports whether the last answer was that verdict, on that occasion and about that pod.
func (c Checked) Says(verdict CheckVerdict, on Occasion, pod types.UID) bool {
	return c.Verdict == verdict && c.Answered.Occasion == on && slices.Contains(c.Answered.Pods, pod)
}

// CheckHold returns the hold of checks that have not passed. A new pod has no data at
// first, so it takes a while before that is a fault.
func (f Facts) CheckHold() Hold {
	switch c := &f.Memory.Checked; {
	case c.Verdict == ChecksUnanswered && c.Answered.At.Sub(c.Since) >= f.Config.ReplacementTimeout:
		return Hold{Reason: v1alpha1.ReasonCheckUnanswered, Message: c.Why}
	case c.Verdict == ChecksUnanswered, c.Verdict == ChecksFailed:
		return Hold{Reason: v1alpha1.ReasonCheckPending, Message: c.Why}
	default:
		return Hold{}
	}
}
