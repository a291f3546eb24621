package statustext

import "strings"

// RefusedWrite is a kind of write, in the words that start the message of its WriteRefused Event.
type RefusedWrite string

// The kinds of write.
const (
	CannotWriteWorkflow RefusedWrite = "Cannot write the workflow"
	CannotUngatePod     RefusedWrite = "Cannot start pod"
	CannotStopPod       RefusedWrite = "Cannot stop pod"
	CannotCompletePod   RefusedWrite = "Cannot release pod"
	CannotDeletePod     RefusedWrite = "Cannot delete pod"
	CannotUpdatePod     RefusedWrite = "Cannot update pod"
)

// Is reports whether an Event's message tells of this kind of write.
func (k RefusedWrite) Is(message string) bool { return strings.HasPrefix(message, string(k)) }

// RepeatsRefusal reports whether a text already gives the cause that is in the message of a WriteRefused Event.
func RepeatsRefusal(text, message string) bool {
	_, cause, _ := strings.Cut(message, ": ")
	return strings.Contains(text, cause)
}
