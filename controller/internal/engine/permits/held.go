// Package permits keeps a workflow's side of its locks: which permits it holds, and which it asks for.
//
// The engine grants nothing. A walk lists a lock request and asks for its verdict, and the caller has the engine decide
// again once it has one. A grant goes into the workflow's record, which is committed with the nodes. A permit is released
// by dropping it from the record, once its holder has finished.
package permits

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Held is the record of a workflow's permits. It is kept between decisions.
type Held struct {
	wf *api.Workflow
	// record is nil unless the workflow has asked for a permit. Every change gives it a new address, so the workflow
	// shows it exactly if it equals shown.
	record, shown *permit.Record
}

// Load reads the record of a workflow that has a mark or a status.synchronization.
func Load(wf *api.Workflow) *Held {
	marked := wf.Annotations[api.AnnotationPermits] != ""
	if wf.Status.Synchronization == nil && !marked {
		return &Held{wf: wf}
	}
	record := permit.RecordOf(wf)
	_, retried := wf.Annotations[api.AnnotationFinished]
	switch {
	case retried || record.UID == "":
		// A record that outlived a finish, or came with a copy, is of permits that this run does not hold.
		return &Held{wf: wf, shown: &record}
	case !marked:
		// Argo's controller wrote this one, so the workflow does not show our mark yet.
		return &Held{wf: wf, record: &record, shown: &permit.Record{}}
	}
	return &Held{wf: wf, record: &record, shown: &record}
}

func (h *Held) update(edit func(*permit.Record)) {
	h.record = new(*h.record)
	edit(h.record)
}

// Holds reports whether a node, or permit.Workflow, holds its locks.
func (h *Held) Holds(holder string) bool { return h.record != nil && h.record.Holding[holder] != nil }

// Lacks reports whether a frame, or one around it, was let in without its locks. Only a shutdown does that.
func (h *Held) Lacks(f *calls.Frame) bool {
	for ; f != nil; f = f.In {
		if f.Call.Template.Synchronization.Asks() && !h.Holds(f.Call.ID) {
			return true
		}
	}
	return false
}

// Around returns the permits that a frame's pod runs under.
func (h *Held) Around(f *calls.Frame) []permit.Permit {
	if h.record == nil {
		return nil
	}
	permits := permit.Request{Holder: permit.Workflow, Locks: h.record.Holding[permit.Workflow]}.Permits()
	for ; f != nil; f = f.In {
		permits = append(permits, permit.Request{Holder: f.Call.ID, Locks: h.record.Holding[f.Call.ID]}.Permits()...)
	}
	return permits
}

// ReleaseFinished drops what finished nodes hold, or the whole record if the workflow has finished.
func (h *Held) ReleaseFinished(g graph.View) {
	if h.record == nil || h.wf.Status.Phase.Finished() {
		h.record = nil
		return
	}
	for holder := range h.record.Holding {
		if n := g.Get(holder); holder != permit.Workflow && (n == nil || n.Phase.Finished()) {
			h.update(func(r *permit.Record) { delete(r.Holding, holder) })
		}
	}
}

// Show brings status.synchronization and the mark up to date with the record.
func (h *Held) Show(w *status.Writer) {
	if h.record == h.shown {
		return
	}
	h.shown = h.record
	if h.record == nil {
		w.Update(func(wf *api.Workflow) { wf.Status.Synchronization = nil })
		w.RemoveAnnotation(api.AnnotationPermits)
		return
	}
	w.Update(func(wf *api.Workflow) { wf.Status.Synchronization = h.record.Status(wf.Namespace, wf.Name) })
	w.SetAnnotation(api.AnnotationPermits, h.record.String())
}
