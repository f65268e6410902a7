// Package engine runs the updater's one cycle: an event wakes a workload, decide
// takes a step, the step's I/O goes out as a Job, and its result comes back as an
// event. The engine does no I/O and reads no clock, so that a simulation can
// drive it as the real controller does. It is not safe for concurrent use.
package engine

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/record"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/ledger"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
	"github.com/vpa-breaker/vpa-breaker/pkg/breaker"
)

// Config configures an Engine.
type Config struct {
	Policy        model.Config
	MaxUnverified int
	// Rate and Burst limit disruptions a second, if Rate is above 0.
	Rate  float64
	Burst int
	// Cluster names the cluster's EvictionBreaker.
	Cluster types.NamespacedName
	// Noise returns a random number in [0, 1).
	Noise func() float64
}

// Source is the engine's view of the cluster.
type Source interface {
	// Workload returns false if there is no such VPA.
	Workload(key types.NamespacedName) (model.Workload, bool)
	Conditions() Conditions
	// Detached returns the pods that a surge has detached, and that are not terminating.
	Detached() []Detached
}

// Conditions is what the caches say of the cluster as a whole.
type Conditions struct {
	Lease, Stale model.Hold
	Controls     annotations.Controls
}

// Reporter is told what the engine concludes.
type Reporter interface {
	Workload(vpa *vpav1.VerticalPodAutoscaler, before *v1alpha1.Status, decision *decide.Decision)
	Removed(key types.NamespacedName)
	Cluster(before, after *v1alpha1.Status)
}

// Engine holds every workload's state, from one election to the loss of leadership.
type Engine struct {
	cfg    Config
	source Source
	report Reporter

	// ledger hands out slots for disruptions, and shrinks trials of smaller sizes.
	ledger, shrinks *ledger.Ledger
	agenda          agenda
	workloads       map[types.NamespacedName]*workload
	// resting holds the idle workloads, which are not among those, and what is stored of each, or nil.
	resting map[types.NamespacedName]*record.Rest
	firsts  firstWrites
	// calm holds the workloads that a small move of their recommendation leaves as they are.
	calm    map[types.NamespacedName]*decide.Calm
	cluster workload
	world   model.World
	api     apiHealth
	// failingSince is when calls began to fail, while they do.
	failingSince time.Time
	// caughtUpAt is when the caches count again after the process has stood still.
	caughtUpAt time.Time
	// clusterRetry paces writes of the cluster's record that are refused.
	clusterRetry breaker.Breaker
	sweep        sweep
	// slotless counts, by namespace and in all, the dry runs that hold no slot.
	slotless    map[string]int
	allSlotless int
}

type workload struct {
	state model.State
	saved v1alpha1.Status
	// unsure means that a write has failed, and may have landed all the same.
	unsure bool
	damage string
	// misplaced is its record's.
	misplaced string
	// active means that a change of the world may change its decision.
	active bool
	// busy means that a job is under way; result is what came of the last.
	busy   bool
	result model.Result
}

