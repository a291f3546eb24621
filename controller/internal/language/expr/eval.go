package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
)

// Eval evaluates bare expr-lang. A variable that is not in scope is a *MissingError,
// except where the expression allows for that, as with ?? or ==.
func Eval(source string, env Env) (any, error) {
	e := newEvaluation(env)
	compiled, err := e.compile(source)
	if err != nil {
		return nil, err
	}
	return e.run(compiled)
}

// EvalBool is Eval for a condition.
func EvalBool(source string, env Env) (bool, error) {
	value, err := Eval(source, env)
	if err != nil {
		return false, err
	}
	holds, ok := value.(bool)
	if !ok {
		return false, failure(source, fmt.Errorf("it gives %s, not true or false", Excerpt(fmt.Sprintf("%#v", value))))
	}
	return holds, nil
}

// EvalText is Eval for valueFrom.expression. As in Argo, and unlike in a tag,
// a list or map is printed as Go prints it and not as JSON.
func EvalText(source string, env Env) (string, error) {
	value, err := Eval(source, env)
	if err != nil {
		return "", err
	}
	if value == nil {
		return "", failure(source, errNil)
	}
	return plainText(value), nil
}

// Variables checks an expression, and lists the names that it may read. A name may be a
// parent: steps[x].outputs.result gives "steps", and may read anything below it.
func Variables(source string) ([]string, error) {
	compiled, err := newEvaluation(Env{}).compile(source)
	if err != nil {
		return nil, err
	}
	return slices.Clone(compiled.variables), nil
}

var errNil = errors.New("it gives nil")

// evaluation is the state of one call of this package.
type evaluation struct {
	Env
	budget
	rand *rand.Rand
	// edits is that of the program that is running.
	edits bool
}

func newEvaluation(env Env) *evaluation {
	if env.Vars == nil {
		env.Vars = Map(nil)
	}
	env.Now = env.Now.UTC()
	return &evaluation{budget: budget{meter: env.Meter}, Env: env}
}

func (e *evaluation) run(p *program) (any, error) {
	// The virtual machine's own budget misses most ways to spend memory and time, so this package's replaces it.
	machine := vm.VM{MemoryBudget: math.MaxUint}
	e.edits = p.edits
	value, err := machine.Run(p.code, e)
	if err == nil {
		err = e.spendOn(value, 1)
	}
	if err != nil {
		return nil, failure(p.source, err)
	}
	return value, nil
}

// runText runs a program for a tag. It returns a string as it is, and any other value as JSON.
func (e *evaluation) runText(p *program) (string, error) {
	value, err := e.run(p)
	if text, ok := value.(string); ok || err != nil {
		return text, err
	}
	if value == nil {
		return "", failure(p.source, errNil)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", failure(p.source, err)
	}
	text := string(encoded)
	if encoded[0] == '"' { // a time or a version
		err = json.Unmarshal(encoded, &text)
	}
	return text, err
}

// failure names the expression, and keeps the cause to one short line.
func failure(source string, cause error) error {
	return fmt.Errorf("failed to evaluate expression %q: %w", Excerpt(source), brief(cause))
}

// brief takes the quoted source out of an error of expr-lang, and cuts a long message.
func brief(cause error) error {
	if located, ok := errors.AsType[*file.Error](cause); ok {
		cause = located.Unwrap()
		if cause == nil {
			cause = errors.New(located.Message)
		}
	}
	if text := cause.Error(); len(text) > 2*maxExcerpt {
		cause = errors.New(Excerpt(text))
	}
	return cause
}
