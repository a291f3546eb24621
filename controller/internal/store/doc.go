// Package store makes the requests to Kubernetes for all that acts on workflows, and caches the results for a shard.
//
// [API] lists every request that runs a workflow, and [Objects] those of schedules and clean-up. [Kube] makes them.
// Each write of a workflow's status is conditional on the version that it was decided from, and each write to a pod
// names the pod's UID. Nothing here retries after a conflict, or merges.
//
// [Cache] holds the newest known version of a shard's objects. For example, an owner commits a workflow and the reply says
// version 12. The cache takes that reply, so the next reconcile reads version 12 at once. The watch then brings versions 11
// and 12, and the cache ignores both. Later the watch reports that the workflow has left. It may have been deleted, or
// may only have lost its shard label, so the cache marks it stale and the next reconcile reads it live.
//
// [Document] keeps a workflow's JSON beside its types, so that fields which Oarlock does not know survive a write.
//
// The package reads no clock and starts no goroutine.
package store
