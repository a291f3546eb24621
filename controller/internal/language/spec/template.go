package spec

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// Template is one unit of work. Exactly one of the fields in TemplateTypes is set.
type Template struct {
	Name        string            `json:"name,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Inputs      api.Inputs        `json:"inputs,omitzero"`
	Outputs     api.Outputs       `json:"outputs,omitzero"`

	Container    *corev1.Container `json:"container,omitempty"`
	Script       *Script           `json:"script,omitempty"`
	ContainerSet *ContainerSet     `json:"containerSet,omitempty"`
	Steps        [][]Step          `json:"steps,omitempty"`
	DAG          *DAG              `json:"dag,omitempty"`
	Suspend      *Suspend          `json:"suspend,omitempty"`
	Resource     *job.Resource     `json:"resource,omitempty"`
	Data         *job.Data         `json:"data,omitempty"`
	HTTP         *job.HTTP         `json:"http,omitempty"`
	// Plugin has one key, which names the plugin.
	Plugin *json.RawMessage `json:"plugin,omitempty"`

	Memoize               *Memoize            `json:"memoize,omitempty"`
	RetryStrategy         *RetryStrategy      `json:"retryStrategy,omitempty"`
	Parallelism           *int64              `json:"parallelism,omitempty"`
	FailFast              *bool               `json:"failFast,omitempty"`
	ActiveDeadlineSeconds *intstr.IntOrString `json:"activeDeadlineSeconds,omitempty"`
	Timeout               string              `json:"timeout,omitempty"`
	PendingTimeout        string              `json:"pendingTimeout,omitempty"`
	Synchronization       *Synchronization    `json:"synchronization,omitempty"`
	Metrics               *Metrics            `json:"metrics,omitempty"`

	PodSettings       `json:",inline"`
	Metadata          Metadata          `json:"metadata,omitzero"`
	ArchiveLocation   *storage.Location `json:"archiveLocation,omitempty"`
	Daemon            *bool             `json:"daemon,omitempty"`
	InitContainers    []UserContainer   `json:"initContainers,omitempty"`
	Sidecars          []UserContainer   `json:"sidecars,omitempty"`
	PriorityClassName string            `json:"priorityClassName,omitempty"`
	Priority          *int32            `json:"priority,omitempty"`
}

// Script is a container that is handed its source as a file.
type Script struct {
	corev1.Container `json:",inline"`
	Source           string `json:"source"`
}

// UserContainer is an init container or a sidecar.
type UserContainer struct {
	corev1.Container   `json:",inline"`
	MirrorVolumeMounts *bool `json:"mirrorVolumeMounts,omitempty"`
}

// ContainerSet runs several containers in one pod.
type ContainerSet struct {
	Containers    []SetMember          `json:"containers"`
	VolumeMounts  []corev1.VolumeMount `json:"volumeMounts,omitempty"`
	RetryStrategy *SetRetryStrategy    `json:"retryStrategy,omitempty"`
}

// SetMember is one container of a set.
type SetMember struct {
	corev1.Container `json:",inline"`
	Dependencies     []string `json:"dependencies,omitempty"`
}

// SetRetryStrategy reruns the command of a set's container, without restarting the container.
type SetRetryStrategy struct {
	Duration string              `json:"duration,omitempty"`
	Retries  *intstr.IntOrString `json:"retries"`
}

// Suspend waits for a person, or for Duration.
type Suspend struct {
	Duration string `json:"duration,omitempty"`
}

// RetryPolicy says which results of an attempt lead to another attempt.
type RetryPolicy string

// The retry policies.
const (
	RetryAlways           RetryPolicy = "Always"
	RetryOnFailure        RetryPolicy = "OnFailure"
	RetryOnError          RetryPolicy = "OnError"
	RetryOnTransientError RetryPolicy = "OnTransientError"
)

// RetryStrategy runs a template again when an attempt fails.
type RetryStrategy struct {
	Limit       *intstr.IntOrString `json:"limit,omitempty"`
	RetryPolicy RetryPolicy         `json:"retryPolicy,omitempty"`
	Backoff     *Backoff            `json:"backoff,omitempty"`
	Affinity    *RetryAffinity      `json:"affinity,omitempty"`
	Expression  string              `json:"expression,omitempty"`
}

// Backoff spaces attempts out.
type Backoff struct {
	Duration    string              `json:"duration,omitempty"`
	Factor      *intstr.IntOrString `json:"factor,omitempty"`
	MaxDuration string              `json:"maxDuration,omitempty"`
	Cap         string              `json:"cap,omitempty"`
}

// RetryAffinity keeps later attempts off the Kubernetes nodes on which earlier ones failed.
type RetryAffinity struct {
	NodeAntiAffinity *struct{} `json:"nodeAntiAffinity,omitempty"`
}
