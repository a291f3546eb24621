package statustext

import (
	"regexp"
	"strings"
)

// This file reads the causes of waits, as Kubernetes, Argo and Oarlock word them, to sort and shorten them for people.

var (
	bareFailure = regexp.MustCompile(`^Error: (?:ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull)$`)
	eviction    = regexp.MustCompile(`^(?:Evicted|The node (?:was low on|had condition)|Pod ephemeral local storage|Usage of EmptyDir|` +
		`Container \S+ exceeded its local ephemeral)|EvictionByEvictionAPI|Eviction API`)
	quotaRefusal = regexp.MustCompile(`exceeded quota|failed quota|status unknown for quota|on resourcequotas `)
	podRefusal   = regexp.MustCompile(`pods "[^"]*" is forbidden: `)
	childFailure = regexp.MustCompile(`^child '[^']*' failed$`)
	lockStatus   = regexp.MustCompile(`\. Lock status: \d+/\d+`)
	pullFailure  = regexp.MustCompile(`^(?:Failed to (?:pull|inspect) image|Failed to apply default image tag|Back-off pulling image|` +
		`Container image .* is not present|Error: (?:ErrImage|ImagePull|ImageInspect|InvalidImage))`)
)

// SaysQuota reports whether a ResourceQuota refused a request.
func SaysQuota(message string) bool { return message != "" && quotaRefusal.MatchString(message) }

// SaysPullFailed reports whether a kubelet's Event is about an image that it cannot get.
func SaysPullFailed(message string) bool { return pullFailure.MatchString(message) }

// OnlySaysPullFailed reports whether such an Event leaves the error to another.
func OnlySaysPullFailed(message string) bool { return bareFailure.MatchString(message) }

// SaysEvicted reports whether a node failed because its pod was evicted, by its kubelet or through the API.
func SaysEvicted(message string) bool {
	return eviction.MatchString(message) && !exitMessage.MatchString(message)
}

// Repeats reports whether a text already says what a message does.
func Repeats(text, message string) bool { return strings.Contains(text, strings.TrimSpace(message)) }

// BlamesChild reports whether a message only points at another node. A step that is ended for a dead daemon has it too.
func BlamesChild(message string) bool { return childFailure.MatchString(message) }

// PassesOn reports whether the message of a failed node or workflow adds no cause to that of a failed node inside it.
func PassesOn(outer, inner string) bool {
	return outer == "" || BlamesChild(outer) || OutputsDropped.Is(outer) || inner != "" && strings.HasSuffix(outer, inner)
}

// WithoutCause returns a Retry node's message without that of its last attempt.
func WithoutCause(message, attempt string) string {
	return strings.TrimRight(strings.TrimSuffix(message, attempt), ": ")
}

// WithoutPodName returns the API server's refusal of a pod, in words that are the same for every pod.
func WithoutPodName(message string) string {
	if message == "" {
		return ""
	}
	return podRefusal.ReplaceAllString(message, "")
}

// WithoutLockStatus returns a WaitingForLock message without its count of free permits.
func WithoutLockStatus(message string) string { return lockStatus.ReplaceAllString(message, "") }

// AwaitedLock returns the name of the lock in a WaitingForLock message.
func AwaitedLock(message string) string {
	lock, _, _ := strings.Cut(WaitingForLock.Detail(message), " lock")
	return lock
}
