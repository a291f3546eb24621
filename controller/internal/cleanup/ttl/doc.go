// Package ttl sees finished workflows off: into the archive, and then out of the cluster once
// their ttlStrategy or the retentionPolicy says so.
//
// A [Controller] is told of every finished workflow, and remembers only the next few that need
// something. Each write is conditional on the version that it was judged from, so a workflow
// that was retried or edited meanwhile is safe, and two collectors at once do no harm.
//
// The package starts no goroutine and reads no clock.
package ttl
