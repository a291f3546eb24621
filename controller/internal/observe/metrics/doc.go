// Package metrics names what a replica counts: Argo's metrics, Oarlock's own, and those
// that workflows define. docs/how-to/monitor.md lists them.
//
// Sums over replicas must be true. So only a shard's owner counts or reports what lies in
// the shard, and it counts a change only once the write that makes it has succeeded.
package metrics
