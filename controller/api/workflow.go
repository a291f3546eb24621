package api

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api/storage"
)

// The API group and version of every object in this package.
const (
	Group      = "argoproj.io"
	Version    = "v1alpha1"
	APIVersion = Group + "/" + Version
)

// The kinds of object that users write.
const (
	KindWorkflow                = "Workflow"
	KindCronWorkflow            = "CronWorkflow"
	KindWorkflowTemplate        = "WorkflowTemplate"
	KindClusterWorkflowTemplate = "ClusterWorkflowTemplate"
)

// Workflow is one run.
type Workflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            Status          `json:"status,omitzero"`
}

// AsOwner returns the owner references of an object that the workflow controls.
func (w *Workflow) AsOwner() []metav1.OwnerReference {
	return []metav1.OwnerReference{{
		APIVersion: APIVersion, Kind: KindWorkflow, Name: w.Name, UID: w.UID, Controller: new(true), BlockOwnerDeletion: new(true),
	}}
}

// WorkflowTemplate is a WorkflowTemplate or a ClusterWorkflowTemplate.
type WorkflowTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
}

// Status is the part of a workflow's status that Oarlock maintains.
type Status struct {
	Phase      Phase       `json:"phase,omitempty"`
	StartedAt  metav1.Time `json:"startedAt,omitzero"`
	FinishedAt metav1.Time `json:"finishedAt,omitzero"`
	// EstimatedDuration is in seconds.
	EstimatedDuration int64  `json:"estimatedDuration,omitempty"`
	Progress          string `json:"progress,omitempty"`
	Message           string `json:"message,omitempty"`
	// Nodes is keyed by node ID. A Node is never edited in place: whoever changes
	// one stores a new pointer, so an equal pointer means an equal node.
	Nodes                      map[string]*Node           `json:"nodes,omitempty"`
	CompressedNodes            string                     `json:"compressedNodes,omitempty"`
	OffloadNodeStatusVersion   string                     `json:"offloadNodeStatusVersion,omitempty"`
	StoredTemplates            map[string]json.RawMessage `json:"storedTemplates,omitempty"`
	StoredWorkflowTemplateSpec json.RawMessage            `json:"storedWorkflowTemplateSpec,omitempty"`
	PersistentVolumeClaims     []corev1.Volume            `json:"persistentVolumeClaims,omitempty"`
	Outputs                    *Outputs                   `json:"outputs,omitempty"`
	Conditions                 []Condition                `json:"conditions,omitempty"`
	ResourcesDuration          ResourcesDuration          `json:"resourcesDuration,omitempty"`
	Synchronization            *SynchronizationStatus     `json:"synchronization,omitempty"`
	// TaskResultsCompletionStatus is what older Argo controllers keep in place of Node.TaskResultSynced.
	TaskResultsCompletionStatus map[string]bool           `json:"taskResultsCompletionStatus,omitempty"`
	ArtifactRepositoryRef       *storage.RepositoryStatus `json:"artifactRepositoryRef,omitempty"`
	ArtifactGCStatus            *storage.GCStatus         `json:"artifactGCStatus,omitempty"`
}

// The types of a workflow's conditions.
const (
	ConditionPodRunning = "PodRunning"
	ConditionCompleted  = "Completed"
	// ConditionSpecWarning names the mistakes in a spec that do not keep it from running, such as unknown fields.
	ConditionSpecWarning = "SpecWarning"
	// ConditionMetricsError says why some metric was not recorded.
	ConditionMetricsError = "MetricsError"
	// ConditionArtifactGCError says why some artifact was not deleted.
	ConditionArtifactGCError = "ArtifactGCError"
)

// Condition is one entry of a workflow's status.conditions.
type Condition struct {
	Type    string                 `json:"type,omitempty"`
	Status  metav1.ConditionStatus `json:"status,omitempty"`
	Message string                 `json:"message,omitempty"`
}

// ResourcesDuration is the use of each resource, in unit-seconds.
type ResourcesDuration map[corev1.ResourceName]int64

// Phase is the state of a workflow or a node.
type Phase string

// The phases. Skipped and Omitted are for nodes only.
const (
	Pending   Phase = "Pending"
	Running   Phase = "Running"
	Succeeded Phase = "Succeeded"
	Skipped   Phase = "Skipped"
	Omitted   Phase = "Omitted"
	Failed    Phase = "Failed"
	Error     Phase = "Error"
)

// Finished reports whether the phase is final.
func (p Phase) Finished() bool { return p.Completed() || p == Skipped || p == Omitted }

// Completed reports whether the phase is final and the work was tried.
func (p Phase) Completed() bool { return p == Succeeded || p.Unsuccessful() }

// Unsuccessful reports whether the phase is Failed or Error.
func (p Phase) Unsuccessful() bool { return p == Failed || p == Error }
