// Package load makes the harness's work: the shapes of its workflows, the schedule on which they are submitted, and
// the floor, which creates the same pods with no engine at all.
package load
