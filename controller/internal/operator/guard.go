package operator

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

func guard(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return do()
}

// each runs do for every i below n, and returns all their errors.
func (o *Operator) each(n int, do func(i int) error) error {
	errs := make([]error, n)
	o.Env.Each(n, func(i int) { errs[i] = guard(func() error { return do(i) }) })
	return errors.Join(errs...)
}