// New returns an engine that continues from the stored records, and has every
// one of the VPAs to look at.
func New(cfg Config, source Source, report Reporter, records []Record, vpas []types.NamespacedName, now time.Time) *Engine {
	e := &Engine{
		cfg: cfg, source: source, report: report,
		workloads: map[types.NamespacedName]*workload{},
		resting:   map[types.NamespacedName]*record.Rest{},
		calm:      map[types.NamespacedName]*decide.Calm{},
		slotless:  map[string]int{},
		world:     model.World{FreshSince: now},
	}
	for _, r := range records {
		if r.Key != cfg.Cluster && model.AtRest(r.Status) && r.Damage+r.Misplaced == "" {
			e.resting[r.Key] = record.RestOf(r.Status)
		} else {
			e.load(r, now)
		}
	}
	shrinking := ledger.Shrinking(*e.cluster.state.Stored.DeepCopy())
	for _, record := range records {
		var began, trials []metav1.Time
		for _, d := range record.Status.Disruptions {
			if d.Role != v1alpha1.RoleRollback && d.Role != v1alpha1.RoleRescue {
				began = append(began, d.At)
			}
			if model.TriesCut(d) {
				trials = append(trials, d.At)
			}
		}
		if t := record.Status.Trial; t != nil {
			trials = append(trials, t.Since)
		}
		endProbedWaits(&e.cluster.state.Stored, record.Key.Namespace, began, now)
		endProbedWaits(shrinking, record.Key.Namespace, trials, now)
	}
	e.shrinks = ledger.New(ledger.Config{
		MaxUnverified: cfg.MaxUnverified, Backoff: cfg.Policy.ProbeBackoff(), Harm: ledger.ShrinkHarm, Spread: 2,
		NoBreakers: !cfg.Policy.On(model.GuardShrinking),
	}, *shrinking, cfg.Noise)
	e.ledger = ledger.New(ledger.Config{
		MaxUnverified: cfg.MaxUnverified, Rate: cfg.Rate, Burst: cfg.Burst, Backoff: cfg.Policy.ProbeBackoff(),
		NoSlowStart: !cfg.Policy.On(model.GuardSlowStart), NoBreakers: !cfg.Policy.On(model.GuardSharedBreakers),
	}, e.cluster.state.Stored, cfg.Noise)

	for _, key := range vpas {
		if key != cfg.Cluster {
			e.ledger.Enter(key, ledger.Claim{}, now)
			e.shrinks.Enter(key, ledger.Claim{}, now)
			e.Wake(key)
		}
	}
	for _, record := range records {
		if w := e.workloads[record.Key]; w != nil {
			e.ledger.Enter(record.Key, w.state.Claim(), now)
			e.shrinks.Enter(record.Key, decide.ShrinkClaim(w.state.Stored), now)
		}
		if record.Key != cfg.Cluster {
			e.Wake(record.Key)
		}
	}
	e.Wake(cfg.Cluster)
	return e
}

func (e *Engine) workload(key types.NamespacedName) *workload {
	if key == e.cfg.Cluster {
		return &e.cluster
	}
	if e.workloads[key] == nil {
		stored := ptr.Deref(e.resting[key], record.Rest{}).Status()
		e.workloads[key] = &workload{state: model.State{Stored: stored}, saved: stored}
		delete(e.resting, key)
	}
	return e.workloads[key]
}

func (e *Engine) load(record Record, now time.Time) {
	w := e.workload(record.Key)
	w.saved, w.damage, w.result = record.Status, record.Damage, model.Result{}
	w.misplaced = record.Misplaced
	w.state = model.Resume(e.cfg.Policy, record.Status, now)
	if w == &e.cluster && e.ledger != nil {
		e.ledger.Restore(w.state.Stored)
		e.shrinks.Restore(*ledger.Shrinking(w.state.Stored))
	}
}

// Wake asks for a step of one workload, or of the cluster.
func (e *Engine) Wake(key types.NamespacedName) { e.agenda.add(key) }

// Moved is Wake for a VPA of which nothing but the recommendation has changed.
func (e *Engine) Moved(key types.NamespacedName, rec *vpav1.RecommendedPodResources, now time.Time) {
	if e.calm[key].Absorbs(e.cfg.Policy, rec) {
		e.agenda.wakeBy(key, now.Add(decide.CalmFor))
	} else {
		e.Wake(key)
	}
}

// Notice takes a change of a stored record from a watch. The engine is their
// author, so only damage, its repair, a deletion and a misplaced annotation are news.
func (e *Engine) Notice(record Record, now time.Time) {
	if _, idle := e.resting[record.Key]; idle && record.Status.Format != 0 && record.Misplaced == "" {
		return
	}
	w := e.workload(record.Key)
	switch w.misplaced = record.Misplaced; {
	case record.Damage != "" && !w.busy, w.damage != "":
		e.load(record, now)
	case record.Status.Format == 0:
		// What is still needed is stored again: it may be all that stops a loop.
		w.saved, w.unsure = v1alpha1.Status{}, w.saved.Format != 0 || w.unsure
	}
	e.Wake(record.Key)
}

// Finish takes what came of a job.
func (e *Engine) Finish(receipt Receipt, now time.Time) {
	job := receipt.Job
	w := e.workload(job.Key)
	w.busy, w.result = false, receipt.Result
	if job.slotless {
		e.countSlotless(job.Key.Namespace, -1)
	}
	if job.firstWrite {
		e.firsts.underWay--
	}
	if job.Action.Verb == model.Check && now.Sub(job.began) > model.SecondTry {
		// A read that takes so long has met a stall.
		e.world.SoundSince = now
	}
	e.api.finish(job, receipt.Result.Failure, now, e.cfg.Noise())
	switch {
	case receipt.Found != nil:
		e.load(*receipt.Found, now)
	case receipt.Saved:
		w.saved, w.unsure = *job.Save, false
	case job.Save != nil:
		w.unsure = true
	}
	e.Wake(job.Key)
}

