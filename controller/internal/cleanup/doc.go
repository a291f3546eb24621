// Package cleanup runs what happens to workflows after they have finished, which here means that they have the completed label.
//
// It decides nothing itself. It follows finished workflows, and queues them for two controllers: package ttl archives and
// deletes workflows, and package artifactgc deletes their artifacts. The work is divided like this:
//
//	shard.go       The owner of a shard cleans up the workflows that have the shard's label. That takes no watch of its own,
//	               and one list of their metadata in each term.
//	strays.go      The owner of shard 0 also cleans up those whose label is missing or names no shard. That takes one watch.
//	retention.go   While there is a retentionPolicy, each replica counts all finished workflows, with one more watch.
//	               It deletes those of its own shards that are too many. A hand-over lists nothing for that.
//	periodic.go    The owner of shard 0 expires memoization caches, archived workflows and offloaded nodes,
//	               and keeps database locks alive.
//
// Every write is conditional on the version of the workflow that was judged. So it is safe for two replicas to clean up one
// workflow, as they do while the owner of shard 0 is of a version that cleans up for all shards.
package cleanup
