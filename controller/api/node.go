package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/statustext"
)

// NodeType says what a node stands for.
type NodeType string

// The node types.
const (
	TypePod       NodeType = "Pod"
	TypeContainer NodeType = "Container"
	TypeSteps     NodeType = "Steps"
	TypeStepGroup NodeType = "StepGroup"
	TypeDAG       NodeType = "DAG"
	TypeTaskGroup NodeType = "TaskGroup"
	TypeRetry     NodeType = "Retry"
	TypeSkipped   NodeType = "Skipped"
	TypeSuspend   NodeType = "Suspend"
	TypeHTTP      NodeType = "HTTP"
	TypePlugin    NodeType = "Plugin"
)

// RunsPod reports whether a node of this type has a pod of its own.
func (t NodeType) RunsPod() bool { return t == TypePod || t == TypeHTTP || t == TypePlugin }

// WaitingForPod starts the message of a Pod node that has no pod yet.
//
// Deprecated: Ask [Node.AwaitsPod] instead of reading the message.
const WaitingForPod = statustext.WaitingForPodText

// StoppingPod starts the message of a Pod node whose result is decided, and which stays open only until its pod has
// stored its log and artifacts. The rest of the message is the one that the node will end with.
//
// Deprecated: Ask [Node.Stopping] instead of reading the message.
const StoppingPod = statustext.StoppingText

// Node is one entry of status.nodes.
type Node struct {
	ID            string       `json:"id"`
	Name          string       `json:"name"`
	DisplayName   string       `json:"displayName,omitempty"`
	Type          NodeType     `json:"type"`
	TemplateName  string       `json:"templateName,omitempty"`
	TemplateRef   *TemplateRef `json:"templateRef,omitempty"`
	TemplateScope string       `json:"templateScope,omitempty"`
	Phase         Phase        `json:"phase,omitempty"`
	BoundaryID    string       `json:"boundaryID,omitempty"`
	Message       string       `json:"message,omitempty"`
	StartedAt     metav1.Time  `json:"startedAt,omitzero"`
	FinishedAt    metav1.Time  `json:"finishedAt"` // Null until then, as Argo stores it.
	// EstimatedDuration is in seconds.
	EstimatedDuration int64             `json:"estimatedDuration,omitempty"`
	Progress          string            `json:"progress,omitempty"`
	ResourcesDuration ResourcesDuration `json:"resourcesDuration,omitempty"`
	PodIP             string            `json:"podIP,omitempty"`
	Daemoned          bool              `json:"daemoned,omitempty"`
	Flag              NodeFlag          `json:"nodeFlag,omitzero"`
	Inputs            *Inputs           `json:"inputs,omitempty"`
	Outputs           *Outputs          `json:"outputs,omitempty"`
	// Children run next; they are not the nodes that this one contains.
	Children          []string `json:"children,omitempty"`
	OutboundNodes     []string `json:"outboundNodes,omitempty"`
	HostNodeName      string   `json:"hostNodeName,omitempty"`
	FailedPodRestarts int32    `json:"failedPodRestarts,omitempty"`

	// TaskResultSynced is set only by Argo's controller, which makes it true once it has the node's outputs.
	TaskResultSynced *bool `json:"taskResultSynced,omitempty"`

	Synchronization NodeSynchronization `json:"synchronizationStatus,omitzero"`
	Memoization     *Memoization        `json:"memoizationStatus,omitempty"`
}

// Memoization says where a memoized node's outputs are kept, and whether they came from there.
type Memoization struct {
	Hit       bool   `json:"hit"`
	Key       string `json:"key"`
	CacheName string `json:"cacheName"`
}

// NodeFlag marks attempts and hooks.
type NodeFlag struct {
	Hooked  bool `json:"hooked,omitempty"`
	Retried bool `json:"retried,omitempty"`
}

// TemplateRef names a template inside a WorkflowTemplate or ClusterWorkflowTemplate.
type TemplateRef struct {
	Name         string `json:"name,omitempty"`
	Template     string `json:"template,omitempty"`
	ClusterScope bool   `json:"clusterScope,omitempty"`
}

// AwaitsPod reports whether the node has no pod yet, and so accepts no pod's result.
// A memoized resubmit leaves such nodes with no start time.
func (n *Node) AwaitsPod() bool {
	if !n.Type.RunsPod() || n.Phase.Finished() {
		return false
	}
	return statustext.WaitingForPod.Is(n.Message) || n.StartedAt.IsZero() || n.AwaitsLock()
}

// Stopping reports whether the node waits for its pod to stop. Its FinishedAt then says since when.
func (n *Node) Stopping() bool {
	return !n.FinishedAt.IsZero() && !n.Phase.Finished() && statustext.Stopping.Is(n.Message)
}

// Template returns the name of the node's template, in whichever scope that lies. An inline one has none.
func (n *Node) Template() string {
	if n.TemplateRef != nil {
		return n.TemplateRef.Template
	}
	return n.TemplateName
}
