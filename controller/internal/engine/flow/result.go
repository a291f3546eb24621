// Package flow says how far a piece of work has come, what it waits on, and when to look again.
//
// Every layer of the engine returns a [Result]: done, waiting on something, or failed with an error. Waiting is not an
// error. A layer that starts a wait also describes it to people, and does both in one call:
//
//	if !clock.Due(end) {
//		return waits.Add(flow.Wait{Kind: flow.WaitTimer, Cause: "suspended", Until: flow.Timestamp(end)})
//	}
package flow

import "fmt"

// Result is how far a piece of work has come. The zero value is Done.
//
// It is returned for every open node in every walk, so it is kept to the four words that the compiler holds in registers.
type Result struct {
	on  WaitKind
	err error
}

// serving marks Serving. It is no kind of wait.
const serving WaitKind = "serving"

var (
	// Done is the result of work that needs no further visit. A step that has failed is done too: its node has the phase.
	Done = Result{}
	// Serving is the result of a daemon that is ready. What follows it may start, but it must still be visited.
	Serving = Result{on: serving}
)

// Waiting is the result of work that cannot go on until something of the given kind has happened.
func Waiting(on WaitKind) Result { return Result{on: on} }

// Failed is the result of work that can never be carried out.
func Failed(err error) Result { return Result{err: err} }

// DoneUnless is Failed for an error, and Done for nil.
func DoneUnless(err error) Result {
	if err != nil {
		return Failed(err)
	}
	return Done
}

// IsDone reports whether the result is Done.
func (r Result) IsDone() bool { return r.on == "" && r.err == nil }

// IsWaiting reports whether the work waits.
func (r Result) IsWaiting() bool { return r.on != "" && r.on != serving }

// WaitsOn reports whether the work waits on something of the given kind.
func (r Result) WaitsOn(kind WaitKind) bool { return r.on == kind }

// Err returns why the work has failed, or nil.
func (r Result) Err() error { return r.err }

// And returns the result of two pieces of work together: the first failure, or else the first wait, or else Serving.
func (r Result) And(other Result) Result {
	if r.err == nil && (other.err != nil || r.on == "" || r.on == serving && other.on != "") {
		return other
	}
	return r
}

// Wrap puts a prefix before the error of a failure. Any other result stays as it is.
func (r Result) Wrap(prefix string) Result {
	if r.err != nil {
		r.err = fmt.Errorf("%s%w", prefix, r.err)
	}
	return r
}
