//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"oarlock.dev/oarlock/internal/backoff"
)

// The reasons of a kubelet's Events.
const (
	eventFailedMount   = "FailedMount"
	eventFailedSandbox = "FailedCreatePodSandBox"
	eventFailed        = "Failed"
	eventPulling       = "Pulling"
	eventPulled        = "Pulled"
)

// repeatBackoff is how often a kubelet tries a mount again, and so repeats its Event.
var repeatBackoff = backoff.Exponential{First: 500 * time.Millisecond, Max: 2*time.Minute + 2*time.Second}

// newRecorder returns what a kubelet sends its Events through. It counts repeats, and never blocks.
func (n *node) newRecorder(ctx context.Context) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: n.client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: n.Name})
}

// event sends an Event about the pod or, with a fieldPath, about one of its containers.
func (r *run) event(fieldPath, kind, reason, message string) {
	r.node.recorder.Event(&corev1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: r.pod.Namespace, Name: r.pod.Name, UID: r.pod.UID, FieldPath: fieldPath,
	}, kind, reason, message)
}

func (c *container) event(kind, reason, message string) {
	list := "containers"
	if c.init {
		list = "initContainers"
	}
	c.run.event(fmt.Sprintf("spec.%s{%s}", list, c.spec.Name), kind, reason, message)
}

// warnOfFailure takes the reason for which a container could not be created.
func (c *container) warnOfFailure(err error) {
	if pull, ok := errors.AsType[pullError](err); ok {
		c.event(corev1.EventTypeWarning, eventFailed, fmt.Sprintf("Failed to pull image %q: %v", pull.image, pull.cause))
		err = errors.New(reasonPullFailed)
	}
	c.event(corev1.EventTypeWarning, eventFailed, "Error: "+err.Error())
}

// repeats paces the Events of one thing that keeps failing. The node tries far more often than a kubelet, and an Event
// for each try would use up the few that a recorder allows a pod.
type repeats struct {
	last  string
	count int
	next  time.Time
}

// due reports whether a failure is new, or was last told long enough ago.
func (r *repeats) due(err error, now time.Time) bool {
	if err.Error() != r.last {
		*r = repeats{last: err.Error()}
	}
	if now.Before(r.next) {
		return false
	}
	r.count++
	r.next = now.Add(repeatBackoff.Delay(r.count))
	return true
}
