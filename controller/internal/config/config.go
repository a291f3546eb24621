package config

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/split"
)

// Settings come from the controller's flags and environment.
type Settings struct {
	// Argo holds the rules of the version that is followed where versions conflict.
	Argo argoversion.Rules
	// StrictFields fails a workflow for an unknown field, which is otherwise a warning.
	StrictFields bool
	// NoLastLines keeps the end of a failed step's log out of its workflow.
	NoLastLines bool
	// HelperImage has oarlock-exec and oarlock-io in /usr/local/bin.
	HelperImage      string
	HelperPullPolicy corev1.PullPolicy
	// ImageVolumes says that the cluster can mount an image, which spares an init container.
	ImageVolumes bool
	// Finishing says that no pod is to be created, since the workflows are about to be handed back.
	Finishing bool
	// Sides says which namespaces are Oarlock's. It is nil unless the installation is split with Argo.
	Sides split.Sides
	// PodNames is "v1", or else the default, "v2".
	PodNames string
	// TransientErrorPattern is a regular expression for more messages that OnTransientError retries.
	TransientErrorPattern string
	// AllowedOverrides are more spec fields that a workflow may set under TemplateReferencing.
	AllowedOverrides []string
	// ArgoNamespace holds the artifact repositories and the plugins that all namespaces share.
	ArgoNamespace string
	// Plugins admits executor plugins from ConfigMaps, and WorkflowPlugins those in a workflow's spec.
	Plugins, WorkflowPlugins bool
	// FallbackRepository, if set, serves where the ConfigMap names no store.
	FallbackRepository *storage.Repository
	Upkeep             Upkeep
	Switches           Switches
}

// Config is all that a replica has been told: by its flags, its environment and Argo's ConfigMap.
type Config struct {
	Settings
	Limits

	InstanceID string
	// Namespace, if set, is the only one whose workflows are run.
	Namespace string
	// WorkflowDefaults is a Workflow, with metadata and spec, or nil.
	WorkflowDefaults json.RawMessage
	// TemplateReferencing is empty, ReferencingStrict or ReferencingSecure.
	TemplateReferencing string
	// InitialDelay is how long after its creation a workflow may start.
	InitialDelay time.Duration

	// Executor and MainContainer hold defaults for those containers. Either may be nil.
	Executor, MainContainer *corev1.Container
	// Images spares a registry look-up for the images that it names.
	Images map[string]Image

	// ArtifactRepository is the default one, or nil.
	ArtifactRepository *storage.Repository
	// ArtifactDrivers are the artifact plugins that workflows may name.
	ArtifactDrivers ArtifactDrivers
	// HasRepositories holds the namespaces that have a ConfigMap of their own repositories. A replica
	// keeps a Config for each namespace, in which this and NamespaceOverrides name no other.
	HasRepositories map[string]bool

	NodeEvents       NodeEvents
	WorkflowEvents   WorkflowEvents
	FailedPodRestart FailedPodRestart
	Metrics          Metrics

	PodGCGracePeriodSeconds *int64
	PodGCDeleteDelay        time.Duration

	// These are nil unless they ask for something.
	Synchronization *Synchronization
	Retention       *Retention
	Persistence     *Persistence
}

// The values of TemplateReferencing.
const (
	// ReferencingStrict admits only workflows that use workflowTemplateRef.
	ReferencingStrict = "Strict"
	// ReferencingSecure also ends a workflow whose template changes while it runs.
	ReferencingSecure = "Secure"
)

// Image is what an image runs when a container does not say.
type Image struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
}

// NodeEvents says whether a node's changes are sent as Events, and on which object.
type NodeEvents struct {
	Enabled   bool `json:"enabled"`
	SendAsPod bool `json:"sendAsPod"`
}

// WorkflowEvents says whether a workflow's changes are sent as Events.
type WorkflowEvents struct {
	Enabled bool `json:"enabled"`
}

// FailedPodRestart replaces a pod that its Kubernetes node refused or evicted before the step began.
type FailedPodRestart struct {
	Enabled     bool  `json:"enabled"`
	MaxRestarts int32 `json:"maxRestarts"`
}
