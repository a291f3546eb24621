package tracing

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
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
	// arrived and started are when the workflow was seen to do so, or zero. heldBy is what kept it between the two.
	arrived, started time.Time
	heldBy           string
	ended            bool
}

// sent marks a node whose span this owner has sent, and inherited one that had finished before it came.
var sent, inherited = new(api.Node), new(api.Node)

// Follow returns the trace of a stored workflow, which is old unless a new run has begun. old may be nil.
func Follow(old *Workflow, meta *metav1.ObjectMeta) *Workflow {
	if !telemetry.Tracing() {
		return nil
	}
	w := old
	if run := runOf(meta); w == nil || w.run != run {
		w = &Workflow{identity: identity{uid: string(meta.UID), run: run}}
		w.priorEnd = api.EndingOf(&metav1.ObjectMeta{Annotations: map[string]string{api.AnnotationFinished: run}}).At
	}
	w.Adopt(meta)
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
		now = time.Time{} // It comes from a list, and may be old.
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
	if wf.Status.Phase == api.Pending && wf.Status.Message != "" && wf.Status.StartedAt.IsZero() {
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
		if w.nodes[id] = n; n.Phase.Finished() {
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
		if w.nodes[id] = inherited; !n.Phase.Finished() {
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
