package reconciler

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// stamp is the value of api.AnnotationFence: LEASE/EPOCH/WORKFLOW on a workflow, and
// LEASE/EPOCH/WORKFLOW/GENERATION on a pod.
type stamp struct {
	lease    types.UID
	epoch    int64
	workflow types.UID
	// generation is that of the workflow from which the pod was decided.
	generation int64
}

// adoptedLease stands for the Lease in the stamp of a pod that was made for another workflow of the same name.
const adoptedLease types.UID = "adopted"

// stampOf returns the zero stamp if the object has none that can be read.
func stampOf(o *metav1.ObjectMeta) stamp {
	lease, rest, _ := strings.Cut(o.Annotations[api.AnnotationFence], "/")
	number, rest, ok := strings.Cut(rest, "/")
	if !ok {
		return stamp{}
	}
	epoch, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return stamp{}
	}
	workflow, generation, onPod := strings.Cut(rest, "/")
	s := stamp{lease: types.UID(lease), epoch: epoch, workflow: types.UID(workflow)}
	if onPod {
		s.generation, _ = strconv.ParseInt(generation, 10, 64)
	}
	return s
}

func (s stamp) onWorkflow() string { return fmt.Sprintf("%s/%d/%s", s.lease, s.epoch, s.workflow) }

func (s stamp) onPod() string { return fmt.Sprintf("%s/%d", s.onWorkflow(), s.generation) }

func (s stamp) sameTerm(ours stamp) bool {
	return s.workflow == ours.workflow && s.lease == ours.lease && s.epoch == ours.epoch
}

// mayDepose reports whether s could be a later owner's. Only the shard's Lease can tell
// that from a forgery, or from a stamp made under a Lease that is gone.
func (s stamp) mayDepose(ours stamp) bool {
	return s.workflow == ours.workflow && s.lease != adoptedLease && (s.lease != ours.lease || s.epoch > ours.epoch)
}

// WorkflowOf names the workflow that a pod was made for. Deleting a workflow without
// its dependants strips the owner reference, and then the stamp still tells.
func WorkflowOf(p *corev1.Pod) store.Key {
	if i := slices.IndexFunc(p.OwnerReferences, isWorkflow); i >= 0 {
		return store.Key{Namespace: p.Namespace, Name: p.OwnerReferences[i].Name, UID: p.OwnerReferences[i].UID}
	}
	return store.Key{Namespace: p.Namespace, Name: p.Labels[api.LabelWorkflow], UID: stampOf(&p.ObjectMeta).workflow}
}

func isWorkflow(owner metav1.OwnerReference) bool {
	return owner.Kind == api.KindWorkflow && strings.HasPrefix(owner.APIVersion, api.Group+"/")
}
