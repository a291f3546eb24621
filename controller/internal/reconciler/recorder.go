package reconciler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/stages"
)

const (
	// The timeline may add a twelfth to a stored workflow, and minTimeline to any.
	timelineShare = 12
	minTimeline   = 8 << 10
	// logsPerReconcile bounds the logs that one commit waits for.
	logsPerReconcile = 16
)

// A record is what commits store for people to read afterwards. Nothing is decided from it, and it is no reason to commit.
type record struct {
	stages stages.Recorder
	lines  lastlines.Kept
	// givenUp says that the workflow has needed the room.
	givenUp bool
}

// load takes a version of the workflow that has just been decoded.
func (r *record) load(w *loaded, now time.Time) {
	r.stages.Load(w.wf, w.engine.OpenPods(), now)
	if r.lines = nil; !w.cfg.NoLastLines {
		r.lines = lastlines.Of(w.wf)
	}
}

// unload frees what the stored workflow has too.
func (r *record) unload() { *r = record{givenUp: r.givenUp} }

// write sets the annotations, in at most half of the room that all others leave.
func (r *record) write(w *loaded) {
	annotations := w.wf.Annotations
	stored := len(w.snapshot.JSON) - fence.RecordSize(w.snapshot.Annotations)
	delete(annotations, api.AnnotationTimeline)
	delete(annotations, api.AnnotationLastLines)
	room := (pod.AnnotationRoom(annotations) - fence.AnnotationReserve) / 2
	if r.givenUp || w.endingForSize {
		return
	}
	if lines := r.lines.Encode(); len(lines) <= room {
		setOrRemove(annotations, api.AnnotationLastLines, lines)
		room -= len(lines)
	}
	setOrRemove(annotations, api.AnnotationTimeline, r.stages.Encode(w.wf, min(room, max(minTimeline, stored/timelineShare))))
}

// giveWay takes the record out of a workflow that is too large, and reports whether that made it any smaller.
func (r *record) giveWay(w *loaded) bool {
	if fence.RecordSize(w.wf.Annotations) == 0 {
		return false
	}
	r.givenUp = true
	r.write(w)
	return true
}

// A recorder brings the record up to date before a commit.
type recorder struct {
	*record
	env Environment
	// diagnostics may be nil.
	diagnostics Diagnostics
	view        *view
	requeue     *requeue
}

// see takes what the engine has decided, and all that it says the workflow waits on.
func (r *recorder) see(ctx context.Context, w *loaded, waits []engine.Wait) {
	// A pod that is gone has its last state, and may still have Events.
	podOf := func(n *api.Node) *corev1.Pod { return r.view.ByName[w.wf.PodName(n)] }
	if r.givenUp {
		r.stages.ForgetEnded()
	}
	r.stages.SeeWaits(w.wf, waits, r.view.now)
	seen := r.stages.SeePods(w.wf, w.engine.OpenPods(), podOf, r.view.now)
	if r.diagnostics == nil || r.givenUp {
		return
	}
	r.requeue.at(seen.RecheckAt)
	for _, n := range seen.Slow {
		if p := podOf(n); p != nil {
			r.stages.Explain(n.ID, p, r.diagnostics.Events(ctx, p))
		}
	}
	if !w.cfg.NoLastLines {
		r.keepLastLines(ctx, w.wf, seen.Ended)
	}
}

// keepLastLines reads logs before the commit that fails their nodes, since the pods may be deleted right after it.
func (r *recorder) keepLastLines(ctx context.Context, wf *api.Workflow, ended []*api.Node) {
	type request struct {
		node           *api.Node
		pod            *corev1.Pod
		container, log string
	}
	var requests []request
	for _, n := range r.lines.Wanted(wf, ended) {
		if p := r.view.Get(wf.PodName(n)); p != nil && len(requests) < logsPerReconcile {
			if container := lastlines.Container(n, p); container != "" {
				requests = append(requests, request{node: n, pod: p, container: container})
			}
		}
	}
	if len(requests) == 0 {
		return
	}
	r.env.Each(len(requests), func(i int) { requests[i].log = r.diagnostics.Log(ctx, requests[i].pod, requests[i].container) })
	for _, request := range requests {
		r.lines = r.lines.With(wf, request.node, request.log)
	}
}
