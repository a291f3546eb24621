package spec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api/storage"
)

// ArtifactGC is a workflow's rule for the artifacts that have none of their own.
type ArtifactGC struct {
	storage.GC `json:",inline"`
	// ForceFinalizerRemoval lets the workflow go even if an artifact could not be deleted.
	ForceFinalizerRemoval bool   `json:"forceFinalizerRemoval,omitempty"`
	PodSpecPatch          string `json:"podSpecPatch,omitempty"`
}

// StrategyFor returns when an artifact is deleted, or "" for never. own is the artifact's own rule, which wins over the
// workflow's. Either rule may be nil.
func (g *ArtifactGC) StrategyFor(own *storage.GC) storage.GCStrategy {
	var strategy storage.GCStrategy
	if own != nil && own.Strategy != "" {
		strategy = own.Strategy
	} else if g != nil {
		strategy = g.Strategy
	}
	if strategy != storage.OnWorkflowCompletion && strategy != storage.OnWorkflowDeletion {
		return ""
	}
	return strategy
}

// ExecutorPlugin is a server that carries out plugin templates.
type ExecutorPlugin struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Sidecar PluginSidecar `json:"sidecar"`
	} `json:"spec"`
}

// PluginSidecar is a plugin's container. It listens on the first of its ports.
type PluginSidecar struct {
	// AutomountServiceAccountToken gives it the token of the service account NAME-executor-plugin.
	AutomountServiceAccountToken bool             `json:"automountServiceAccountToken,omitempty"`
	Container                    corev1.Container `json:"container"`
}
