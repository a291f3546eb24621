package api

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// LabelShard names the shard that a workflow or pod belongs to. A replica watches only the objects of its own
	// shards.
	LabelShard = "oarlock.dev/shard"
	// AnnotationFence holds the stamp of the term in which a workflow was last written, or a pod was made.
	AnnotationFence = "oarlock.dev/fence"
	// AnnotationStarting lists the UIDs of the pods that a workflow has committed to start.
	AnnotationStarting = "oarlock.dev/starting"
	// AnnotationFinished is set by the commit that finishes a workflow. An unfinished workflow that has it has been
	// retried. It holds an Ending.
	AnnotationFinished = "oarlock.dev/finished"
	// AnnotationCheckpoint says how far a workflow had come at its last commit. It reveals a status that was removed or
	// rolled back.
	AnnotationCheckpoint = "oarlock.dev/checkpoint"
	// AnnotationRestored holds a workflow's own UID if it was made from a copy of a running one, as from a backup.
	AnnotationRestored = "oarlock.dev/restored"
	// AnnotationAdmitted is set on a pod by the patch that ungates it. A pod with neither this nor its gate lost the
	// gate in another way.
	AnnotationAdmitted = "oarlock.dev/admitted"
	// AnnotationExited lists a pod's main containers that have exited, separated by commas. The pod's wait container reads it.
	AnnotationExited = "oarlock.dev/exited"
	// AnnotationReplica names the replica that last wrote a workflow. It is for people only.
	AnnotationReplica = "oarlock.dev/replica"
	// AnnotationTimeline records where the time of a workflow's steps went. It is for people only.
	AnnotationTimeline = "oarlock.dev/timeline"
	// AnnotationLastLines holds the end of the logs of a workflow's failed steps. It is for people only.
	AnnotationLastLines = "oarlock.dev/last-lines"
	// AnnotationCreator is set on an object that a resource template creates. It holds the UID of the step's pod, so
	// that the pod can recognize the object if the reply to the creation is lost.
	AnnotationCreator = "oarlock.dev/created-by"
	// SchedulingGate holds a pod back until its node is committed.
	SchedulingGate = "oarlock.dev/uncommitted"
	// Finalizer keeps a pod until its result is committed.
	Finalizer = "oarlock.dev/result"
)

// ReasonWriteRefused is the reason of an Event that quotes the API server's refusal of a write. The Event has one of
// these annotations, from which a reader can tell whether the refusal is still current.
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

// These labels mark an object whose reconcile has hung. Each holds the object's UID, so a copy is not marked.
const (
	// LabelHung ends a workflow in Error without reading its spec or status. It stops a CronWorkflow.
	LabelHung = "oarlock.dev/hung"
	// LabelCleanUpHung keeps a finished workflow from being archived or deleted, and its artifacts from being deleted.
	LabelCleanUpHung = "oarlock.dev/clean-up-hung"
)

// Marked reports whether an object bears LabelHung or LabelCleanUpHung, whichever is given, with its own UID.
func Marked(meta *metav1.ObjectMeta, label string) bool {
	return meta.UID != "" && meta.Labels[label] == string(meta.UID)
}

// Argo's marks of a CronWorkflow and its workflows.
const (
	LabelCronWorkflow      = "workflows.argoproj.io/cron-workflow"
	LabelCronCompleted     = "cronworkflows.argoproj.io/completed"
	AnnotationLastSchedule = "cronworkflows.argoproj.io/last-used-schedule"
)

// Oarlock's own marks of a CronWorkflow and its workflows. docs/design/cron.md gives their formats.
const (
	// LabelHeld keeps a new workflow from running until the CronWorkflow with this UID has recorded it.
	LabelHeld = "oarlock.dev/held"
	// AnnotationDecided is the time up to which each scheduled time of a CronWorkflow has been started or skipped.
	AnnotationDecided = "oarlock.dev/decided-until"
	// AnnotationSkipped lists the latest scheduled times that a CronWorkflow skipped, and why.
	AnnotationSkipped = "oarlock.dev/skipped"
)
