package v1alpha1

// State says why a workload that is due is not being updated.
type State string

const (
	// StateClosed means that no fault holds anything back.
	StateClosed State = "Closed"
	// StateWaiting means that nothing is wrong. It is left on an event or a
	// deadline, and is never stored.
	StateWaiting State = "Waiting"
	// StateBlocked means that a fault was seen before it cost a pod. It is left
	// as soon as a cheap retry passes.
	StateBlocked State = "Blocked"
	// StateOpen means that a pod was lost or harmed, or the hourly cap was reached.
	// It is left by one probe, after a long wait.
	StateOpen State = "Open"
)

// Conditions are present only while they are true.
const (
	// ConditionBlocked goes with StateBlocked, and with a fault that keeps an
	// open breaker from its rollback or probe.
	ConditionBlocked = "Blocked"
	// ConditionOpen goes with StateOpen.
	ConditionOpen = "Open"
	// ConditionRolledBack means that a size has done harm, and pods get the last that worked.
	ConditionRolledBack = "RolledBack"
	// ConditionPodsDown means that pods are down for their size, and something keeps the updater from mending them.
	ConditionPodsDown = "PodsDown"
	// ConditionHPAConflict means that an HPA scales on the utilization of a resource that the VPA changes.
	ConditionHPAConflict = "HPAConflict"
	// ConditionPolicyAllows is there, and false, while a window or a freeze of a cluster's policy holds a change.
	ConditionPolicyAllows = "PolicyAllows"
)

// Reason is the word for a cause. It is the same in metrics, events,
// conditions, logs and the runbook.
type Reason string

// Reasons for StateWaiting.
const (
	// ReasonStarting means that something has yet to happen for the first time: a renewal of
	// the lease, a read of the target, a try of a policy's queries, or a controller's sync.
	ReasonStarting Reason = "Starting"
	// ReasonPaused means that the VPA, its namespace or the cluster is paused.
	ReasonPaused Reason = "Paused"
	// ReasonShadowMode means that a pod would be disrupted but for --dry-run.
	ReasonShadowMode Reason = "ShadowMode"
	// ReasonTargetInvalid means that the VPA names no target that it can control, or none whose pods are its to size.
	ReasonTargetInvalid Reason = "TargetInvalid"
	// ReasonRolloutInProgress means that the workload is replacing its own pods.
	ReasonRolloutInProgress Reason = "RolloutInProgress"
	// ReasonCanaryInProgress means that a canary or a probe has not passed yet.
	ReasonCanaryInProgress Reason = "CanaryInProgress"
	// ReasonSlowTermination means that an evicted pod is in its replacement's way.
	ReasonSlowTermination Reason = "SlowTermination"
	// ReasonProbation means that a further shrink waits: after a change, for its next step, or after an OOM kill.
	ReasonProbation Reason = "Probation"
	// ReasonDoNotDisrupt means that the pods that are due may not be disrupted: by their annotation, the VPA's
	// evictionRequirements, or a Job that it would count against.
	ReasonDoNotDisrupt Reason = "DoNotDisrupt"
	// ReasonTooFewReplicas means that there are fewer pods than minReplicas.
	ReasonTooFewReplicas Reason = "TooFewReplicas"
	// ReasonToleranceReached means that no further pod can be spared.
	ReasonToleranceReached Reason = "ToleranceReached"
	// ReasonBudgetExhausted means that a PodDisruptionBudget allows none for now.
	ReasonBudgetExhausted Reason = "BudgetExhausted"
	// ReasonResizePending means that a kubelet has not finished a resize.
	ReasonResizePending Reason = "ResizePending"
	// ReasonNoRoomToSurge means that the workload cannot have one more extra pod for now.
	ReasonNoRoomToSurge Reason = "NoRoomToSurge"
	// ReasonQuotaSettling means that the quota has room only once other
	// replacements have settled.
	ReasonQuotaSettling Reason = "QuotaSettling"
	// ReasonNoImprovement means that the replacement would be no better.
	ReasonNoImprovement Reason = "NoImprovement"
	// ReasonSlowStart means that the workload waits its turn in the cluster.
	ReasonSlowStart Reason = "SlowStart"
	// ReasonReplacementFailing means that a replacement does not come up, and its
	// size is not the cause.
	ReasonReplacementFailing Reason = "ReplacementFailing"
	// ReasonOutsideWindow means that a policy allows no disruption at this time.
	ReasonOutsideWindow Reason = "OutsideWindow"
	// ReasonFrozen means that a policy's freeze keeps the size.
	ReasonFrozen Reason = "Frozen"
	// ReasonHeld means that a person keeps the size, or has taken it back.
	ReasonHeld Reason = "Held"
	// ReasonAtFloor means that a cut goes below what a container is known to need, or that too little is known.
	ReasonAtFloor Reason = "AtFloor"
	// ReasonScaledByHPA means that the request that is due is kept, since an HPA scales on it.
	ReasonScaledByHPA Reason = "ScaledByHPA"
	// ReasonGoesLast means that the pods that are due may not be the canary.
	ReasonGoesLast Reason = "GoesLast"
	// ReasonCheckPending means that a policy's check has no answer yet.
	ReasonCheckPending Reason = "CheckPending"
)

