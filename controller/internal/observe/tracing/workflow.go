package tracing

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/timeline"
	"oarlock.dev/oarlock/telemetry"
)

// A Workflow is what one owner knows of one run's trace. It is nil while tracing is off, and
// its methods then do nothing.
type Workflow struct {
	identity
	// priorEnd is when the run before ended, or zero.
	priorEnd time.Time

	recorder timeline.Recorder
	// nodes holds the last version of each open node, and a marker for each finished one. It is nil until See is first called.
	nodes map[string]*api.Node
	// arrived is when this owner first saw the workflow as a new one, and started is when it saw it start. Either may be zero.
	// heldBy is the message that says what the workflow waited for between the two.
	arrived, started time.Time
	heldBy           string
	ended            bool
}

// These stand for finished nodes in Workflow.nodes. sent is one whose span this owner has sent, and inherited is one
// that had finished before this owner came.
var sent, inherited = new(api.Node), new(api.Node)

// Follow returns the trace of a stored workflow. That is old, unless old is nil or a retry has begun a new run.
func Follow(old *Workflow, meta *metav1.ObjectMeta) *Workflow {
	if !telemetry.Tracing() {
		return nil
	}
	w := old
	if run := runOf(meta); w == nil || w.run != run {
		w = &Workflow{identity: identity{uid: string(meta.UID), run: run}}
		w.priorEnd = api.EndingOf(&metav1.ObjectMeta{Annotations: map[string]string{api.AnnotationFinished: run}}).At
	}
	w.ReadParent(meta)
	return w
}

// Open reports whether spans are still to be sent.
func (w *Workflow) Open() bool { return w.Sampled() && !w.ended }

// SeePod takes a version of a pod, at the time that it comes.
func (w *Workflow) SeePod(p *corev1.Pod, now time.Time) {
	if !w.Open() {
		return
	}
	if w.nodes == nil {
		now = time.Time{} // The pod comes from a list, so it may have changed long ago.
	}
	if last := w.nodes[p.Annotations[api.AnnotationNodeID]]; last != sent && last != inherited {
		w.recorder.SeePod(p, now)
	}
}

// See takes each stored version of the workflow, and sends the spans of what has ended since the last.
func (w *Workflow) See(wf *api.Workflow, now time.Time) {
	if !w.Open() {
		return
	}
	if w.nodes == nil {
		w.inherit(wf, now)
		return
	}
	if wf.Status.Phase == api.Pending && statustext.ShowsWait(wf.Status.Message) && wf.Status.StartedAt.IsZero() {
		w.heldBy = wf.Status.Message
	}
	if w.started.IsZero() && !w.arrived.IsZero() && !wf.Status.StartedAt.IsZero() {
		w.started = now
	}
	for id, n := range wf.Status.Nodes {
		before := w.nodes[id]
		if before == sent || before == inherited {
			if n.Phase.Finished() {
				continue
			}
			before = nil // A retry has reopened it.
		}
		if before != n {
			w.recorder.SeeNode(before, n, now)
		}
		w.nodes[id] = n
		if n.Phase.Finished() {
			w.sendNode(wf, n, now)
		}
	}
	if wf.Status.Phase.Finished() {
		w.End(wf, now)
	}
}

func (w *Workflow) inherit(wf *api.Workflow, now time.Time) {
	w.ended, w.nodes = wf.Status.Phase.Finished(), map[string]*api.Node{}
	if wf.Status.Phase == "" {
		w.arrived = now
	}
	for id, n := range wf.Status.Nodes {
		w.nodes[id] = inherited
		if !n.Phase.Finished() {
			w.nodes[id] = n
			w.recorder.SeeNode(n, n, time.Time{})
		}
	}
}

// End sends the workflow's span, and that of every node of the run that this owner has not sent.
// Whatever has not finished is cut short, as by a deletion.
func (w *Workflow) End(wf *api.Workflow, now time.Time) {
	if !w.Open() {
		return
	}
	if w.nodes == nil {
		w.nodes = map[string]*api.Node{}
	}
	for id, n := range wf.Status.Nodes {
		if w.nodes[id] != sent && !w.isPrior(n) {
			w.sendNode(wf, n, now)
		}
	}
	w.sendWorkflow(wf, now)
	*w = Workflow{identity: w.identity, ended: true}
}

// isPrior reports whether a node is kept from an earlier run, which has sent it.
func (w *Workflow) isPrior(n *api.Node) bool {
	last := w.nodes[n.ID]
	return !w.priorEnd.IsZero() && (last == nil || last == inherited) && n.Phase.Finished() && !n.FinishedAt.After(w.priorEnd)
}
