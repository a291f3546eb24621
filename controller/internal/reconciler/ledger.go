package reconciler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// ledger is a workflow with the pods that it has committed to start. It tells which
// pod is whose, which a name alone cannot: retries and deposed owners reuse names.
type ledger struct {
	wf *api.Workflow
	// ours is what a pod decided from this snapshot is stamped with.
	ours     stamp
	starting map[types.UID]bool
}

func newLedger(wf *api.Workflow, term Term) ledger {
	l := ledger{wf: wf, ours: term.stamp(wf.UID), starting: map[types.UID]bool{}}
	l.ours.generation = wf.Generation
	for uid := range strings.SplitSeq(wf.Annotations[api.AnnotationStarting], ",") {
		if uid != "" {
			l.starting[types.UID(uid)] = true
		}
	}
	return l
}

// standing is what a pod is to its workflow.
type standing int

const (
	// adoptable is uncommitted, and was decided from this very snapshot.
	adoptable standing = iota
	// abandoned is uncommitted, and is being deleted or was made for a commit that can no longer land.
	abandoned
	// escaped lost its gate without a commit, so it may be running with no node to show it.
	escaped
	// current is the pod of an open node.
	current
	// spent is the pod of a finished node or workflow.
	spent
	// leftover once had a node, which a retry or a restart has taken from it.
	leftover
)

// standing must be asked only once a later owner has been ruled out, and a pod
// that claims a later generation has been checked against a live read.
func (l ledger) standing(p *corev1.Pod) standing {
	node := l.nodeOf(p)
	switch {
	case api.Gated(p) && !l.starting[p.UID]:
		if stampOf(&p.ObjectMeta) == l.ours && !finished(l.wf) && p.DeletionTimestamp == nil {
			return adoptable
		}
		return abandoned
	case finished(l.wf), node != nil && node.Phase.Finished():
		return spent
	case node != nil && !node.AwaitsPod():
		return current
	case api.Gated(p), p.Annotations[api.AnnotationAdmitted] != "", released(p):
		return leftover
	case madeElsewhere(p) && (p.DeletionTimestamp != nil || node != nil && pod.FailedUnstarted(p)):
		// It has no result to give, and a node that took it would only give it up again.
		return leftover
	}
	return escaped
}

func (l ledger) nodeOf(p *corev1.Pod) *api.Node {
	fits := func(n *api.Node) bool { return n != nil && n.Type.RunsPod() && l.wf.PodName(n) == p.Name }
	nodes := l.wf.Status.Nodes
	if node := nodes[p.Annotations[api.AnnotationNodeID]]; fits(node) {
		return node
	}
	// The annotation can be changed, and the name cannot. It is the node's ID, or ends in the same hash.
	for _, id := range [...]string{p.Name, l.wf.Name + p.Name[max(0, strings.LastIndexByte(p.Name, '-')):]} {
		if fits(nodes[id]) {
			return nodes[id]
		}
	}
	return nil
}

// stillStarting returns api.AnnotationStarting for the next commit: the pods of open
// nodes that have yet to be seen without their gate.
func (l ledger) stillStarting(pods map[string]*corev1.Pod) string {
	uids := map[string]bool{}
	for _, p := range pods {
		if api.Gated(p) && l.standing(p) == current {
			uids[string(p.UID)] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(uids)), ",")
}

func finished(wf *api.Workflow) bool {
	return wf.Status.Phase.Finished() || wf.Labels[api.LabelCompleted] == "true"
}

// held counts Argo's finalizer too, which nobody else would now remove.
func held(p *corev1.Pod) bool {
	return slices.Contains(p.Finalizers, api.Finalizer) || slices.Contains(p.Finalizers, api.ArgoFinalizer)
}

func released(p *corev1.Pod) bool { return !held(p) && p.Labels[api.LabelCompleted] == "true" }

// neverStarts holds for good once it holds: a pod that is being deleted cannot be bound.
func neverStarts(p *corev1.Pod) bool { return p.DeletionTimestamp != nil && p.Spec.NodeName == "" }
