package expr

import (
	"fmt"
	"reflect"
	"time"

	"github.com/expr-lang/expr/vm/runtime"
)

// metered wraps a function so that a call pays for its arguments, for its estimate if it has one, and for its result.
func metered(do function, extra estimate) function {
	return func(e *evaluation, args []any) (any, error) {
		given, err := measure(args...)
		if err == nil {
			err = e.spend(callCost + scanCost*given.text + keepCost*given.structure)
		}
		if err == nil && extra != nil {
			err = extra(&e.budget, arguments{values: args, size: given})
		}
		if err != nil {
			return nil, err
		}
		result, err := do(e, args)
		if err != nil {
			return nil, err
		}
		return result, e.spendOn(result, keepCost)
	}
}

// meteredLightly is like metered, but does not pay for the items of the first argument. So len(list) in a loop is
// cheap.
func meteredLightly(do function) function {
	return func(e *evaluation, args []any) (any, error) {
		err := e.spend(float64(callCost + len(arguments{values: args}.text(0))))
		for i := 1; i < len(args) && err == nil; i++ {
			err = e.spendOn(args[i], 1)
		}
		if err != nil {
			return nil, err
		}
		return do(e, args)
	}
}

func isIn(e *evaluation, args []any) (any, error) {
	if reflect.ValueOf(args[1]).Kind() != reflect.Map {
		if err := e.spendOn(args[1], 2); err != nil {
			return nil, err
		}
	}
	return runtime.In(args[0], args[1]), nil
}

// methodCost is for finding a method by its name.
const methodCost = 1024

// callMethod calls its first argument, a method already bound to its receiver.
var callMethod = metered(func(e *evaluation, args []any) (any, error) {
	if reflect.ValueOf(args[0]).Kind() != reflect.Func {
		return nil, fmt.Errorf("cannot call %T", args[0])
	}
	result, err := e.invoke("the method", args[0], args[1:])
	if t, ok := result.(time.Time); ok && t.Location().String() == localZone {
		result = t.UTC()
	}
	return result, err
}, nil)

// invoke calls a Go function that returns a value and perhaps an error. Nil stands for a zero value.
func (e *evaluation) invoke(name string, f any, args []any) (any, error) {
	fn := reflect.ValueOf(f)
	signature := fn.Type()
	in := make([]reflect.Value, 0, len(args)+1)
	if signature.NumIn() > 0 && signature.In(0) == reflect.TypeOf(e) {
		in = append(in, reflect.ValueOf(e))
	}
	fixed := signature.NumIn()
	if signature.IsVariadic() {
		fixed--
	}
	if want := fixed - len(in); len(args) < want || len(args) > want && !signature.IsVariadic() {
		return nil, fmt.Errorf("%s takes %d argument(s), and got %d", name, want, len(args))
	}
	for i, arg := range args {
		want := signature.In(min(len(in), signature.NumIn()-1))
		if len(in) >= fixed {
			want = want.Elem()
		}
		value, ok := convert(arg, want)
		if !ok {
			return nil, fmt.Errorf("argument %d of %s must be %s, and is %T", i+1, name, want, arg)
		}
		in = append(in, value)
	}
	out := fn.Call(in)
	if err, failed := out[len(out)-1].Interface().(error); failed {
		return nil, err
	}
	return out[0].Interface(), nil
}

func convert(arg any, want reflect.Type) (reflect.Value, bool) {
	value := reflect.ValueOf(arg)
	switch {
	case arg == nil:
		return reflect.Zero(want), true
	case value.Type().AssignableTo(want):
		return value, true
	case value.CanInt() && (reflect.Zero(want).CanInt() || want.Kind() == reflect.Float64):
		return value.Convert(want), true
	}
	return value, false
}
