package reconciler

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// maxStarting bounds the pods of one workflow that are uncommitted or listed at once,
// since an object's annotations hold 256 KiB in all. startingLimit may allow fewer.
const maxStarting = 500

// minBatch is how many pods a small workflow creates for one commit. Fewer would spend
// the time on commits, and more would keep the first ones waiting behind their gates.
const minBatch = 64

// facts is what a pass tells the engine. It does no I/O.
type facts struct {
	ledger
	now      time.Time
	pods     map[string]*corev1.Pod
	gone     map[string]bool
	refusals map[string]refusal
	// ungateErrors is keyed by the pod's UID.
	ungateErrors map[types.UID]refusedWrite
	reports      map[string]*wire.Report
	answers      map[engine.Need]engine.Answer
	// made holds the pods created or adopted since the last commit, by node ID.
	made map[string]*corev1.Pod
	room int
	// offered says that the engine has used some of the room.
	offered bool
	// oversize says that the workflow is ending for its size, and may use the room that is kept for that.
	oversize bool
}

func (f *facts) Room() int { return f.room }

func (f *facts) Answer(need engine.Need) (engine.Answer, bool) {
	answer, ok := f.answers[need]
	return answer, ok
}

func (f *facts) Pod(nodeID string) engine.PodFact {
	if made := f.made[nodeID]; made != nil {
		return engine.PodFact{Pod: made, Report: f.reportOf(nodeID, made)}
	}
	node := f.wf.Status.Nodes[nodeID]
	if node == nil || node.AwaitsPod() {
		if r := f.refusals[nodeID]; r.standsAt(f.now) {
			return engine.PodFact{CreateError: r.cause, Permanent: r.permanent}
		}
		return engine.PodFact{}
	}

	name := f.wf.PodName(node)
	p := f.pods[name]
	switch {
	case p == nil && !f.gone[name]:
		return engine.PodFact{}
	case p == nil, f.gone[name] && WorkflowOf(p).UID != f.wf.UID:
		return f.absent(node, p)
	case f.standing(p) != current:
		return f.unlisted(p)
	case neverStarts(p):
		return engine.PodFact{NeverStarted: true}
	}
	fact := engine.PodFact{Pod: p, Report: f.reportOf(nodeID, p), UngateError: f.ungateErrors[p.UID].cause}
	fact.Unmarked = p.Annotations[api.AnnotationFence] == "" && !pod.ByArgo(p)
	if f.gone[name] {
		// Someone took the finalizer off. What we last saw may still be its result.
		if last := pod.Assess(p, fact.Report, f.now); !last.Phase.Finished() && !last.NeedsReport {
			return engine.PodFact{Gone: true, Cause: pod.LossCause(p)}
		}
	}
	return fact
}

// absent is the fact of a node whose pod a live read did not find. other is the pod that has its name, or nil.
func (f *facts) absent(node *api.Node, other *corev1.Pod) engine.PodFact {
	cameWithCopy := restored(&f.wf.ObjectMeta) && !node.StartedAt.After(f.wf.CreationTimestamp.Time)
	fact := engine.PodFact{Gone: true}
	switch name := f.wf.PodName(node); {
	case cameWithCopy && awaitsRestore(f.wf, f.now):
		return engine.PodFact{}
	case other != nil:
		fact.Cause = fmt.Sprintf("pod %s exists, but its owner reference and annotations do not say that it is this workflow's", name)
	case cameWithCopy:
		fact.Cause = fmt.Sprintf("the workflow was restored from a copy, and its pod %s is not there", name)
	}
	return fact
}

// unlisted is the fact of a node whose name a gated pod has, which no commit lists.
func (f *facts) unlisted(p *corev1.Pod) engine.PodFact {
	switch {
	case stampOf(&p.ObjectMeta).lease == adoptedLease:
		return engine.PodFact{NeverStarted: true}
	case stampOf(&f.wf.ObjectMeta).workflow != f.wf.UID:
		return engine.PodFact{Gone: true, Cause: fmt.Sprintf("pod %s was not started, as the workflow lost its annotation %s", p.Name, api.AnnotationStarting)}
	}
	// A deposed owner made it, which it could do only once the node's own was deleted.
	return engine.PodFact{Gone: true}
}

func (f *facts) reportOf(nodeID string, p *corev1.Pod) *wire.Report {
	if report := f.reports[nodeID]; pod.Reports(p, report) {
		return report
	}
	return nil
}

// openRoom sets how many pods the pass may create. A batch grows with the workflow, as
// the cost of its commit does, and refused pods count: more of them would be refused too.
// Adoptable pods do not, since it takes room to adopt them.
func (f *facts) openRoom() {
	waiting := 0
	for _, r := range f.refusals {
		if r.standsAt(f.now) {
			waiting++
		}
	}
	for _, p := range f.pods {
		if api.Gated(p) && f.standing(p) != adoptable {
			waiting++
		}
	}
	f.room = max(0, min(max(minBatch, len(f.wf.Status.Nodes)/2), startingLimit(f.wf)-waiting))
}
