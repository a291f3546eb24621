package expr

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// program is a compiled expression. It depends on its source alone, so it can be shared.
type program struct {
	source    string
	code      *vm.Program
	variables []string
	// edits says that it may change a list or map.
	edits bool
}

// compile returns the program of a source. It costs the same whether or not the cache has it, so that no result depends
// on the cache.
func (e *evaluation) compile(source string) (*program, error) {
	if len(source) > maxSource {
		return nil, failure(source, errLongSource)
	}
	if err := e.spend(float64(compileCost * weight(source))); err != nil {
		return nil, failure(source, err)
	}
	if p := programs.get(source); p != nil {
		return p, nil
	}
	// The source is often a slice of a long script, which the cache must not keep alive.
	p, err := build(strings.Clone(source))
	if err != nil {
		return nil, failure(source, err)
	}
	programs.put(p)
	return p, nil
}

// malformedError is text that no Argo could evaluate either: it does not parse, or calls a function that does not exist.
type malformedError struct{ error }

// IsMalformed reports whether err is about text that is no expression for Argo either. As in Argo, such a tag stays as it is.
func IsMalformed(err error) bool {
	_, malformed := errors.AsType[malformedError](err)
	return malformed
}

// build compiles a source. It skips expr-lang's type checker, which would need every variable, and its optimizer, which
// would evaluate constants outside the budget.
func build(source string) (*program, error) {
	config := conf.CreateNew()
	tree, err := parser.ParseWithConfig(source, config)
	if err != nil {
		return nil, malformedError{brief(err)}
	}
	var r rewriter
	tree.Node = r.rewrite(tree.Node, required)
	if r.err != nil {
		return nil, r.err
	}
	config.Functions[hookName] = &builtin.Function{Name: hookName, Func: runHook}
	code, err := compiler.Compile(tree, config)
	if err != nil {
		return nil, err
	}
	slices.Sort(r.variables)
	return &program{source: source, code: code, variables: slices.Compact(r.variables), edits: r.edits}, nil
}

// function is a Go function in the form in which a program calls it. It must not keep args.
type function func(e *evaluation, args []any) (any, error)

// hookName is no identifier, so no expression can call it by name.
const hookName = "<hook>"

// hook returns a syntax node that calls f with args. The evaluation and f are passed last, because ?. may jump out of
// the first argument, and must then leave nothing on the virtual machine's stack.
func hook(f function, args ...ast.Node) ast.Node {
	args = append(args, &ast.IdentifierNode{Value: "$env"}, &ast.ConstantNode{Value: f})
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: hookName}, Arguments: args}
}

func runHook(args ...any) (any, error) {
	n := len(args) - 2
	return args[n+1].(function)(args[n].(*evaluation), args[:n])
}

// maxCached bounds the cache by the weight of its sources. A program is some hundred times larger.
const maxCached = 256 << 10

// weight is the length of a source, plus an allowance for what even the shortest program needs.
func weight(source string) int { return len(source) + 32 }

// programCache spares a loop from compiling its expressions for every item. When full, it starts again.
type programCache struct {
	mu       sync.Mutex
	bySource map[string]*program
	weight   int
}

var programs = programCache{bySource: map[string]*program{}}

func (c *programCache) get(source string) *program {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySource[source]
}

func (c *programCache) put(p *program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.weight += weight(p.source)
	if c.weight > maxCached {
		clear(c.bySource)
		c.weight = weight(p.source)
	}
	c.bySource[p.source] = p
}
