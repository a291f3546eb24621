package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Facts is what the caller knows of the world outside the workflow.
type Facts interface {
	// Pod says what is known of the pod of an open Pod node.
	Pod(nodeID string) PodFact
	// Answer returns the answer to a need, if it has been given in this pass.
	Answer(Need) (Answer, bool)
	// Room says how many pods one Step may offer in Decision.Start.
	Room() int
	// PhasesDue says until when to wait for pods that have exited and are still Pending. It is zero if there is none.
	PhasesDue() time.Time
}

// PodFact is what is known of one node's pod. The zero value means nothing yet.
type PodFact struct {
	// Pod is set only if it is this node's own. Neither it nor Report is ever edited
	// in place, so an equal pointer means no news.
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

// Answer is the result of a [Need].
type Answer struct {
	Template  *api.WorkflowTemplate
	ConfigMap *corev1.ConfigMap
	Account   *corev1.ServiceAccount
	// ConfigMaps answers NeedPlugins.
	ConfigMaps []corev1.ConfigMap
	Image      config.Image
	Memo       *Memo
	Verdict    permit.Verdict
	Baseline   *Baseline
	NotFound   bool

	// Err is why the request failed. Unless it is Permanent, the engine shows it and
	// waits for a later pass, which the caller schedules.
	Err       string
	Permanent bool
}