// Reasons for StateBlocked.
const (
	// ReasonLeaseStale means that the webhook has stopped vouching for itself.
	ReasonLeaseStale Reason = "LeaseStale"
	// ReasonUpdaterBlind means that the updater's caches cannot be trusted.
	ReasonUpdaterBlind Reason = "UpdaterBlind"
	// ReasonAPIUnavailable means that the API server is down or throttling.
	ReasonAPIUnavailable Reason = "APIUnavailable"
	// ReasonRequestFailed means that a call for this workload alone failed.
	ReasonRequestFailed Reason = "RequestFailed"
	// ReasonTargetUnreadable means that the target's /scale cannot be read.
	ReasonTargetUnreadable Reason = "TargetUnreadable"
	// ReasonPreflightMismatch means that a dry run missed the expected resources.
	ReasonPreflightMismatch Reason = "PreflightMismatch"
	// ReasonPreflightRefused means that the cluster refused the trial pod, or that the updater may not create one.
	ReasonPreflightRefused Reason = "PreflightRefused"
	// ReasonQuotaExceeded means that a ResourceQuota has no room for the size.
	ReasonQuotaExceeded Reason = "QuotaExceeded"
	// ReasonNoNodeFits means that no node that the pod may use is large enough.
	ReasonNoNodeFits Reason = "NoNodeFits"
	// ReasonResizeInfeasible means that a pod cannot be resized in place, and its
	// mode forbids an eviction.
	ReasonResizeInfeasible Reason = "ResizeInfeasible"
	// ReasonBudgetNeverAllows means that a budget forbids disruptions at full health.
	ReasonBudgetNeverAllows Reason = "BudgetNeverAllows"
	// ReasonMultipleBudgets means that several budgets select one pod.
	ReasonMultipleBudgets Reason = "MultipleBudgets"
	// ReasonBudgetBlocksRescue means that a budget protects pods that are failing.
	ReasonBudgetBlocksRescue Reason = "BudgetBlocksRescue"
	// ReasonInvalidAnnotation means that one of our annotations is mistyped.
	ReasonInvalidAnnotation Reason = "InvalidAnnotation"
	// ReasonStateDamaged means that the EvictionBreaker cannot be understood.
	ReasonStateDamaged Reason = "StateDamaged"
	// ReasonInvalidPolicy means that a policy that matches the VPA cannot be understood.
	ReasonInvalidPolicy Reason = "InvalidPolicy"
	// ReasonCheckUnanswered means that a policy's check has long had no answer.
	ReasonCheckUnanswered Reason = "CheckUnanswered"
	// ReasonInvalidBounds means that the VPA's bounds give a size at which no container can run.
	ReasonInvalidBounds Reason = "InvalidBounds"
	// ReasonMemoryCapped means that a container is OOM-killed at the most memory that it may have.
	ReasonMemoryCapped Reason = "MemoryCapped"
	// ReasonMemoryLeak means that it is OOM-killed although it has been rescued three times in a day.
	ReasonMemoryLeak Reason = "MemoryLeak"
)

// Reasons for StateOpen.
const (
	// ReasonResourcesNotApplied means that a replacement missed its resources.
	ReasonResourcesNotApplied Reason = "ResourcesNotApplied"
	// ReasonNoReplacement means that no replacement appeared in time.
	ReasonNoReplacement Reason = "NoReplacement"
	// ReasonUnschedulable means that no node took the replacement.
	ReasonUnschedulable Reason = "Unschedulable"
	// ReasonOOMKilled means that a resized pod ran out of memory.
	ReasonOOMKilled Reason = "OOMKilled"
	// ReasonCrashLoop means that a shrunk pod keeps restarting.
	ReasonCrashLoop Reason = "CrashLoop"
	// ReasonNeverReady means that the replacement did not turn Ready in time.
	ReasonNeverReady Reason = "NeverReady"
	// ReasonReadinessFlapping means that a shrunk pod keeps losing its readiness.
	ReasonReadinessFlapping Reason = "ReadinessFlapping"
	// ReasonMemoryPressure means that a kubelet evicted a shrunk pod for memory.
	ReasonMemoryPressure Reason = "MemoryPressure"
	// ReasonStartFailed means that the runtime cannot start a pod with so little memory.
	ReasonStartFailed Reason = "StartFailed"
	// ReasonResizeRefused means that a kubelet refused a memory limit below what is in use.
	ReasonResizeRefused Reason = "ResizeRefused"
	// ReasonPreemptedOthers means that other pods were preempted to make room for a larger one.
	ReasonPreemptedOthers Reason = "PreemptedOthers"
	// ReasonCheckFailed means that pods fail a policy's check at their new size.
	ReasonCheckFailed Reason = "CheckFailed"
	// ReasonShrinkingStopped means that smaller sizes have harmed several workloads.
	ReasonShrinkingStopped Reason = "ShrinkingStopped"
	// ReasonHourlyCapReached means that the workload was disrupted too often.
	ReasonHourlyCapReached Reason = "HourlyCapReached"
	// ReasonNamespaceBreakerOpen means that several workloads of the namespace lost a pod.
	ReasonNamespaceBreakerOpen Reason = "NamespaceBreakerOpen"
	// ReasonClusterBreakerOpen means that several workloads of the cluster lost a pod.
	ReasonClusterBreakerOpen Reason = "ClusterBreakerOpen"
)

