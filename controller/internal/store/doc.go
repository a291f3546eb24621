// Package store is the way to Kubernetes for all that acts on workflows, and a shard's memory of what is there.
//
// [API] lists every request that runs a workflow, [Objects] those of schedules and clean-up,
// and [Kube] makes them. Each write of a workflow's status is conditional on the version that
// it was decided from, and each write to a pod names the pod's UID. Nothing here retries or merges.
//
// [Cache] holds the newest known version of a shard's objects, whether a watch or the
// reply to a write brought it. It never goes back, and never takes absence from a
// watch for deletion. [Document] keeps a workflow's JSON beside its types, so that
// what Oarlock does not know survives a write.
//
// The package reads no clock and starts no goroutine.
package store
