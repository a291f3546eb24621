// Package artifactgc deletes the artifacts of finished workflows, as their artifactGC asks, and then removes the
// finalizer that kept the workflow. Finished here means that a workflow has the completed label.
//
// A replica never touches an artifact store. Each batch of artifacts gets an artifact GC pod, in the workflow's
// namespace and with its credentials. For example, a workflow finishes with 250 artifacts to delete on completion.
// That makes a batch of 200 and one of 50, and each reconcile takes the first batch that has no result one stage further:
//
//  1. Create the batch's pod, gated.
//  2. Write the workflow, on the condition of the version that the batch was worked out from. Then ungate the pod.
//     So a replica that is behind deletes nothing of a workflow that has been retried since.
//  3. When the pod has ended, write to the workflow's status which artifacts are deleted, and delete the pod.
//
// When both batches have succeeded, the finalizer is removed. All progress is in the workflow's status and in its
// pods, so any replica can carry on.
//
// A failure is shown in the workflow's ArtifactGCError condition or, if that cannot be written, in an Event.
// Nothing keeps the finalizer on a workflow whose namespace is being deleted.
//
// The package starts no goroutine and reads no clock.
package artifactgc
