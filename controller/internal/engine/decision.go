package engine

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// Decision is the result of one Step.
type Decision struct {
	// Changed says that this Step edited the workflow.
	Changed bool
	// Start lists the pods to create.
	Start []Start
	// Needs lists what to fetch or do before the next Step. No need appears twice.
	Needs []Request
	// Events are to be sent once the change is committed.
	Events []Event
	// Samples are the values of the workflow's own metrics. A Run's first Step also has every real-time gauge.
	Samples []Sample
	// Waits names what the run waits on.
	Waits []Wait
	// LockRequests lists all the locks that it waits for, in the order in which to grant them. Priority is theirs.
	LockRequests []permit.Request
	Priority     int32
	// WakeAt is when to step again if nothing else happens. Zero means never.
	WakeAt time.Time
	// Stuck says that the run waited on nothing and was ended for it, which is a bug.
	Stuck bool
}

// Start is a pod to create for a node that awaits one.
type Start struct {
	NodeID string
	Pod    *corev1.Pod
	// ConfigMap, if set, holds values too large for the pod, and is created first.
	ConfigMap *corev1.ConfigMap
}

// NeedKind says what a [Need] asks for.
type NeedKind string

// Reads.
const (
	NeedTemplate        NeedKind = "WorkflowTemplate"
	NeedClusterTemplate NeedKind = "ClusterWorkflowTemplate"
	NeedConfigMap       NeedKind = "ConfigMap"
	NeedServiceAccount  NeedKind = "ServiceAccount"
	NeedImage           NeedKind = "image"
	// NeedReport asks for the task result of the node with ID Name. It arrives as
	// PodFact.Report; the answer says only whether there is one.
	NeedReport NeedKind = "task result"
	// NeedPermits asks for the verdict on the wish of the holder Name. The caller answers all of Decision.Wishes at once.
	NeedPermits NeedKind = "permits"
)

// Writes, all idempotent. Before a deletion the caller commits what has changed.
const (
	EnsurePVC     NeedKind = "create claim"
	EnsurePDB     NeedKind = "create disruption budget"
	DeletePVC     NeedKind = "delete claim"
	DeletePDB     NeedKind = "delete disruption budget"
	DeleteReports NeedKind = "delete task results"
)

// Need names something to read or write. It is comparable.
type Need struct {
	Kind NeedKind
	Name string
	// Namespace is set for what may lie outside the workflow's.
	Namespace string
	// Image is set for NeedImage.
	Image pod.ImageKey
	// Key is set for NeedMemo and SaveMemo.
	Key string
}

// String describes the need to a person.
func (n Need) String() string {
	return string(n.Kind) + " " + cmp.Or(n.Name+n.Image.Image, n.Namespace)
}

// failure returns the error in an answer to the need, or nil.
func (n Need) failure(answer Answer) error {
	if answer.Err == "" {
		return nil
	}
	return fmt.Errorf("%s: %s", n, answer.Err)
}

// Request is a [Need], with the object to create if it has one.
type Request struct {
	Need
	PVC  *corev1.PersistentVolumeClaim
	PDB  *policyv1.PodDisruptionBudget
	Memo *Memo
}

// Event is a Kubernetes Event about the workflow.
type Event struct {
	// Type is corev1.EventTypeNormal or corev1.EventTypeWarning.
	Type    string
	Reason  string
	Message string
	// Node is set if the event is about one node.
	Node        *api.Node
	Annotations map[string]string
}

// WaitKind is the sort of thing that a run waits on.
type WaitKind string

// The kinds of wait.
const (
	WaitPod         WaitKind = "pod"
	WaitTimer       WaitKind = "timer"
	WaitPerson      WaitKind = "person"
	WaitParallelism WaitKind = "slot"
	WaitLock        WaitKind = "lock"
	WaitAPI         WaitKind = "api"
)

// Kinds that a run never gives, for those who report on it.
const (
	// WaitOwner stands where a workflow has no wait of its own, as the next move is its owner's.
	WaitOwner WaitKind = "owner"
	// WaitOffloaded stands for the waits of nodes that are in the database, and were not read.
	WaitOffloaded WaitKind = "offloaded"
)

// Wait names one thing that a run waits on.
type Wait struct {
	// NodeID is empty if the workflow as a whole waits.
	NodeID string
	Kind   WaitKind
	Cause  string
	Since  time.Time
	// Until says what would end the wait.
	Until string
}
