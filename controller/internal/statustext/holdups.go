package statustext

import (
	"regexp"
	"strings"
)

// This file tells the waits that pass by themselves from those that need a person.

// RateLimited is why a node has no pod while resourceRateLimit holds it back.
const RateLimited Reason = "resource creation rate-limit reached"

var nodesFull = regexp.MustCompile(`Insufficient |Too many pods|didn't have free ports|anti-affinity rules|exceed max volume count`)

// SaysNodesFull reports whether the scheduler has found Kubernetes nodes that other pods may be keeping a pod from.
func SaysNodesFull(cause string) bool { return nodesFull.MatchString(cause) }

// SaysGated reports whether a scheduling gate keeps a pod from the scheduler.
func SaysGated(cause string) bool { return strings.HasPrefix(cause, "SchedulingGated") }

// SaysPulling reports whether a cause is only the kubelet's notice that it has begun to pull an image.
func SaysPulling(cause string) bool { return strings.HasPrefix(cause, "Pulling") }

// BlamesContainer reports whether the message of a Pending Pod node starts with a reason that no healthy pod shows.
func BlamesContainer(message string) bool {
	return NewPendingReason("", message) != "" && IsLasting(message)
}

// BlamesImage reports whether the message of a Pending Pod node starts with a reason such as ErrImagePull.
func BlamesImage(message string) bool {
	return strings.Contains(NewPendingReason("", message), "Image")
}
