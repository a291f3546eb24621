package statustext

import (
	"regexp"
	"strconv"
)

// This file reads the messages of finished nodes, as Argo 3.4 to 4.1 and Oarlock write them, for a replay.

var (
	exitMessage     = regexp.MustCompile(`(?s)^(?:([a-z0-9-]+): )?(\w*) \(exit code (\d{1,3})\)(?:: (.*))?$`)
	shutdownMessage = regexp.MustCompile(`^(?:workflow shutdown with strategy|Stopped with strategy)`)
	timeMessage     = regexp.MustCompile(`^(?:Step exceeded its deadline|timeout$|Max duration limit exceeded|Backoff would exceed max duration|` +
		`retry exceeded workflow deadline|Pod was active on the node longer)`)
	setUpMessage = regexp.MustCompile(`database session is not available|Sync configuration key|Failed to acquire the synchronization lock|` +
		`configmaps "[^"]*" not found|pvc create error|[Uu]nable to create PDB|failed to resolve artifact repository|` +
		`failed to get token volumes|memoization configmap|workflow is longer than maximum allowed size|Request entity too large|` +
		`[Pp]ods? "[^"]*" is (?:invalid|forbidden)|admission webhook|failed to look.up (?:entrypoint|the command)`)
)

// An Exit is what a Pod node's message says of the container that failed. Before Argo 3.6 it does not name the container.
type Exit struct {
	Container, Reason string
	Code              int32
	// Message is the container's termination message.
	Message string
}

// ParseExit reads a message such as "main: Error (exit code 1): no such file".
func ParseExit(message string) (Exit, bool) {
	parts := exitMessage.FindStringSubmatch(message)
	if parts == nil {
		return Exit{}, false
	}
	code, _ := strconv.ParseInt(parts[3], 10, 32) // The pattern admits only what fits.
	return Exit{Container: parts[1], Reason: parts[2], Code: int32(code), Message: parts[4]}, true
}

// SaysShutDown reports whether a stop or a terminate ended a node.
func SaysShutDown(message string) bool { return shutdownMessage.MatchString(message) }

// SaysOutOfTime reports whether a deadline or a timeout ended a node.
func SaysOutOfTime(message string) bool { return timeMessage.MatchString(message) }

// SaysPendingTooLong reports whether a node's pod never started within its timeout.
func SaysPendingTooLong(message string) bool { return message == "timeout" }

// BlamesSetUp reports whether a node or workflow failed because its controller lacked or was refused something: a pod, an image's
// command, a lock, a PVC, a cache, or room to store it.
func BlamesSetUp(message string) bool {
	// What follows an exit code is the step's own text.
	return setUpMessage.MatchString(message) && !exitMessage.MatchString(message)
}
