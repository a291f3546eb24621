package reconciler

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// panicError is a bug that one workflow ran into.
type panicError struct {
	value any
	stack []byte
}

func (e *panicError) Error() string { return fmt.Sprint("internal error: ", e.value) }

// asPanic returns nil unless err is, or wraps, a panic.
func asPanic(err error) *panicError {
	bug, _ := errors.AsType[*panicError](err)
	return bug
}

// catchPanic turns a panic in do into an error, so that it costs one workflow and not the replica.
func catchPanic(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return do()
}

// each runs do for every i below n by Environment.Each, and returns all their errors and panics.
func each(env Environment, n int, do func(i int) error) error {
	errs := make([]error, n)
	env.Each(n, func(i int) { errs[i] = catchPanic(func() error { return do(i) }) })
	return errors.Join(errs...)
}
