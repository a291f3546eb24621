// Package artifactgc deletes the artifacts of finished workflows, as their artifactGC asks, and then takes off
// the finalizer that kept the workflow.
//
// A replica never touches a store: each batch of artifacts gets a pod, in the workflow's namespace and
// with its credentials. That pod is born gated, and is let go only after a write that is conditional on the version
// which it was planned from. So a stale replica deletes nothing of a workflow that has been retried since.
// All progress is in the workflow's status, and any replica can carry on.
//
// A failure is shown in the workflow's ArtifactGCError condition or, if that cannot be written, in an Event.
// Nothing keeps the finalizer on a workflow whose namespace is being deleted.
//
// The package starts no goroutine and reads no clock.
package artifactgc
