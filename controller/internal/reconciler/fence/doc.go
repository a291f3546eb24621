// Package fence holds the decisions that keep a pod from running twice, whichever replicas believe that they own its
// workflow. It is pure: it is given what is stored, and returns what to write. Package reconciler makes the requests.
//
// Kubernetes has no conditional create, so a replica that has lost its shard can always create a pod. Therefore a pod
// that merely exists does not run. It is created behind a scheduling gate, and the gate comes off only after a
// conditional write of the workflow, a commit, has listed the pod's UID.
//
// # One step
//
// The owner of epoch 7 has read a workflow at resourceVersion 100, and the engine wants a pod for the step "build".
//
//  1. The owner creates the pod that [PodIndex.Gate] returns. It has a gate, a finalizer and the owner's [Stamp], so
//     it can neither run nor vanish. Its [State] is [Listable].
//  2. The owner commits the node, with the pod's UID in api.AnnotationStarting, on the condition that the workflow
//     is still at version 100. The pod is now [Active].
//  3. [PodIndex.Action] says to ungate an Active pod. The owner patches it, on the condition of its UID, and it runs.
//  4. The pod ends, and a later commit stores its result. The pod is now [Recorded], and its Action is to remove the finalizer.
//
// Steps 3 and 4 follow from the stored workflow and the pod alone. So if the owner dies at any point, the next one
// comes to the same actions.
//
// # Why a deposed owner cannot start a pod that the workflow does not record
//
// Suppose that the owner of epoch 7 is paused after its read, and that epoch 8 takes the shard. Epoch 8 stamps the workflow
// with a commit before it acts on any pod, which moves the workflow to version 101. Then epoch 7 wakes up.
//
//   - Its create succeeds, but the pod is gated.
//   - Its commit names version 100, so the API server refuses it. No stored workflow lists the pod, and Action ungates
//     only a pod that is listed.
//   - It reads the workflow again and finds the stamp of epoch 8, which [Stamp.MayDepose] its own. It reads the shard's
//     Lease, learns that it is deposed, and stops.
//   - Epoch 8 sees a gated pod that is not listed and does not bear its own stamp. The pod is [Obsolete], and is deleted.
//
// If epoch 7's commit arrives before epoch 8's stamp, then it is epoch 8's commit that is refused. Epoch 8 reads again, finds
// the pod listed, and goes on from there. Epoch 7 may then ungate that pod, though it is deposed. That does no harm: the pod is
// the one that the workflow records, and it runs once. Either way, only one commit is ever made from version 100, and no clock
// is involved.
//
// # Reading order
//
// stamp.go, state.go, gate.go and action.go hold the protocol's decisions. Package reconciler has its other two parts: in
// commit.go a new owner stamps the workflow before it acts, and in reader.go an owner checks its Lease when it meets a
// stamp that may depose it. stop.go, pod_gc.go and permits.go work out the actions for a pod that is on its way out.
// docs/design/fence.md has the rules and the stored formats.
package fence
