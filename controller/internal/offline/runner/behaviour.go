package runner

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// A Step is one pod that the engine has started.
type Step struct {
	Workflow *Workflow
	// Node is as it was when the pod was created.
	Node *api.Node
	// Pod is as it was built, and ConfigMap, if not nil, holds the values that were too large for it.
	Pod       *corev1.Pod
	ConfigMap *corev1.ConfigMap
	pod.Roles
	// CreatedAt is always set. The others are zero until the pod has started, and until it has ended or been stopped.
	CreatedAt, StartedAt, EndedAt time.Time
}

// Forever is the Duration of a pod that runs until it is stopped.
const Forever time.Duration = -1

// A Fault is something that a cluster does to a pod.
type Fault string

// The first two keep a pod from ever starting. The others end it once its Duration is over.
const (
	Unschedulable    Fault = "Unschedulable"
	ImagePullBackOff Fault = "ImagePullBackOff"
	Evicted          Fault = "Evicted"
	OOMKilled        Fault = "OOMKilled"
	Deleted          Fault = "Deleted"
)

// A Behaviour is what a step's pod does. The zero value starts at once and exits with 0, having written nothing.
type Behaviour struct {
	// Pending is how long the pod takes to start, and Duration how long each of its main containers then runs.
	Pending, Duration time.Duration
	// Exit is that of the lead container. Containers has those of others by name, and wins over it.
	Exit
	Containers map[string]Exit
	// With a Fault, Exit.Message is the cluster's reason for it, and may be empty.
	Fault Fault

	// Result is nil if the step has none, which for a container is the same as an empty one.
	Result *string
	// Outputs and Artifacts are those that the step has written.
	Outputs   map[string]string
	Artifacts []string

	// The rest are for a pod that has really run. Each may be empty.
	Host, IP string
	// HelperError is why the outputs could not be saved.
	HelperError string
	// NoExit says that no container was seen to exit before the pod's Fault.
	NoExit bool
	// Recorded says that the Behaviour tells all that happened. No deadline then ends the pod, and no output is missed.
	Recorded bool
}

// Exit is how a container ends.
type Exit struct {
	Code int32
	// Reason is the kubelet's, if it is not the usual one for the code. Message is the termination message.
	Reason, Message string
}
