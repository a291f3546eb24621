package fence

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

const (
	// maxListed bounds the gated pods of one workflow, since all of an object's annotations must fit in 256 KiB.
	maxListed = 500
	// AnnotationReserve is more than all our annotations on a workflow take, apart from api.AnnotationStarting.
	AnnotationReserve = 1 << 10
	// uidSize is what one pod takes in api.AnnotationStarting.
	uidSize = len("00000000-0000-0000-0000-000000000000,")
)

// MaxGated returns how many of the workflow's pods may be gated at once, which is as many as a commit has room to list.
func (x *PodIndex) MaxGated() int {
	annotations := x.Workflow.Annotations
	room := pod.AnnotationRoom(annotations) + len(annotations[api.AnnotationStarting]) + RecordSize(annotations) - AnnotationReserve
	return min(max(1, room/uidSize), maxListed)
}

// RecordSize returns the bytes of a workflow's annotations that are only for people to read, and give way to all else.
func RecordSize(annotations map[string]string) (size int) {
	for _, key := range []string{api.AnnotationTimeline, api.AnnotationLastLines} {
		if value, ok := annotations[key]; ok {
			size += len(key) + len(value)
		}
	}
	return size
}

// Gate returns the pod to create for a node: a copy of wanted that cannot run, vanish or be taken for another.
// These marks go on last, so that nothing in a workflow can override them.
func (x *PodIndex) Gate(wanted *corev1.Pod, nodeID, shard, instanceID string) *corev1.Pod {
	p := wanted.DeepCopy()
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SchedulingGate})
	p.Finalizers = append(p.Finalizers, api.Finalizer)
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.AnnotationFence, x.Ours.OnPod())
	p.Annotations[api.AnnotationNodeID] = nodeID
	delete(p.Annotations, api.AnnotationAdmitted)
	metav1.SetMetaDataLabel(&p.ObjectMeta, api.LabelShard, shard)
	p.Labels[api.LabelCompleted] = "false"
	delete(p.Labels, api.LabelInstanceID)
	if instanceID != "" {
		p.Labels[api.LabelInstanceID] = instanceID
	}
	// A gated pod may not have a nodeName.
	pod.PinByAffinity(&p.Spec)
	return p
}

// A Rejection says why a node cannot have a pod. The zero value accepts the pod.
type Rejection struct {
	// Cause goes into the node's message.
	Cause string
	// Permanent ends the node in Error. Otherwise the node waits, and its pod is asked for again.
	Permanent bool
}

// Reject judges the pod that has a waiting node's name after a create. That need not be the pod that was sent: it
// may have been there before, and a webhook may have changed it.
func (x *PodIndex) Reject(p *corev1.Pod, shard string) Rejection {
	var lost string
	switch state := x.State(p); {
	case state == Unfenced && awaitsAdoption(p):
		return Rejection{}
	case state == Unfenced:
		lost = "scheduling gate"
	case state == Obsolete && !HasStamp(p):
		lost = "annotation " + api.AnnotationFence
	case state != Listable:
		return Rejection{Cause: fmt.Sprintf("an earlier pod %s has yet to go", p.Name)}
	case !HasResultFinalizer(p):
		lost = "finalizer"
	case p.Labels[api.LabelShard] == "":
		lost = "label " + api.LabelShard
	case p.Labels[api.LabelShard] != shard:
		// After a reshard, a deposed owner may give the pod its old label until that owner's lease ends.
		return Rejection{Cause: fmt.Sprintf("pod %s bears the label of another shard", p.Name)}
	default:
		return Rejection{}
	}
	return Rejection{Permanent: true, Cause: fmt.Sprintf(
		"pod %s lost its %s as it was created, probably to an admission webhook; it may have run, so it is not replaced", p.Name, lost)}
}
