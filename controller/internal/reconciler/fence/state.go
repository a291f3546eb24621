package fence

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// State is what a pod is to its workflow. A gated pod that no commit lists is uncommitted, and is Listable or Obsolete.
type State int

const (
	// Listable is a gated pod that no commit lists yet, and that this owner decided from this very snapshot.
	Listable State = iota
	// Obsolete is a gated pod that is not listed, and that this owner will not list. It is being deleted, or was created
	// for another commit. That commit may still land until this owner has stamped the workflow.
	Obsolete
	// Unfenced is a pod that has no gate, though no commit let it run. It may be running with no node to show it.
	// Either a webhook removed the gate, or the pod is one that we did not create.
	Unfenced
	// Active is the pod of an open node.
	Active
	// Recorded is the pod of a finished node or workflow. Its result is stored.
	Recorded
	// Detached is a pod that once had a node, which a retry or a restart has taken from it.
	Detached
)

// A PodIndex is a workflow with the pods that its last commit listed. It tells which pod is which node's. A name
// alone cannot tell that, because retries and deposed owners reuse names.
type PodIndex struct {
	Workflow *api.Workflow
	// Ours is the stamp for a pod that is decided from this snapshot.
	Ours   Stamp
	listed sets.Set[string]
}

// NewPodIndex indexes a workflow for the owner whose Lease and Epoch are given. Whoever owns no shard gives the zero Stamp.
func NewPodIndex(wf *api.Workflow, owner Stamp) *PodIndex {
	x := &PodIndex{Workflow: wf, Ours: owner}
	x.Reload()
	return x
}

// Reload reads the workflow's metadata again, as is needed after a commit.
func (x *PodIndex) Reload() {
	x.Ours.Workflow, x.Ours.Generation = x.Workflow.UID, x.Workflow.Generation
	x.listed = sets.New(strings.Split(x.Workflow.Annotations[api.AnnotationStarting], ",")...).Delete("")
}

// State returns what a pod is to the workflow. The answer holds only once the caller has ruled out a later owner, and
// has read the workflow live if a pod's stamp names a later generation.
func (x *PodIndex) State(p *corev1.Pod) State {
	node := x.NodeOf(p)
	switch {
	case x.Unlisted(p):
		if StampOf(p) == x.Ours && !Finished(x.Workflow) && p.DeletionTimestamp == nil {
			return Listable
		}
		return Obsolete
	case Finished(x.Workflow), node != nil && node.Phase.Finished():
		return Recorded
	case node != nil && !node.AwaitsPod():
		return Active
	case api.Gated(p), Admitted(p), Completed(p):
		return Detached
	case createdElsewhere(p) && (p.DeletionTimestamp != nil || node != nil && pod.FailedUnstarted(p)):
		// The pod has no result to give, so a node that took it would only give it up again.
		return Detached
	}
	return Unfenced
}

// Unlisted reports whether a pod is gated, and no commit has listed it.
func (x *PodIndex) Unlisted(p *corev1.Pod) bool { return api.Gated(p) && !x.listed.Has(string(p.UID)) }

// NodeOf returns the node whose pod has p's name, or nil.
func (x *PodIndex) NodeOf(p *corev1.Pod) *api.Node {
	wf := x.Workflow
	fits := func(n *api.Node) bool { return n != nil && n.Type.RunsPod() && wf.PodName(n) == p.Name }
	if node := wf.Status.Nodes[p.Annotations[api.AnnotationNodeID]]; fits(node) {
		return node
	}
	// Anybody can change the annotation, and nobody the name. The name is the node's ID, or ends in the same hash as that.
	hash := p.Name[max(0, strings.LastIndexByte(p.Name, '-')):]
	for _, id := range [...]string{p.Name, wf.Name + hash} {
		if node := wf.Status.Nodes[id]; fits(node) {
			return node
		}
	}
	return nil
}

// ListForCommit adds the pods that were created since the last commit, and returns api.AnnotationStarting for the next one.
// That lists the pods of open nodes that have not yet been seen without their gate. If the commit fails, discard the index.
func (x *PodIndex) ListForCommit(created map[string]*corev1.Pod, all Pods) string {
	for _, p := range created {
		x.listed.Insert(string(p.UID))
	}
	uids := sets.New[string]()
	for _, p := range all.ByName {
		if api.Gated(p) && x.State(p) == Active {
			uids.Insert(string(p.UID))
		}
	}
	return strings.Join(sets.List(uids), ",")
}

// Pods is what an owner knows of one workflow's pods.
type Pods struct {
	ByName map[string]*corev1.Pod
	// Gone names the pods that a live read did not find. ByName may still hold their last known state.
	Gone map[string]bool
}

// Existing yields the pods that are not gone, in no order.
func (s Pods) Existing(yield func(*corev1.Pod) bool) {
	for name, p := range s.ByName {
		if !s.Gone[name] && !yield(p) {
			return
		}
	}
}

// Get returns the pod of that name, or nil if it is unknown or gone.
func (s Pods) Get(name string) *corev1.Pod {
	if s.Gone[name] {
		return nil
	}
	return s.ByName[name]
}

// Where returns the existing pods that are wanted, in the order of their names.
func (s Pods) Where(wanted func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	for p := range s.Existing {
		if wanted(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

// Finished reports whether a workflow has a terminal phase or the completed label. Either one means that nothing more may start.
func Finished(wf *api.Workflow) bool {
	return wf.Status.Phase.Finished() || wf.Labels[api.LabelCompleted] == "true"
}

// Admitted reports whether an owner has let a pod run, or has adopted it for a node.
func Admitted(p *corev1.Pod) bool { return p.Annotations[api.AnnotationAdmitted] != "" }

// HasOurFinalizer reports whether a pod is kept until its result is committed.
func HasOurFinalizer(p *corev1.Pod) bool { return slices.Contains(p.Finalizers, api.Finalizer) }

// HasResultFinalizer reports whether a pod has our finalizer or Argo's, which nobody else would remove after a take-over.
func HasResultFinalizer(p *corev1.Pod) bool {
	return HasOurFinalizer(p) || slices.Contains(p.Finalizers, api.ArgoFinalizer)
}

// Completed reports whether a pod has been through PodChange.Complete.
func Completed(p *corev1.Pod) bool {
	return !HasResultFinalizer(p) && p.Labels[api.LabelCompleted] == "true"
}

// NeverStarts reports whether a pod provably has not run and never will: a pod that is being deleted cannot be bound.
func NeverStarts(p *corev1.Pod) bool { return p.DeletionTimestamp != nil && p.Spec.NodeName == "" }

// createdElsewhere reports whether a pod was created by Argo's controller, or for an earlier workflow of the same name.
func createdElsewhere(p *corev1.Pod) bool { return pod.ByArgo(p) || StampOf(p).Lease == Adopted }

// awaitsAdoption reports whether a pod that we did not start could become a node's. Argo creates a pod before it
// writes the node, so one may be running that no node shows yet. So may an orphan.
func awaitsAdoption(p *corev1.Pod) bool {
	return !Admitted(p) && p.DeletionTimestamp == nil && createdElsewhere(p)
}
