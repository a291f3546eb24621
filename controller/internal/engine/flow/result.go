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
type Result struct {
	state state
	on    WaitKind
	err   error
}

// The states are ordered by how much they hold back what follows.
type state uint8

const (
	done state = iota
	serving
	waiting
	failed
)

var (
	// Done is the result of work that needs no further visit. A step that has failed is done too: its node has the phase.
	Done = Result{}
	// Serving is the result of a daemon that is ready. What follows it may start, but it must still be visited.
	Serving = Result{state: serving}
)

// Waiting is the result of work that cannot go on until something of the given kind has happened.
func Waiting(on WaitKind) Result { return Result{state: waiting, on: on} }

// Failed is the result of work that can never be carried out.
func Failed(err error) Result { return Result{state: failed, err: err} }

// DoneUnless is Failed for an error, and Done for nil.
func DoneUnless(err error) Result {
	if err != nil {
		return Failed(err)
	}
	return Done
}

// IsDone reports whether the result is Done.
func (r Result) IsDone() bool { return r.state == done }

// IsWaiting reports whether the work waits.
func (r Result) IsWaiting() bool { return r.state == waiting }

// On returns what the work waits on, or "".
func (r Result) On() WaitKind { return r.on }

// Err returns why the work has failed, or nil.
func (r Result) Err() error { return r.err }

// And returns the result of two pieces of work together: the first failure, or else the first wait, or else Serving.
func (r Result) And(other Result) Result {
	if other.state > r.state {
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
