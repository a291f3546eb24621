package expr

import "errors"

type evaluation struct {
	Env
	budget
}

type program struct{}

func newEvaluation(env Env) *evaluation { return &evaluation{Env: env} }

func (e *evaluation) compile(string) (*program, error) { return nil, errors.ErrUnsupported }
func (e *evaluation) runText(*program) (string, error) { return "", errors.ErrUnsupported }

// Eval evaluates bare expr-lang.
func Eval(source string, env Env) (any, error) { return nil, errors.ErrUnsupported }

// EvalBool is Eval for a condition.
func EvalBool(source string, env Env) (bool, error) { return false, errors.ErrUnsupported }

// EvalText is Eval for a parameter's value.
func EvalText(source string, env Env) (string, error) { return "", errors.ErrUnsupported }

// Variables checks an expression and lists the names that it may read.
func Variables(source string) ([]string, error) { return nil, nil }

// When evaluates a `when` whose tags are already expanded.
func When(text string) (bool, error) { return false, errors.ErrUnsupported }
