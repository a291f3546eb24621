package statustext

import (
	"regexp"
	"slices"
	"strings"
)

// Reason is a state that a whole message stands for.
type Reason string

const (
	// PodQueued is the WaitingForPod message of a node that waits only for its turn.
	PodQueued Reason = WaitingForPodText + " queued"
	// FailFast marks a node that was cut short because another had failed. A client's retry runs the rest of it.
	FailFast Reason = "template has failed or errored children and failFast enabled"
	// EmptyLoop marks the Skipped node of a loop that had no items. Its outputs are empty lists.
	EmptyLoop Reason = "Skipped, empty params"
	// OutputsDropped marks a node that lost outputs to the size limit. Nothing may be derived from the rest.
	OutputsDropped Reason = "its larger outputs were not kept, as the workflow is at its size limit"
	// DaemonDismissed is the detail of Stopping for a daemon that has done its job, and so will succeed.
	DaemonDismissed Reason = "the daemon is no longer needed"
	// PodDeletedPlainly is the PodDeleted message that blames nobody, such as a preemption or an eviction.
	PodDeletedPlainly = Reason(PodDeleted)
)

// Message returns the text to store.
func (r Reason) Message() string { return string(r) }

// Is reports whether a message gives this reason.
func (r Reason) Is(message string) bool { return message == string(r) }

// DetailedReason is a state that the start of a message stands for. The rest of the message is the detail.
type DetailedReason string

// Package api exports these two texts as untyped constants. Use WaitingForPod and Stopping.
const (
	WaitingForPodText = "Waiting to create pod:"
	StoppingText      = "Stopping: "
)

const (
	// WaitingForPod marks a Pod node that has no pod yet, and so accepts no pod's result. The detail says why.
	WaitingForPod DetailedReason = WaitingForPodText
	// Stopping marks a Pod node whose result is decided, and which stays open until its pod has stored its log and
	// artifacts. The detail is the message that the node will end with, or DaemonDismissed.
	Stopping DetailedReason = StoppingText
	// PodDeleted marks a node whose pod was taken away.
	PodDeleted DetailedReason = "pod deleted"
	// UngateRefused marks a node whose pod the API server will not let the controller ungate. The detail is its answer.
	UngateRefused DetailedReason = "SchedulingGated: cannot remove oarlock.dev/uncommitted: "
	// KeptByResubmit marks a Skipped node that stands for a pod which succeeded before a memoized resubmit.
	KeptByResubmit DetailedReason = "original pod: "
	// WaitingForLock marks a node or workflow that has queued for a lock.
	WaitingForLock DetailedReason = "Waiting for "
	// Postponed marks a workflow that has queued for a parallelism permit.
	Postponed DetailedReason = "Workflow processing has been postponed because too many workflows are already running"
)

// With returns the text to store. A space parts the detail from a reason that ends in a colon.
func (r DetailedReason) With(detail string) string {
	if strings.HasSuffix(string(r), ":") {
		return string(r) + " " + detail
	}
	return string(r) + detail
}

// Is reports whether a message gives this reason.
func (r DetailedReason) Is(message string) bool { return strings.HasPrefix(message, string(r)) }

// Detail returns what follows the reason, or the whole of a message that does not give it.
func (r DetailedReason) Detail(message string) string { return strings.TrimPrefix(message, string(r)) }

// WhyNoPod returns the cause in the message of a node that has no pod yet.
func WhyNoPod(message string) string { return strings.TrimSpace(WaitingForPod.Detail(message)) }

// HoldUp is WhyNoPod, but is empty for a node that waits only for its turn.
func HoldUp(message string) string {
	if cause := WhyNoPod(message); cause != WhyNoPod(PodQueued.Message()) {
		return cause
	}
	return ""
}

// ShowsWait reports whether an unfinished workflow or node is known to be waiting. Only then has it a message.
func ShowsWait(message string) bool { return message != "" }

// ShowsOwnError reports whether a Steps, DAG or group node in Error is itself at fault. One that only passes on the
// phase of a task has no message.
func ShowsOwnError(message string) bool { return message != "" }

// HasText reports whether there is a message to show.
func HasText(message string) bool { return message != "" }

// Same reports whether to replace one message with the other would change nothing.
func Same(a, b string) bool { return a == b }

// IsLasting reports whether the message of a Pending Pod node is one that a healthy pod never shows.
func IsLasting(message string) bool {
	reason, _, _ := strings.Cut(message, ":")
	return message != "" && !PodQueued.Is(message) && reason != "ContainerCreating" && reason != "PodInitializing"
}

// kubernetesReason matches the single word with which Kubernetes says why a pod is pending.
var kubernetesReason = regexp.MustCompile(`^([A-Z][A-Za-z]{0,63})(?::|$)`)

// NewPendingReason returns the reason, such as ErrImagePull, that a Pending Pod node's message has come to start with.
// It is empty if there is none, if the earlier message had it too, or if every pod goes through it.
func NewPendingReason(before, after string) string {
	match := kubernetesReason.FindStringSubmatch(after)
	if match == nil || match[1] == "PodInitializing" || strings.HasPrefix(before, match[1]) {
		return ""
	}
	return match[1]
}

func reservationOf(lockName string) string {
	return "a permit of " + lockName + " is reserved for workflow "
}

// Reservation is the part of a WaitingForLock message that says that the lock is kept for a workflow, which is given as
// NAMESPACE/NAME.
func Reservation(lockName, workflow string) string {
	return reservationOf(lockName) + workflow + ", until the controller can update it"
}

// ReservedFor returns the workflow that a message names, if the message contains a Reservation of the lock.
func ReservedFor(lockName, message string) (namespace, name string, ok bool) {
	_, rest, _ := strings.Cut(message, reservationOf(lockName))
	workflow, _, _ := strings.Cut(rest, ",")
	return strings.Cut(workflow, "/")
}

// transientPhrases mark the messages that OnTransientError retries.
var transientPhrases = []string{
	"client rate limiter Wait returned an error",
	"connect: connection refused",
	"Connection closed by foreign host",
	"connection reset by peer",
	"connection timed out",
	"etcdserver: leader changed",
	"etcdserver: request timed out",
	"etcdserver: too many requests",
	"http2: client connection lost",
	"http2: server sent GOAWAY and closed the connection",
	"i/o timeout",
	"invalid connection",
	"net/http: TLS handshake timeout",
	"request did not complete within requested timeout",
	"stream error when reading response body",
	"unexpected error when reading response body",
	"upper: no more rows in",
}

// IsTransient reports whether a failed node's message tells of a fault that may pass. pattern is the installation's own
// regular expression for such messages. One that is empty, or does not compile, matches nothing.
func IsTransient(message, pattern string) bool {
	if slices.ContainsFunc(transientPhrases, func(phrase string) bool { return strings.Contains(message, phrase) }) {
		return true
	}
	matched, _ := regexp.MatchString(pattern, message)
	return matched && pattern != ""
}