// Reasons of events that tell of no hold.
const (
	// ReasonResumed means that a fault, or the cluster's pause, no longer holds updates back.
	ReasonResumed Reason = "Resumed"
	// ReasonRolledBack means that pods go back to the last size that worked.
	ReasonRolledBack Reason = "RolledBack"
	// ReasonRescued means that a container gets more memory after an OOM kill.
	ReasonRescued Reason = "Rescued"
	// ReasonSizeCleared means that pods fail at the old size too, so that the new one is not blamed.
	ReasonSizeCleared Reason = "SizeCleared"
	// ReasonRollbackNeedsDeletion names the failing pods that a rollback may not touch.
	ReasonRollbackNeedsDeletion Reason = "RollbackNeedsDeletion"
	// ReasonSurgeStarted means that a pod was detached, so that its replacement starts beside it.
	ReasonSurgeStarted Reason = "SurgeStarted"
	// ReasonSurgeUndone means that a detached pod was given back to its ReplicaSet.
	ReasonSurgeUndone Reason = "SurgeUndone"
	// ReasonOtherUpdater means that upstream's updater is evicting pods too.
	ReasonOtherUpdater Reason = "OtherUpdater"
	// ReasonEvictionLoop means that upstream's updater keeps evicting to no effect.
	ReasonEvictionLoop Reason = "EvictionLoop"
	// ReasonHPAConflict goes with ConditionHPAConflict.
	ReasonHPAConflict Reason = "HPAConflict"
	// ReasonIgnoredSetting means that a field of the VPA has no effect, most likely by a typo.
	ReasonIgnoredSetting Reason = "IgnoredSetting"
)

// State returns the state that goes with the reason.
func (r Reason) State() State {
	switch r {
	case ReasonStarting, ReasonPaused, ReasonShadowMode, ReasonTargetInvalid, ReasonRolloutInProgress,
		ReasonCanaryInProgress, ReasonProbation, ReasonDoNotDisrupt, ReasonTooFewReplicas,
		ReasonToleranceReached, ReasonBudgetExhausted, ReasonResizePending, ReasonQuotaSettling,
		ReasonNoImprovement, ReasonSlowStart, ReasonSlowTermination, ReasonReplacementFailing, ReasonNoRoomToSurge,
		ReasonOutsideWindow, ReasonFrozen, ReasonHeld, ReasonAtFloor, ReasonScaledByHPA, ReasonGoesLast, ReasonCheckPending:
		return StateWaiting
	case ReasonLeaseStale, ReasonUpdaterBlind, ReasonAPIUnavailable, ReasonRequestFailed, ReasonTargetUnreadable,
		ReasonPreflightMismatch, ReasonPreflightRefused, ReasonQuotaExceeded, ReasonNoNodeFits,
		ReasonResizeInfeasible, ReasonBudgetNeverAllows, ReasonMultipleBudgets, ReasonBudgetBlocksRescue,
		ReasonInvalidAnnotation, ReasonStateDamaged, ReasonInvalidPolicy, ReasonCheckUnanswered, ReasonInvalidBounds,
		ReasonMemoryCapped, ReasonMemoryLeak:
		return StateBlocked
	case ReasonResourcesNotApplied, ReasonNoReplacement, ReasonUnschedulable, ReasonOOMKilled, ReasonCrashLoop,
		ReasonNeverReady, ReasonHourlyCapReached, ReasonNamespaceBreakerOpen, ReasonClusterBreakerOpen,
		ReasonReadinessFlapping, ReasonMemoryPressure, ReasonStartFailed, ReasonResizeRefused, ReasonPreemptedOthers, ReasonShrinkingStopped,
		ReasonCheckFailed:
		return StateOpen
	default:
		return StateClosed
	}
}
