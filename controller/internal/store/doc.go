// Package store is the operator's only way to Kubernetes, and its memory of what is there.
//
// [API] lists every request that is made for a workflow, and [Kube] makes them. Each
// write to a workflow is conditional on the version that it was decided from, and
// each write to a pod names the pod's UID. Nothing here retries or merges.
//
// [Cache] holds the newest known version of a shard's objects, whether a watch or the
// reply to a write brought it. It never goes back, and never takes absence from a
// watch for deletion. [Document] keeps a workflow's JSON beside its types, so that
// what Oarlock does not know survives a write.
//
// The package reads no clock and starts no goroutine.
package store
