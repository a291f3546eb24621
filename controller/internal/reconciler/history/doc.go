// Package history finds out whether a client has removed a workflow's status, or put an older one back.
//
// Workflows have no status subresource, so any update can do that. `kubectl replace -f` of the original manifest does.
// To go on from such a status would run steps again. So each commit stores a checkpoint, which says how many steps had
// started and finished, and which generation the commit made.
//
// For example, a commit leaves a workflow at generation 5 with two steps started, and a client then removes its nodes.
//
//   - An owner that still has generation 5 compares the two versions, and puts the status back ([Checker.Check]).
//   - A new owner has only generation 6. It sees that the checkpoint counts two steps and the status none, and ends
//     the workflow in Error ([Version.FindLoss]).
//
// If the checkpoint went with the status, the generation, managedFields and the workflow's pods are the evidence.
// The package only reads.
package history
