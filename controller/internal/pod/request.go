package pod

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Request is all that a pod is built from. Every tag in it has been substituted
// already. Build changes nothing that it points to.
type Request struct {
	// Workflow gives the pod its owner, namespace and PVCs.
	Workflow *api.Workflow
	Spec     *spec.Workflow
	Template *spec.Template
	// Boundary is the enclosing Steps or DAG template, or nil.
	Boundary *spec.Template
	Node     *api.Node
	// CaptureResult says that something reads the step's outputs.result.
	CaptureResult bool
	// Store is the folder for the step's outputs. An artifact that has only a key is also looked for in its bucket. It
	// may be nil.
	Store       *storage.Location
	ArchiveLogs bool
	// Plugins are the executor plugins that a plugin template is offered to, in order.
	Plugins []spec.ExecutorPlugin
	// OnExit says that the step is part of an exit handler.
	OnExit bool
	// Deadline is when the step must have ended, or zero. The template's own
	// activeDeadlineSeconds is applied besides.
	Deadline time.Time
	Now      time.Time
	// AvoidNodes are the Kubernetes nodes on which earlier attempts failed.
	AvoidNodes []string
	Config     *config.Config
	// Images returns what an image runs, if that is known yet. It may be nil.
	Images func(ImageKey) (config.Image, bool)
	// ServiceAccount returns an account whose token the pod mounts, or nil if it is not known. It may be nil.
	ServiceAccount func(name string) *corev1.ServiceAccount
}

// Built is a pod, or else the images to look up before asking again.
type Built struct {
	// Pod's top-level fields, labels and annotations are the caller's to edit. Below those it may share memory with the
	// Request.
	Pod *corev1.Pod
	// ConfigMap, if not nil, holds values too large for the pod, and must exist
	// before the pod starts. Its name follows from its content.
	ConfigMap     *corev1.ConfigMap
	MissingImages []ImageKey
	// Warnings name the fields of a podSpecPatch that a pod does not have.
	Warnings []string
}

// ImageKey names an image and the credentials with which a pod would pull it.
type ImageKey struct {
	Image          string
	Namespace      string
	ServiceAccount string
	// PullSecrets are names, joined by commas.
	PullSecrets string
}
