package spec

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// Workflow is the spec of a Workflow, WorkflowTemplate or ClusterWorkflowTemplate.
type Workflow struct {
	Templates           []Template           `json:"templates,omitempty"`
	Entrypoint          string               `json:"entrypoint,omitempty"`
	Arguments           Arguments            `json:"arguments,omitzero"`
	WorkflowTemplateRef *WorkflowTemplateRef `json:"workflowTemplateRef,omitempty"`
	TemplateDefaults    *Template            `json:"templateDefaults,omitempty"`
	WorkflowMetadata    *WorkflowMetadata    `json:"workflowMetadata,omitempty"`

	Parallelism           *int64           `json:"parallelism,omitempty"`
	Priority              *int32           `json:"priority,omitempty"`
	Suspend               *bool            `json:"suspend,omitempty"`
	Shutdown              Shutdown         `json:"shutdown,omitempty"`
	ActiveDeadlineSeconds *int64           `json:"activeDeadlineSeconds,omitempty"`
	RetryStrategy         *RetryStrategy   `json:"retryStrategy,omitempty"`
	OnExit                string           `json:"onExit,omitempty"`
	Hooks                 map[string]Hook  `json:"hooks,omitempty"`
	Synchronization       *Synchronization `json:"synchronization,omitempty"`
	Metrics               *Metrics         `json:"metrics,omitempty"`

	PodSettings          `json:",inline"`
	ImagePullSecrets     []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	HostNetwork          *bool                         `json:"hostNetwork,omitempty"`
	DNSPolicy            *corev1.DNSPolicy             `json:"dnsPolicy,omitempty"`
	DNSConfig            *corev1.PodDNSConfig          `json:"dnsConfig,omitempty"`
	PodPriorityClassName string                        `json:"podPriorityClassName,omitempty"`
	PodPriority          *int32                        `json:"podPriority,omitempty"`
	PodMetadata          *Metadata                     `json:"podMetadata,omitempty"`
	TTLStrategy          *api.TTLStrategy              `json:"ttlStrategy,omitempty"`
	PodGC                *PodGC                        `json:"podGC,omitempty"`

	VolumeClaimTemplates []corev1.PersistentVolumeClaim    `json:"volumeClaimTemplates,omitempty"`
	VolumeClaimGC        *VolumeClaimGC                    `json:"volumeClaimGC,omitempty"`
	PodDisruptionBudget  *policyv1.PodDisruptionBudgetSpec `json:"podDisruptionBudget,omitempty"`

	ArtifactRepositoryRef *storage.RepositoryRef `json:"artifactRepositoryRef,omitempty"`
	ArchiveLogs           *bool                  `json:"archiveLogs,omitempty"`
	ArtifactGC            *ArtifactGC            `json:"artifactGC,omitempty"`
	ExecutorPlugins       []ExecutorPlugin       `json:"executorPlugins,omitempty"`
}

// PodSettings are the pod fields that both a workflow and a template have.
type PodSettings struct {
	ServiceAccountName           string                       `json:"serviceAccountName,omitempty"`
	AutomountServiceAccountToken *bool                        `json:"automountServiceAccountToken,omitempty"`
	Executor                     *Executor                    `json:"executor,omitempty"`
	Volumes                      []corev1.Volume              `json:"volumes,omitempty"`
	NodeSelector                 map[string]string            `json:"nodeSelector,omitempty"`
	Affinity                     *corev1.Affinity             `json:"affinity,omitempty"`
	Tolerations                  []corev1.Toleration          `json:"tolerations,omitempty"`
	SchedulerName                string                       `json:"schedulerName,omitempty"`
	HostAliases                  []corev1.HostAlias           `json:"hostAliases,omitempty"`
	SecurityContext              *corev1.PodSecurityContext   `json:"securityContext,omitempty"`
	PodSpecPatch                 string                       `json:"podSpecPatch,omitempty"`
	PodResources                 *corev1.ResourceRequirements `json:"podResources,omitempty"`
	ResourceClaims               []corev1.PodResourceClaim    `json:"resourceClaims,omitempty"`
}

// Shutdown is what a client wrote to stop a workflow.
type Shutdown string

// Stop runs exit handlers, and Terminate does not.
const (
	Stop      Shutdown = "Stop"
	Terminate Shutdown = "Terminate"
)

// Arguments are the values that a caller passes.
type Arguments struct {
	Parameters []api.Parameter    `json:"parameters,omitempty"`
	Artifacts  []storage.Artifact `json:"artifacts,omitempty"`
}

// WorkflowTemplateRef names the template whose spec a workflow runs.
type WorkflowTemplateRef struct {
	Name         string `json:"name,omitempty"`
	ClusterScope bool   `json:"clusterScope,omitempty"`
}

// Metadata is added to a pod's own labels and annotations.
type Metadata struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
}

// WorkflowMetadata is added to a workflow's own labels and annotations when it starts.
type WorkflowMetadata struct {
	Metadata   `json:",inline"`
	LabelsFrom map[string]LabelFrom `json:"labelsFrom,omitempty"`
}

// LabelFrom computes a label's value.
type LabelFrom struct {
	Expression string `json:"expression"`
}

// Executor names the service account with which the helper reports a pod's outputs.
type Executor struct {
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// GCStrategy says when pods or PVCs are deleted.
type GCStrategy string

// The strategies. For PVCs only the last two are valid.
const (
	OnPodCompletion      GCStrategy = "OnPodCompletion"
	OnPodSuccess         GCStrategy = "OnPodSuccess"
	OnWorkflowCompletion GCStrategy = "OnWorkflowCompletion"
	OnWorkflowSuccess    GCStrategy = "OnWorkflowSuccess"
)

// PodGC says which finished pods are deleted, and when.
type PodGC struct {
	Strategy            GCStrategy            `json:"strategy,omitempty"`
	LabelSelector       *metav1.LabelSelector `json:"labelSelector,omitempty"`
	DeleteDelayDuration string                `json:"deleteDelayDuration,omitempty"`
}

// VolumeClaimGC says when a workflow's PVCs are deleted.
type VolumeClaimGC struct {
	Strategy GCStrategy `json:"strategy,omitempty"`
}
