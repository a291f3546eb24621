package fence

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// A Stamp says which owner last committed a workflow, or created a pod. It is stored in api.AnnotationFence, as
// LEASE/EPOCH/WORKFLOW on a workflow and as LEASE/EPOCH/WORKFLOW/GENERATION on a pod.
type Stamp struct {
	// Lease is the UID of the shard's Lease. Epoch rises with each new owner of that Lease.
	Lease    types.UID
	Epoch    int64
	Workflow types.UID
	// Generation is that of the workflow from which the pod was decided.
	Generation int64
}

// These take the place of the Lease in a stamp that belongs to no term.
const (
	// Adopted marks a pod that was created for an earlier workflow of the same name.
	Adopted types.UID = "adopted"
	// HandedBack marks a workflow that was handed back to Argo. Any owner that reads this stamp checks whether its
	// term still stands, which it would not do if the stamp had simply been removed.
	HandedBack types.UID = "released"
)

// StampOf returns the zero Stamp if the object has none that can be read.
func StampOf(o metav1.Object) Stamp {
	lease, rest, _ := strings.Cut(o.GetAnnotations()[api.AnnotationFence], "/")
	number, rest, ok := strings.Cut(rest, "/")
	epoch, err := strconv.ParseInt(number, 10, 64)
	if !ok || err != nil {
		return Stamp{}
	}
	workflow, generation, onPod := strings.Cut(rest, "/")
	s := Stamp{Lease: types.UID(lease), Epoch: epoch, Workflow: types.UID(workflow)}
	if onPod {
		s.Generation, _ = strconv.ParseInt(generation, 10, 64)
	}
	return s
}

// HasStamp reports whether an object bears a stamp that can be read.
func HasStamp(o metav1.Object) bool { return StampOf(o) != Stamp{} }

// HasOwnStamp reports whether a workflow's stamp is there, and was not copied from another workflow.
func HasOwnStamp(wf metav1.Object) bool { return StampOf(wf).Workflow == wf.GetUID() }

// OnWorkflow returns the stamp as a workflow stores it.
func (s Stamp) OnWorkflow() string { return fmt.Sprintf("%s/%d/%s", s.Lease, s.Epoch, s.Workflow) }

// OnPod returns the stamp as a pod stores it.
func (s Stamp) OnPod() string { return fmt.Sprintf("%s/%d", s.OnWorkflow(), s.Generation) }

// IsOn reports whether an object was stamped in the same term as s, and for the same workflow.
func (s Stamp) IsOn(o metav1.Object) bool {
	theirs := StampOf(o)
	return theirs.Workflow == s.Workflow && theirs.Lease == s.Lease && theirs.Epoch == s.Epoch
}

// MayDepose reports whether s could be the stamp of an owner that came after ours. Only the shard's Lease can tell
// such a stamp from a forgery, or from one that was made under a Lease that is gone.
func (s Stamp) MayDepose(ours Stamp) bool {
	return s.Workflow == ours.Workflow && s.Lease != Adopted && (s.Lease != ours.Lease || s.Epoch > ours.Epoch)
}
