// Package need is how the engine learns of the world outside a workflow without doing any I/O.
//
// The engine reads [Facts]. If an answer is not among them, the [Asker] notes a [Request] and the work waits. The caller
// carries the request out and has the engine decide again, with the answer among the facts. For example, an input from a
// ConfigMap takes two decisions: the first asks for the ConfigMap, and the second makes the node.
package need

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/estimate"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// Kind says what a [Need] asks for.
type Kind string

// Reads. Users see these values.
const (
	Template        Kind = "WorkflowTemplate"
	ClusterTemplate Kind = "ClusterWorkflowTemplate"
	ConfigMap       Kind = "ConfigMap"
	ServiceAccount  Kind = "ServiceAccount"
	Image           Kind = "image"
	// Report asks for the task result of the node with ID Name. It arrives as PodFact.Report; the answer says only
	// whether there is one.
	Report Kind = "task result"
	// Permits asks for the verdict on the lock request of the holder Name. The caller answers all of
	// Decision.LockRequests at once.
	Permits Kind = "permits"
	// Plugins asks for the ConfigMaps of the Namespace that are labelled as executor plugins.
	Plugins Kind = "executor plugins"
	// Baseline asks for the baseline of the workflow's origin. It cannot fail: there may just be none. A caller that gives
	// the same answer in later reconciles, unasked, has their nodes estimated too.
	Baseline Kind = "baseline"
	// ReadMemo asks for the entry under Key in the memoization cache Name, which is in the controller's namespace.
	ReadMemo Kind = "read cache"
)

// Writes, all idempotent. Before a deletion the caller commits what has changed.
const (
	SaveMemo      Kind = "write cache"
	EnsurePVC     Kind = "create claim"
	EnsurePDB     Kind = "create disruption budget"
	DeletePVC     Kind = "delete claim"
	DeletePDB     Kind = "delete disruption budget"
	DeleteReports Kind = "delete task results"
)

// Need names something to read or write. It is comparable.
type Need struct {
	Kind Kind
	Name string
	// Namespace is set for what may lie outside the workflow's.
	Namespace string
	// Image is set for Image.
	Image pod.ImageKey
	// Key is set for ReadMemo and SaveMemo.
	Key string
}

// String describes the need to a person.
func (n Need) String() string {
	return string(n.Kind) + " " + cmp.Or(n.Name+n.Image.Image, n.Namespace)
}

// Request is a [Need], with the object to create if it has one.
type Request struct {
	Need
	PVC  *corev1.PersistentVolumeClaim
	PDB  *policyv1.PodDisruptionBudget
	Memo *Memo
}

// Memo is one entry of a memoization cache, in Argo's format.
type Memo struct {
	NodeID    string       `json:"nodeID"`
	Outputs   *api.Outputs `json:"outputs"`
	CreatedAt metav1.Time  `json:"creationTimestamp"`
	LastHitAt metav1.Time  `json:"lastHitTimestamp"`
}

// Answer is the result of a [Need].
type Answer struct {
	Template  *api.WorkflowTemplate
	ConfigMap *corev1.ConfigMap
	Account   *corev1.ServiceAccount
	// ConfigMaps answers Plugins.
	ConfigMaps []corev1.ConfigMap
	Image      config.Image
	Memo       *Memo
	Verdict    permit.Verdict
	Baseline   *estimate.Baseline
	NotFound   bool

	// Err is why the request failed. Unless it is Permanent, the engine shows it and
	// waits for a later reconcile, which the caller schedules.
	Err       string
	Permanent bool
}

// Facts is what the caller knows of the world outside the workflow.
type Facts interface {
	// Pod says what is known of the pod of an open Pod node.
	Pod(nodeID string) PodFact
	// Answer returns the answer to a need, if it has been given in this reconcile.
	Answer(Need) (Answer, bool)
	// Room says how many pods one decision may offer.
	Room() int
	// PhasesDue says until when to wait for pods that have exited and are still Pending. It is zero if there is none.
	PhasesDue() time.Time
}

// PodFact is what is known of one node's pod. The zero value means nothing yet.
type PodFact struct {
	// Pod is set only if it is this node's own. Neither it nor Report is ever edited
	// in place, so an equal pointer means that nothing has changed.
	Pod    *corev1.Pod
	Report *wire.Report

	// Unmarked says that Pod has lost the annotations that it was made with.
	Unmarked bool

	// Gone says that a live read proved that the node has lost its pod. Cause says how, unless the pod was simply deleted.
	Gone  bool
	Cause string
	// NeverStarted says that the pod went without running, so it may be replaced.
	NeverStarted bool

	// CreateError is why the pod could not be created. Unless it is Permanent, the
	// pod is offered again once the caller drops the error.
	CreateError string
	Permanent   bool
	// UngateError is why Pod could not be let past its gate.
	UngateError string
}
