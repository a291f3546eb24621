package explain

import (
	"cmp"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
)

// Explanation says what one workflow waits on, or why it failed or was slow.
type Explanation struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       string    `json:"uid"`
	Phase     api.Phase `json:"phase"`
	Message   string    `json:"message,omitempty"`
	Created   time.Time `json:"created,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// Archived says that the workflow is no longer in the cluster.
	Archived bool `json:"archived,omitempty"`
	// InstanceID is that of the controller which is to run it.
	InstanceID string `json:"instanceID,omitempty"`
	// Unread is why a part of the workflow could not be read.
	Unread string `json:"unread,omitempty"`
	// Shard is the workflow's shard label, and LastWriter the replica that last wrote it.
	// Both are empty until an owner has taken it in.
	Shard      string `json:"shard,omitempty"`
	LastWriter string `json:"lastWriter,omitempty"`
	// Waits is empty only for a finished workflow. That too may wait, for a write that is refused.
	Waits []Wait `json:"waits"`
	// Failures are where a failure began, the earliest first. An unfinished workflow has those that nothing has made up for so far.
	Failures []Failure `json:"failures,omitempty"`
	// PassedOver are the failures that the workflow went on after, as it does with continueOn. One that succeeded may have some.
	PassedOver []Failure `json:"passedOver,omitempty"`
	// Delays are the longest waits of a finished workflow, and Retry is set for one that failed.
	Delays []Delay `json:"delays,omitempty"`
	Retry  *Rerun  `json:"retry,omitempty"`

	// lastChange is when the workflow or one of its nodes last started or ended.
	lastChange time.Time
}

// Wait is one thing that a workflow waits on.
type Wait struct {
	// Node is the display name of the node that waits, or empty for the whole workflow.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeID,omitempty"`
	// Kind is pod, timer, person, slot, lock, api, owner, offloaded or move.
	Kind  string    `json:"kind"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since,omitzero"`
	// Until says what would end the wait.
	Until string `json:"until"`
	// Stage is the one that `oarlock timeline` shows for the wait, if that is known, and StageSince is when it began.
	Stage      string    `json:"stage,omitempty"`
	StageSince time.Time `json:"stageSince,omitzero"`
	// Warning is the latest that the node's pod has had in that stage.
	Warning *Warning `json:"warning,omitempty"`
	// Locks says, of a wait for locks, who holds them and where the workflow stands in their queues.
	Locks []locklist.Place `json:"locks,omitempty"`

	// pending says that the node's stored phase is Pending.
	pending bool
	// pod is the name that the node's pod has or would have. A refusal quotes it.
	pod string
}

// Likeness is the same for waits that differ only in who waits and since when, as those of a loop's items do.
func (w Wait) Likeness() string {
	text := w.Cause + "\n" + w.Until + "\n" + cmp.Or(w.Warning, &Warning{}).Message
	return strings.ReplaceAll(text, w.pod, "")
}

// Warning is a Warning Event of a pod. One that has expired, and is known only from the workflow's record, has no time.
type Warning struct {
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	LastSeen time.Time `json:"lastSeen,omitzero"`
}

// Failure is one cause of a workflow's failure: a node that failed by itself, and not because another had.
type Failure struct {
	// Node is the node's path, such as "train.fit(2:b)". It is empty if the workflow as a whole was refused, stopped or ended.
	Node     string    `json:"node,omitempty"`
	NodeID   string    `json:"nodeID,omitempty"`
	Template string    `json:"template,omitempty"`
	Phase    api.Phase `json:"phase"`
	Message  string    `json:"message"`
	Finished time.Time `json:"finished,omitzero"`
	// Alike counts the other nodes of that template which failed in the same way.
	Alike int `json:"alike,omitempty"`

	// Signal, such as SIGKILL, is what an exit code above 128 stands for. Meaning puts the code or the message in plain words.
	ExitCode *int32 `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	Meaning  string `json:"meaning,omitempty"`
	// Attempts is how often a step with a retryStrategy ran, and GaveUp why it did not run again.
	// AttemptsOf is the path of the node that has the strategy, if that is one around the step.
	Attempts   int    `json:"attempts,omitempty"`
	AttemptsOf string `json:"attemptsOf,omitempty"`
	GaveUp     string `json:"gaveUp,omitempty"`
	// NeverRan is the wait in which a step ended, if it did so before it ran.
	NeverRan *Delay   `json:"neverRan,omitempty"`
	Warning  *Warning `json:"warning,omitempty"`

	Pod       string   `json:"pod,omitempty"`
	Host      string   `json:"host,omitempty"`
	LastLines []string `json:"lastLines,omitempty"`
	// Log is nil for a node that never had one.
	Log *Log `json:"log,omitempty"`
}

// Log says where the whole of a step's log is. With no field set, it is gone.
type Log struct {
	// Container is set while the pod exists. Unknown says that the caller may not look for the pod.
	Container string `json:"container,omitempty"`
	Unknown   bool   `json:"unknown,omitempty"`
	// Artifact is the output that the log was archived as, and Key is its place in the artifact repository.
	Artifact string `json:"artifact,omitempty"`
	Key      string `json:"key,omitempty"`
}

// Delay is a wait that is over.
type Delay struct {
	// Node is a path, as in a Failure.
	Node    string  `json:"node,omitempty"`
	NodeID  string  `json:"nodeID,omitempty"`
	Stage   string  `json:"stage"`
	Cause   string  `json:"cause,omitempty"`
	Seconds float64 `json:"seconds"`
	// Alike counts the other waits in that stage for that cause. None of them was longer.
	Alike int `json:"alike,omitempty"`
}

// Rerun says what a retry of a failed workflow would do.
type Rerun struct {
	// Client is argo or, for one of its runs, kubeflow. Refusal is why it would not retry the workflow.
	Client  string `json:"client"`
	Refusal string `json:"refusal,omitempty"`
	// Again has the paths of the steps that would run again, and Then those that were left out, and would be decided anew.
	Again []string `json:"again,omitempty"`
	Then  []string `json:"then,omitempty"`
	// Left has the failures that a retry leaves as they are, so that it cannot succeed.
	Left []string `json:"left,omitempty"`
	// Kept counts the steps that succeeded, and would not run again.
	Kept int `json:"kept"`
}
