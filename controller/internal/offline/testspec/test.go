// Package testspec has the types of a test file for `oarlock test`, and checks a test as far as that needs no other file.
// docs/reference/tests.md is their manual, and the JSON Schema of tests is made from them.
package testspec

import (
	"encoding/json"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// The API version and kind of a test.
const (
	APIVersion = "oarlock.dev/v1alpha1"
	Kind       = "Test"
)

// Test runs a workflow with no cluster, and says how it must come out.
type Test struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

// Metadata names a test.
type Metadata struct {
	// Name is what results show, and what --run chooses by.
	Name        string          `json:"name"`
	Labels      map[string]Text `json:"labels,omitempty"`
	Annotations map[string]Text `json:"annotations,omitempty"`
}

// Spec is what a test runs, and what it expects.
type Spec struct {
	// Files hold the workflow and all that it reads: templates, ConfigMaps and Argo's own ConfigMap. Each is a file or a
	// folder, relative to the test's file. The objects in the test's own file count too.
	Files      []string `json:"files,omitempty"`
	Submission `json:",inline"`
	// Workflows submits several workflows, such as those that contend for a lock. Each takes from the spec what it leaves out.
	Workflows []Workflow `json:"workflows,omitempty"`
	// Runs is how many workflows a CronWorkflow is to start. The default is the length of expect.schedule, or else 1.
	Runs int `json:"runs,omitempty"`
	// Now is when the virtual clock starts. The default is 2030-01-01T00:00:00Z.
	Now *Time `json:"now,omitempty"`
	// ConfigMaps sets keys of ConfigMaps, by their names. One that the files do not hold is made.
	ConfigMaps map[string]map[string]Text `json:"configMaps,omitempty"`
	// ArgoConfigMap names Argo's ConfigMap among the files. The default is one whose name ends in workflow-controller-configmap.
	ArgoConfigMap string `json:"argoConfigMap,omitempty"`
	// ArgoVersion is the version of Argo to follow where versions conflict. It wins over --argo-version.
	ArgoVersion Text `json:"argoVersion,omitempty"`
	// Steps say what steps do. The first that matches a step wins, and a step that none matches succeeds after one second.
	Steps []Mock `json:"steps,omitempty"`
	// Actions are what people do to the workflow, in order.
	Actions []Action `json:"actions,omitempty"`
	Expect  Expect   `json:"expect,omitzero"`
}

// Submission says what is submitted.
type Submission struct {
	// From is the NAME or KIND/NAME of what to run, if the files hold more than one thing that could be.
	From string `json:"from,omitempty"`
	// Entrypoint is the template to start from, in place of the workflow's own.
	Entrypoint string `json:"entrypoint,omitempty"`
	// Parameters are the values of the workflow's parameters.
	Parameters map[string]Text `json:"parameters,omitempty"`
}

// Workflow is one of several that a test submits.
type Workflow struct {
	// Name is the workflow's own.
	Name       string `json:"name"`
	Submission `json:",inline"`
	// After is how long after the start of the test it is submitted.
	After Duration `json:"after,omitempty"`
}

// Mock says what the steps that it matches do. It must match at least one.
type Mock struct {
	Selector `json:",inline"`
	// Times is how many steps it serves. Later ones go on to the next mock that matches.
	Times *int `json:"times,omitempty"`

	// ExitCode is that of the main container.
	ExitCode int32 `json:"exitCode,omitempty"`
	// Result is the standard output of a container, or the body of an HTTP response.
	Result *Text `json:"result,omitempty"`
	// Outputs are output parameters. One that is null is not written. A step that succeeds writes placeholders for
	// the rest, unless they have a default.
	Outputs map[string]*Text `json:"outputs,omitempty"`
	// Artifacts says of output artifacts whether they are written. A step that succeeds writes the rest.
	Artifacts map[string]bool `json:"artifacts,omitempty"`
	// Containers has the exit codes of init containers, sidecars and the members of a container set.
	Containers map[string]int32 `json:"containers,omitempty"`
	// Pending is how long the pod takes to start.
	Pending Duration `json:"pending,omitempty"`
	// Duration is how long it then runs. The default is one second, and a daemon runs until it is stopped.
	Duration *Duration `json:"duration,omitempty"`
	// Fault is what the cluster does to the pod. With Unschedulable or ImagePullBackOff it never starts.
	Fault Fault `json:"fault,omitempty"`
	// Message is the container's termination message, or the cluster's reason for the fault.
	Message Text `json:"message,omitempty"`
}

// Selector chooses steps. Every field that is set must match, and * in a name stands for any text.
type Selector struct {
	// Template is the name of the step's template.
	Template Text `json:"template,omitempty"`
	// Name is the name of the step or task, or its whole display name.
	Name Text `json:"name,omitempty"`
	// Item is the item of the nearest loop, as a display name shows it.
	Item *Text `json:"item,omitempty"`
	// Attempt counts from 0, in the nearest retryStrategy.
	Attempt *int `json:"attempt,omitempty"`
	// Inputs are values that the step's input parameters must have.
	Inputs map[string]Text `json:"inputs,omitempty"`
	// Workflow is the name of the step's workflow.
	Workflow Text `json:"workflow,omitempty"`
}

// Fault is something that a cluster does to a pod.
type Fault string

// Faults lists the faults.
var Faults = []Fault{"Evicted", "OOMKilled", "Deleted", "Unschedulable", "ImagePullBackOff"}

// Verb is a thing that the argo CLI does to a workflow.
type Verb string

// The verbs.
const (
	Resume    Verb = "resume"
	Suspend   Verb = "suspend"
	Stop      Verb = "stop"
	Terminate Verb = "terminate"
	Retry     Verb = "retry"
)

// Verbs lists the verbs.
var Verbs = []Verb{Resume, Suspend, Stop, Terminate, Retry}

// Phases lists the phases of nodes. A workflow has all but Skipped and Omitted.
var Phases = []api.Phase{api.Pending, api.Running, api.Succeeded, api.Failed, api.Error, api.Skipped, api.Omitted}

// Action is something that a person does. It must come to pass.
type Action struct {
	Do Verb `json:"do"`
	// When is the point at which it is due. Without it, a resume is due when something is suspended, a retry when the
	// workflow has ended, and the others at once.
	When *Point `json:"when,omitempty"`
	// After is how long after that point it is done.
	After Duration `json:"after,omitempty"`
	// Node is the display name of the suspend node to resume or stop, or of a node that a retry is to run again.
	Node Text `json:"node,omitempty"`
	// Outputs are supplied to the suspend nodes before they are resumed.
	Outputs map[string]Text `json:"outputs,omitempty"`
	// Workflow names the workflow to act on. The default is the first.
	Workflow Text `json:"workflow,omitempty"`
}

// Point is a moment in a workflow's run.
type Point struct {
	// Node is a display name.
	Node Text `json:"node"`
	// Phase is the one that the node has reached. The default is Running.
	Phase api.Phase `json:"phase,omitempty"`
}

// Expect is how a test must come out. What it says of a workflow holds for each, if there are several.
type Expect struct {
	Outcome `json:",inline"`
	// Workflows says more of each workflow, in the order of their submission.
	Workflows []Outcome `json:"workflows,omitempty"`
	// Schedule lists the scheduled times of the workflows that a CronWorkflow starts.
	Schedule []Time `json:"schedule,omitzero"`
	// PeakParallelism is the most pods of a template or step that exist at one time, over all workflows.
	PeakParallelism map[string]int `json:"peakParallelism,omitempty"`
	// Snapshot compares every node with a file that --update writes.
	Snapshot bool `json:"snapshot,omitempty"`
}

// Outcome is how one workflow must come out.
type Outcome struct {
	// State's phase is Succeeded unless it says otherwise. Its outputs are the global ones and the entrypoint's.
	State `json:",inline"`
	// Nodes are keyed by display name. Each is a phase, or a mapping that says more.
	Nodes map[string]Node `json:"nodes,omitempty"`
	// Order lists display names. Each has ended before the next starts.
	Order []Text `json:"order,omitempty"`
	// Counts says how often each template or step ran. Every attempt counts.
	Counts map[string]int `json:"counts,omitempty"`
	// NeverRan lists templates and steps that did not run.
	NeverRan []Text `json:"neverRan,omitempty"`
}

// State is what can be expected of both a workflow and a node.
type State struct {
	Phase api.Phase `json:"phase,omitempty"`
	// Message is text that the message contains. Empty text asks for no message.
	Message *Text `json:"message,omitempty"`
	// Outputs are the values of output parameters. One that is null must have none.
	Outputs map[string]*Text `json:"outputs,omitempty"`
	// StartedAfter is how long after the start of the test it started.
	StartedAfter *Duration `json:"startedAfter,omitempty"`
	// Duration is how long it took, in virtual time.
	Duration    *Duration `json:"duration,omitempty"`
	MinDuration *Duration `json:"minDuration,omitempty"`
	MaxDuration *Duration `json:"maxDuration,omitempty"`
}

// Node is what is expected of a node. It is written as a phase, or as NodeFields.
type Node struct {
	NodeFields
	// written is kept so that each of its faults can be given a line.
	written json.RawMessage
}

// NodeFields is the long form of a Node.
type NodeFields struct {
	State `json:",inline"`
	// Inputs are the values of input parameters.
	Inputs map[string]*Text `json:"inputs,omitempty"`
	// ArtifactsFrom names, for an input artifact, the node that stored it.
	ArtifactsFrom map[string]Text `json:"artifactsFrom,omitempty"`
	Result        *Text           `json:"result,omitempty"`
	ExitCode      *Text           `json:"exitCode,omitempty"`
	// Pod is a part of the step's pod, without Oarlock's helpers. Items of a list are matched by name, if they have one.
	Pod json.RawMessage `json:"pod,omitempty"`
	// Container is a part of the pod's main container.
	Container json.RawMessage `json:"container,omitempty"`
	// Script is text that the step's script contains, with its tags expanded.
	Script *Text `json:"script,omitempty"`
}

// UnmarshalJSON accepts anything. Parse reports what does not fit.
func (n *Node) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &n.Phase) != nil {
		n.written = append(n.written, data...)
		_ = json.Unmarshal(data, &n.NodeFields)
	}
	return nil
}

// MarshalJSON writes the short form if that says all.
func (n Node) MarshalJSON() ([]byte, error) {
	long, err := json.Marshal(n.NodeFields)
	if onlyPhase, _ := json.Marshal(State{Phase: n.Phase}); err == nil && string(long) == string(onlyPhase) {
		return json.Marshal(n.Phase)
	}
	return long, err
}

// DefaultNow is when the virtual clock starts unless a test says otherwise.
var DefaultNow = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
