package api

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Labels and annotations that Argo's clients read.
const (
	LabelWorkflow                = "workflows.argoproj.io/workflow"
	LabelCompleted               = "workflows.argoproj.io/completed"
	LabelPhase                   = "workflows.argoproj.io/phase"
	LabelOnExit                  = "workflows.argoproj.io/on-exit"
	LabelInstanceID              = "workflows.argoproj.io/controller-instanceid"
	LabelWorkflowTemplate        = "workflows.argoproj.io/workflow-template"
	LabelClusterWorkflowTemplate = "workflows.argoproj.io/cluster-workflow-template"
	LabelConfigMapType           = "workflows.argoproj.io/configmap-type"

	AnnotationNodeName      = "workflows.argoproj.io/node-name"
	AnnotationNodeID        = "workflows.argoproj.io/node-id"
	AnnotationPodNameFormat = "workflows.argoproj.io/pod-name-format"
	AnnotationPodGCStrategy = "workflows.argoproj.io/pod-gc-strategy"
	AnnotationDisplayName   = "workflows.argoproj.io/display-name"
	AnnotationProgress      = "workflows.argoproj.io/progress"
	AnnotationScheduledTime = "workflows.argoproj.io/scheduled-time"

	// ArgoFinalizer is what Argo's controller can be set to use in place of Finalizer.
	ArgoFinalizer = "workflows.argoproj.io/status"
	// FinalizerArtifactGC keeps a workflow until its artifacts are deleted.
	FinalizerArtifactGC = "workflows.argoproj.io/artifact-gc"
)

// Oarlock's own marks. docs/design/fence.md gives their formats.
const (
	// LabelShard puts a workflow or pod in one shard's view.
	LabelShard = "oarlock.dev/shard"
	// AnnotationFence names the term of ownership that last wrote a workflow, or made a pod.
	AnnotationFence = "oarlock.dev/fence"
	// AnnotationStarting lists the UIDs of the pods that a workflow has committed to start.
	AnnotationStarting = "oarlock.dev/starting"
	// AnnotationFinished is set by the commit that finishes a workflow, so it tells a retried one. It holds an Ending.
	AnnotationFinished = "oarlock.dev/finished"
	// AnnotationCheckpoint says how far a workflow had come at its last commit, so it tells a status that was removed or rolled back.
	AnnotationCheckpoint = "oarlock.dev/checkpoint"
	// AnnotationRestored holds a workflow's own UID if it was made from a copy of a running one, as from a backup.
	AnnotationRestored = "oarlock.dev/restored"
	// AnnotationAdmitted is set on a pod by the patch that ungates it, so it tells one that lost its gate in another way.
	AnnotationAdmitted = "oarlock.dev/admitted"
	// AnnotationExited lists a pod's main containers that have exited, separated by commas. The pod's wait container reads it.
	AnnotationExited = "oarlock.dev/exited"
	// AnnotationReplica names the replica that last wrote a workflow. It is for people only.
	AnnotationReplica = "oarlock.dev/replica"
	// AnnotationCreator holds the UID of the resource step's pod that made an object, by which that pod knows it after a lost reply.
	AnnotationCreator = "oarlock.dev/created-by"
	// SchedulingGate holds a pod back until its node is committed.
	SchedulingGate = "oarlock.dev/uncommitted"
	// Finalizer keeps a pod until its result is committed.
	Finalizer = "oarlock.dev/result"
)

// ReasonWriteRefused is the reason of an Event that gives the words with which a write was refused.
// It has one of these annotations, by which a reader can tell whether the refusal still stands.
const (
	ReasonWriteRefused = "WriteRefused"
	// AnnotationRefusedVersion is the resourceVersion of the workflow that could not be written.
	AnnotationRefusedVersion = "oarlock.dev/refused-version"
	// AnnotationRefusedPod is the UID of the pod that could not be written.
	AnnotationRefusedPod = "oarlock.dev/refused-pod"
)

// Gated reports whether a pod still has its SchedulingGate.
func Gated(p *corev1.Pod) bool {
	return slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: SchedulingGate})
}
