// Package graph holds a workflow's node graph. While the engine runs a workflow, no other code changes a node.
//
// Three places replace nodes in a workflow that has no Graph at the time: plan.DropSubmittedStatus and the take-over from
// Argo, both before the engine loads it, and artifact GC, after it has finished.
//
// A Graph keeps four promises:
//
//   - A node is never edited in place. Every change stores a new pointer.
//   - A finished node's record does not change. It may only gain edges to what runs
//     next, and the progress that follows from them. [Graph.Rewind], which resumes a
//     workflow that a client has retried, is the one exception.
//   - Two names never share a record, even if their IDs collide.
//   - A change costs no more than the depth of its node, whatever the graph's size.
//
// All that a Graph knows follows from the nodes, so a new one over the same nodes
// answers in the same way. Clients edit nodes too: missing parents, missing boundaries
// and cycles are tolerated.
package graph
