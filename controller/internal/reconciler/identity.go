package reconciler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Whoever may update a pod can remove or change its owner reference, labels and annotations, and a restore from
// a backup drops some of them. What is here says whose such a pod is, and what to write so that it says so again.

func hasWorkflowOwner(p *corev1.Pod) bool { return slices.ContainsFunc(p.OwnerReferences, isWorkflow) }

// belongsTo reports whether a pod is a workflow's. known is the pod of that name that the workflow last had, or nil.
func belongsTo(key store.Key, p, known *corev1.Pod) bool {
	named, stamped := WorkflowOf(p), stampOf(&p.ObjectMeta).workflow
	switch {
	case named == key:
		return true
	case key.UID == "" || key.Name == "":
		return false
	case stamped == key.UID:
		return true
	}
	// If it names another workflow twice over, that one has adopted it.
	adopted := hasWorkflowOwner(p) && (stamped == named.UID || pod.ByArgo(p))
	return known != nil && known.UID == p.UID && !adopted
}

// orphaned reports whether a pod was made for a step of a workflow with key's name, and no workflow owns it. It takes
// a mark of ours or Argo's, or a forged status could have any pod of the namespace adopted and stopped.
func orphaned(key store.Key, p *corev1.Pod) bool {
	if hasWorkflowOwner(p) {
		return false
	}
	name, labelled := p.Labels[api.LabelWorkflow]
	if !labelled {
		return hasOurFinalizer(p)
	}
	return name == key.Name && (p.Labels[api.LabelCompleted] != "" || held(p))
}

// hasMarks reports whether a pod still says all that it takes to judge it.
func hasMarks(p *corev1.Pod) bool {
	return p.Annotations[api.AnnotationNodeID] != "" && (stampOf(&p.ObjectMeta).workflow != "" || pod.ByArgo(p))
}

// podOwner is a workflow as its pods name it.
type podOwner struct {
	store.Key
	shard, instanceID string
}

// adoption returns what makes an orphan the workflow's. It leaves the pod unadmitted,
// like one of Argo's, so that it counts for a node only once a commit says so.
func (o podOwner) adoption(p *corev1.Pod) store.PodMarks {
	marks := o.repair(p, true)
	marks.Annotations = map[string]*string{api.AnnotationAdmitted: nil}
	if p.Annotations[api.AnnotationFence] != "" {
		marks.Annotations[api.AnnotationFence] = new(stamp{lease: adoptedLease, workflow: o.UID}.onPod())
	}
	return marks
}

// repair returns what a pod of the workflow lacks. hold says that it must have the finalizer too.
func (o podOwner) repair(p *corev1.Pod, hold bool) store.PodMarks {
	marks := store.PodMarks{Annotations: pod.LostMarks(p)}
	label := func(key, value string) {
		if p.Labels[key] == value {
			return
		}
		if marks.Labels == nil {
			marks.Labels = map[string]*string{}
		}
		if marks.Labels[key] = new(value); value == "" {
			marks.Labels[key] = nil
		}
	}
	label(api.LabelWorkflow, o.Name)
	label(api.LabelInstanceID, o.instanceID)
	if hold {
		label(api.LabelShard, o.shard)
		label(api.LabelCompleted, "false")
		// The API server takes no new finalizer once deletion has begun.
		if !hasOurFinalizer(p) && p.DeletionTimestamp == nil {
			marks.Finalizers = append(slices.Clip(p.Finalizers), api.Finalizer)
		}
	}
	// One that still has its stamp may have lost its owner on purpose, so that it outlives the workflow.
	if named := WorkflowOf(p); named.UID != o.UID || hasWorkflowOwner(p) && named.Name != o.Name {
		ours := (&api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: o.Name, UID: o.UID}}).AsOwner()
		others := slices.DeleteFunc(slices.Clone(p.OwnerReferences), isWorkflow)
		// An object has one controller at most.
		ours[0].Controller = new(metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: others}) == nil)
		marks.Owners = slices.Concat(others, ours)
	}
	return marks
}