// Next takes one step. It returns false when there is none to take before
// Deadline or the next event. The job, if any, is for the caller to run.
func (e *Engine) Next(now time.Time) (*Job, bool) {
	e.refreshWorld(now)
	key, ok := e.agenda.next(now)
	if !ok {
		return nil, false
	}
	w := e.workload(key)
	var job *Job
	switch {
	case w.busy:
		// Finish wakes it again.
	case w == &e.cluster:
		job = e.stepCluster(now)
	default:
		job = e.step(key, w, now)
	}
	if job != nil {
		w.busy, job.began = true, now
		e.api.start(job)
	}
	return job, true
}

// Deadline returns when Next has work again without an event, or zero.
func (e *Engine) Deadline() time.Time { return e.agenda.deadline() }

// CacheMissed reports whether the pod cache has failed to show a disruption.
func (e *Engine) CacheMissed() bool { return e.ledger.CacheMissed() }

func (e *Engine) step(key types.NamespacedName, w *workload, now time.Time) *Job {
	// The cluster's status follows from the ledger, which any step may change.
	defer e.Wake(e.cfg.Cluster)

	delete(e.calm, key)
	seen, exists := e.source.Workload(key)
	e.firsts.noteUnread(key, exists && seen.Target.Reason == v1alpha1.ReasonStarting)
	if !exists {
		return e.stepOrphan(key, w, now)
	}
	seen.Misplaced = cmp.Or(seen.Misplaced, w.misplaced)
	snapshot := model.Snapshot{
		Workload: seen, World: e.world, Grant: e.ledger.Grant(key, now), ShrinkGrant: e.shrinks.Grant(key, now),
		Damage: w.damage, RetriesFull: e.retriesFull(key.Namespace), Noise: e.cfg.Noise(),
	}
	decision := decide.Step(&e.cfg.Policy, &snapshot, w.state, w.result, now)

	e.ledger.Enter(key, decision.Claim, now)
	e.shrinks.Enter(key, decision.ShrinkClaim, now)
	e.agenda.wakeAt(key, decision.WakeAt)
	e.report.Workload(seen.VPA, &w.state.Stored, &decision)
	w.state, w.result = decision.State, model.Result{}
	w.active = len(decision.Candidates) > 0 || decision.Wanted && (e.world.Lease.Set() || e.world.Stale.Set()) || decision.Boosted > 0 || !model.AtRest(w.state.Stored) || !model.AtRest(w.saved) || w.unsure

	job := &Job{Key: key, VPA: seen.VPA, Action: decision.Action, Live: decision.Live}
	if !decision.Quiet {
		job.Save = e.unsaved(w)
	}
	// A record that says only what the pods say can wait its turn.
	if s := job.Save; s != nil && (w.saved.Approved == nil || w.saved.Format < v1alpha1.Format) && model.AtRest(*s) && s.Offer == nil && !w.unsure {
		if job.firstWrite = e.firsts.begin(key); !job.firstWrite {
			job.Save = nil
		}
	}
	job.slotless = job.Action.Verb == model.Read || job.Action.Verb == model.Try && decision.Claim.Reserved == 0
	if job.slotless {
		e.countSlotless(key.Namespace, 1)
	}
	if job.Save != nil || job.Action.Verb != model.Nothing {
		return job
	}
	if calm := decide.CalmAfter(snapshot, decision); calm != nil {
		e.calm[key] = calm
	}
	// Most workloads are idle most of the time, and then only what is stored is kept.
	if decision.Idle && !w.active && w.damage == "" && w.misplaced == "" {
		delete(e.workloads, key)
		if e.resting[key] = nil; w.saved.Format != 0 {
			e.resting[key] = record.RestOf(w.saved)
		}
	}
	return nil
}

// unsaved returns the state to store, if that differs and may be stored now.
func (e *Engine) unsaved(w *workload) *v1alpha1.Status {
	if e.cfg.Policy.Shadow || w.damage != "" || e.world.API.Set() || !w.unsure && !model.WorthStoring(w.saved, w.state.Stored) {
		return nil
	}
	return w.state.Stored.DeepCopy()
}
