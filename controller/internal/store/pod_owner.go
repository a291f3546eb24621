package store

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// IsWorkflow reports whether an owner reference names a workflow.
func IsWorkflow(owner metav1.OwnerReference) bool {
	return owner.Kind == api.KindWorkflow && strings.HasPrefix(owner.APIVersion, api.Group+"/")
}

// HasWorkflowOwner reports whether any workflow is among a pod's owners.
func HasWorkflowOwner(p *corev1.Pod) bool { return slices.ContainsFunc(p.OwnerReferences, IsWorkflow) }

// WorkflowOf names the workflow that a pod was created for. To delete a workflow without its dependants removes the
// owner reference, and then the label and the stamp still tell.
func WorkflowOf(p *corev1.Pod) Key {
	if i := slices.IndexFunc(p.OwnerReferences, IsWorkflow); i >= 0 {
		return Key{p.Namespace, p.OwnerReferences[i].Name, p.OwnerReferences[i].UID}
	}
	return Key{p.Namespace, p.Labels[api.LabelWorkflow], fence.StampOf(p).Workflow}
}

// Owns reports whether a pod is the workflow's. Whoever may update a pod can change or remove what WorkflowOf goes by,
// so the stamp counts too. So does known, which is the pod of that name that the workflow last had, or nil.
func (k Key) Owns(p, known *corev1.Pod) bool {
	named, stamped := WorkflowOf(p), fence.StampOf(p).Workflow
	switch {
	case named == k:
		return true
	case k.UID == "" || k.Name == "":
		return false
	case stamped == k.UID:
		return true
	}
	// If both its owner reference and its stamp name another workflow, that one has adopted it.
	adopted := HasWorkflowOwner(p) && (stamped == named.UID || pod.ByArgo(p))
	return known != nil && known.UID == p.UID && !adopted
}
