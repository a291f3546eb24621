package statustext

import (
	"regexp"
	"strings"
)

// This file reads the causes of waits, as Kubernetes, Argo and Oarlock word them, to sort and shorten them for people.

var (
	quotaRefusal = regexp.MustCompile(`exceeded quota|failed quota|status unknown for quota|on resourcequotas `)
	podRefusal   = regexp.MustCompile(`pods "[^"]*" is forbidden: `)
	lockStatus   = regexp.MustCompile(`\. Lock status: \d+/\d+`)
	pullFailure  = regexp.MustCompile(`^(?:Failed to (?:pull|inspect) image|Failed to apply default image tag|Back-off pulling image|` +
		`Container image .* is not present|Error: (?:ErrImage|ImagePull|ImageInspect|InvalidImage))`)
)

// SaysQuota reports whether a ResourceQuota refused a request.
func SaysQuota(message string) bool { return message != "" && quotaRefusal.MatchString(message) }

// SaysPullFailed reports whether a kubelet's Event is about an image that it cannot get.
func SaysPullFailed(message string) bool { return pullFailure.MatchString(message) }

// WithoutPodName returns the API server's refusal of a pod, in words that are the same for every pod.
func WithoutPodName(message string) string {
	if message == "" {
		return ""
	}
	return podRefusal.ReplaceAllString(message, "")
}

// WithoutLockStatus returns a WaitingForLock message without its count of free permits.
func WithoutLockStatus(message string) string { return lockStatus.ReplaceAllString(message, "") }

// NamesLock reports whether a WaitingForLock message is about a lock.
func NamesLock(message, lock string) bool {
	return strings.HasPrefix(message, WaitingForLock.With(lock+" lock"))
}
