// Package permit names locks, their holders and their waiters, and reads and writes what
// Kubernetes records of them. It is pure.
//
// For example, the node train-123 of the workflow ns/train runs under the mutex deploy. That is the [Permit]
// {Holder: "train-123", Lock: "ns/Mutex/deploy"}, and Kubernetes has it in two places:
//
//   - The workflow's [Record] lists it. A record is stored as status.synchronization, together with a [Mark].
//   - The node's pod bears it in an annotation ([OnPod]).
//
// The permit is held for as long as the record lists it, or a pod that bears it may be running. This is the truth
// from which package locks rebuilds etcd's copy. A tenant can write both places, so whatever is read from them is checked.
package permit
