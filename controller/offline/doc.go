// Package offline decides workflows with no cluster. It is the back end of `oarlock test` and `oarlock replay`, whose manuals
// are docs/reference/tests.md and docs/how-to/replay.md.
//
// A [Tester] gives the controller's own engine the results that a test's author has written. A [Replayer] gives it those
// that are recorded in a finished workflow. Neither writes to a cluster or a file. `oarlock run` shares [Choose] and
// [Placeholders] with them.
package offline
