// Package metrics declares a replica's metrics: Argo's, Oarlock's own, and those that workflows define.
// docs/reference/metrics.md lists them.
//
// A metric must be correct when it is summed over the replicas. So only a shard's owner counts what happens in the shard,
// and it counts a change only after the write that makes the change has succeeded.
package metrics
