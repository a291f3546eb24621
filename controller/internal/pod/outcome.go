package pod

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// Outcome is what a pod says about its node.
type Outcome struct {
	// Phase is Pending, Running, Succeeded, Failed or Error.
	Phase   api.Phase
	Message string
	// Outputs are set with a final phase, as the node keeps them: the template's
	// declared parameters with their values, the result and the exit code.
	Outputs *api.Outputs
	// Ready says that the step is a daemon whose dependants may start, and PodIP is then its address.
	Ready        bool
	PodIP        string
	HostNodeName string
	// StartedAt is when the first main container started, if one has. FinishedAt is set with a final phase.
	StartedAt, FinishedAt time.Time
	ResourcesDuration     api.ResourcesDuration
	// Progress is the step's own "done/total", or empty.
	Progress string
	// Containers has an entry for each member of a container set, in the set's order.
	Containers []ContainerOutcome
	// NeedsReport says that the step has ended and its outputs are in a
	// WorkflowTaskResult that Assess was not given. Phase stays Running until then.
	NeedsReport bool
	// Restartable says that the pod's Kubernetes node refused or evicted it before the step began.
	Restartable bool
	// HelperMissing says that the helper was missing: the step's container was started before oarlock-exec had been
	// installed. The node's next pod installs it in an init container.
	HelperMissing bool
	// RecheckAt, if not zero, is when the same pod will give another outcome.
	RecheckAt time.Time
}

// ContainerOutcome is the state of one member of a container set.
type ContainerOutcome struct {
	Name                  string
	Phase                 api.Phase
	Message               string
	StartedAt, FinishedAt time.Time
}
