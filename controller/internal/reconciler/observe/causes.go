package observe

import (
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A cause is one of the fixed set of things that the metrics say a workflow waits for.
type cause int

// The causes, in the order in which a step meets them.
const (
	suspended cause = iota
	backoff
	parallelism
	lock
	queued
	requestFailed
	quota
	schedulingGated
	scheduling
	unschedulable
	nodesFull
	starting
	pulling
	imagePullFailed
	startFailed
	// running is no wait.
	running
)

// causeLabels are what users see, and what the alerts select.
var causeLabels = [running]string{
	suspended: "Suspended", backoff: "Backoff", parallelism: "Parallelism", lock: "Lock", queued: "Queued",
	requestFailed: "RequestFailed", quota: "Quota", schedulingGated: "SchedulingGated", scheduling: "Scheduling",
	unschedulable: "Unschedulable", nodesFull: "NodesFull", starting: "Starting", pulling: "Pulling",
	imagePullFailed: "ImagePullFailed", startFailed: "StartFailed",
}

// mayBeFault is false for the waits that a workflow or the installation has asked for.
func (c cause) mayBeFault() bool { return c > queued }

// isForRoom reports whether a long wait may be no more than a place in a long queue.
func (c cause) isForRoom() bool { return c == quota || c == schedulingGated || c == nodesFull }

// causeOf sorts an open stage. wait is what the engine says of its node.
func causeOf(s stages.Stage, wait engine.Wait) cause {
	switch s.Kind {
	case stages.Suspended:
		return suspended
	case stages.Backoff:
		return backoff
	case stages.Lock:
		return lock
	case stages.Quota:
		return quota
	case stages.Queued:
		return whyQueued(s.Cause, wait.Kind)
	case stages.Scheduling:
		return whyUnscheduled(s.Cause)
	case stages.Pulling:
		if s.Cause == "" || statustext.SaysPulling(s.Cause) {
			return pulling
		}
		return imagePullFailed
	case stages.Starting:
		if s.Cause == "" {
			return starting
		}
		return startFailed
	}
	// One container may run while another cannot start, as in a container set.
	switch {
	case !statustext.BlamesContainer(wait.Cause):
		return running
	case statustext.BlamesImage(wait.Cause):
		return imagePullFailed
	}
	return startFailed
}

func whyQueued(text string, wait engine.WaitKind) cause {
	switch {
	case wait == engine.WaitParallelism, statustext.Postponed.Is(text):
		return parallelism
	case wait == engine.WaitAPI, wait == engine.WaitPod && text != "" && !statustext.RateLimited.Is(text):
		return requestFailed
	}
	return queued
}

func whyUnscheduled(text string) cause {
	switch {
	case text == "":
		return scheduling
	case statustext.SaysGated(text):
		return schedulingGated
	case statustext.SaysNodesFull(text):
		return nodesFull
	}
	return unschedulable
}
