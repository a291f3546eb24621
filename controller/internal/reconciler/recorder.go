package reconciler

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/observe"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// The timeline may add a twelfth to a stored workflow, and minTimeline to any.
	timelineShare = 12
	minTimeline   = 8 << 10
	// logsPerReconcile bounds the logs that one commit waits for.
	logsPerReconcile = 16
	// refusalsPerTry is how many commits in a row a webhook denies before one is tried without the record.
	refusalsPerTry = 16
)

// A record is what commits store for people to read afterwards. Nothing is decided from it, and it is no reason to commit.
type record struct {
	stages stages.Recorder
	lines  lastlines.Kept
	// givenUp says that the record has been in the workflow's way, and is no longer stored.
	givenUp bool
	// refusals counts the commits that were refused since the last that landed. blamed says that one has landed only
	// once the record was taken out of it.
	refusals int
	blamed   bool
	// bug is a panic in the work on it, after which none is done. logged says that it has been reported.
	bug    *panicError
	logged bool
}

// guard runs code that works on the record. A panic in it costs the record, and not the workflow.
func (r *record) guard(do func()) {
	if r.bug != nil {
		return
	}
	if bug := asPanic(catchPanic(func() error { do(); return nil })); bug != nil {
		*r = record{bug: bug}
	}
}

// load takes a version of the workflow that has just been decoded.
func (r *record) load(w *loaded, now time.Time) {
	r.guard(func() {
		r.stages.Load(w.wf, w.engine.OpenPods(), now)
		if r.lines = nil; !w.cfg.NoLastLines {
			r.lines = lastlines.Of(w.wf)
		}
	})
}

// unload frees what the stored workflow has too.
func (r *record) unload() { r.stages, r.lines = stages.Recorder{}, nil }

// write sets the annotations, in at most half of the room that all others leave.
func (r *record) write(w *loaded) {
	annotations := w.wf.Annotations
	stored := len(w.snapshot.JSON) - fence.RecordSize(w.snapshot.Annotations)
	removeRecord(w.wf)
	room := (pod.AnnotationRoom(annotations) - fence.AnnotationReserve) / 2
	if r.givenUp || w.endingForSize {
		return
	}
	r.guard(func() {
		if lines := r.lines.Encode(w.wf); len(lines) <= room {
			setOrRemove(annotations, api.AnnotationLastLines, lines)
			room -= len(lines)
		}
		setOrRemove(annotations, api.AnnotationTimeline, r.stages.Encode(w.wf, min(room, max(minTimeline, stored/timelineShare))))
	})
}

// removeRecord reports whether the workflow had any.
func removeRecord(wf *api.Workflow) bool {
	had := fence.RecordSize(wf.Annotations) > 0
	delete(wf.Annotations, api.AnnotationTimeline)
	delete(wf.Annotations, api.AnnotationLastLines)
	return had
}

// suspect takes the failure of a commit, and reports whether to try that without the record, which a policy on annotations
// may refuse. That is worth a write at once if the refusal names the record or would end the workflow, and else now and then.
func (r *record) suspect(err error) bool {
	if store.Refused(err) {
		r.refusals++
	}
	return store.Permanent(err) || store.RefusedOver(err, api.AnnotationTimeline, api.AnnotationLastLines) ||
		store.Refused(err) && r.refusals%refusalsPerTry == 0
}

// blame takes a commit that has landed only without the record. Once may be chance, as when a policy is lifted just then.
func (r *record) blame() { r.givenUp, r.blamed = r.givenUp || r.blamed, true }

// A recorder brings the record up to date before a commit.
type recorder struct {
	*record
	// diagnostics may be nil.
	diagnostics Diagnostics
	view        *view
	requeue     *requeue
	observer    *observe.Workflow
}

// see takes what the engine has decided, and all that it says the workflow waits on.
func (r *recorder) see(ctx context.Context, w *loaded, waits []engine.Wait) {
	r.guard(func() { r.stages.SeeWaits(w.wf, waits, r.view.now) })
	r.seePods(ctx, w)
}

// seePods is for a commit in the midst of deciding, which may end steps though the engine has yet to list its waits.
func (r *recorder) seePods(ctx context.Context, w *loaded) {
	r.guard(func() {
		if r.givenUp {
			r.stages.ForgetEnded()
		}
		seen := r.stages.SeePods(w.wf, w.engine.OpenPods(), func(name string) *corev1.Pod { return r.view.ByName[name] }, r.view.now)
		if r.diagnostics != nil && !r.givenUp {
			r.askKubelets(ctx, w, seen)
		}
	})
}

func (r *recorder) logBug(ctx context.Context) {
	if bug := r.bug; bug != nil && !r.logged {
		r.logged = true
		metrics.Errors.Inc(metrics.OperationPanic)
		r.observer.Log(ctx, slog.LevelError, "Workflow goes on without its timeline after a panic", "error", bug, "stack", string(bug.stack))
	}
}

// podOf returns the last state of a pod that is gone.
func (r *recorder) podOf(w *loaded, n *api.Node) *corev1.Pod { return r.view.ByName[w.wf.PodName(n)] }

// askKubelets reads logs before the commit that fails their nodes, since the pods may be deleted right after it.
func (r *recorder) askKubelets(ctx context.Context, w *loaded, seen stages.Seen) {
	r.requeue.at(seen.RecheckAt)
	nodes, containers := r.logsToRead(w, seen.Ended)
	if len(seen.Slow)+len(nodes) == 0 || r.hasPodsToStop(w.wf) {
		return
	}
	if len(seen.Slow) > 0 {
		events := r.diagnostics.Events(ctx, w.wf.Namespace)
		for _, n := range seen.Slow {
			r.stages.Explain(n.ID, r.podOf(w, n), events)
		}
	}
	if len(nodes) > 0 {
		// After a client's write, which may be a terminate, the commit would only meet a conflict.
		for i, log := range r.diagnostics.Logs(ctx, containers, func() bool { return !r.view.outdated() }) {
			r.lines = r.lines.With(w.wf, nodes[i], log)
		}
	}
}

func (r *recorder) logsToRead(w *loaded, ended []*api.Node) (nodes []*api.Node, containers []store.Container) {
	if w.cfg.NoLastLines {
		return nil, nil
	}
	for _, n := range r.lines.Wanted(w.wf, ended) {
		if p := r.view.Get(w.wf.PodName(n)); p != nil && len(nodes) < logsPerReconcile {
			if name := lastlines.Container(n, p); name != "" {
				nodes, containers = append(nodes, n), append(containers, store.Container{Pod: p, Name: name})
			}
		}
	}
	return nodes, containers
}

// hasPodsToStop reports whether a client's stop is waiting for the commit.
func (r *recorder) hasPodsToStop(wf *api.Workflow) bool {
	// As of the workflow's start, only a deadline of zero has passed.
	shutdown := engine.ShutdownOf(wf, wf.Status.StartedAt.Time)
	for _, p := range r.view.ByName {
		if shutdown.Covers(p) && pod.Live(p) && !pod.Stopped(p) && p.DeletionTimestamp == nil {
			return true
		}
	}
	return false
}
