package expr

import (
	"errors"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"
)

// need says what it means for a variable to be missing.
type need int

const (
	// required makes a missing variable an error.
	required need = iota
	// requiredText is like required. It also reads a name such as item as that variable's own text, and not as the map
	// of the variables below it.
	requiredText
	// compared makes a missing variable nil if its family is in scope. So the output of a skipped step equals nothing,
	// whereas the status of a step that has not started is an error, since it is not known yet.
	compared
	// optional makes a missing variable nil.
	optional
)

// familyDepth is how many keys name a family, as in steps.build or workflow.labels.
const familyDepth = 2

// path is a name and the members taken of it, as in steps['flip-coin'].outputs.result.
type path struct {
	keys     []ast.Node
	optional bool
}

func (p *path) root() string { return p.keys[0].(*ast.StringNode).Value }

// fixedName joins the keys that are written out, and reports whether all are.
func (p *path) fixedName() (name string, whole bool) {
	var parts []string
	for _, key := range p.keys {
		text, ok := key.(*ast.StringNode)
		if !ok {
			break
		}
		parts = append(parts, text.Value)
	}
	return strings.Join(parts, "."), len(parts) == len(p.keys)
}

// variablePath returns nil unless the node is a path from a name that no let declares.
func (r *rewriter) variablePath(node ast.Node) *path {
	var p path
	for {
		switch n := node.(type) {
		case *ast.ChainNode:
			node = n.Node
		case *ast.MemberNode:
			p.keys, p.optional, node = append(p.keys, n.Property), p.optional || n.Optional, n.Node
		case *ast.IdentifierNode:
			if slices.Contains(r.bound, n.Value) {
				return nil
			}
			if n.Value != "$env" || len(p.keys) == 0 {
				p.keys = append(p.keys, &ast.StringNode{Value: n.Value})
			}
			slices.Reverse(p.keys)
			if _, named := p.keys[0].(*ast.StringNode); !named {
				r.fail(errors.New("$env must be followed by a name"))
				return nil
			}
			return &p
		default:
			return nil
		}
	}
}

func (r *rewriter) variable(p *path, need need) ast.Node {
	if p.root() == "sprig" {
		return r.fail(errors.New("a Sprig function must be called by its name, as in sprig.trim(text)"))
	}
	if p.optional {
		need = optional
	}
	name, _ := p.fixedName()
	r.variables = append(r.variables, name)
	r.cost += callCost
	keys := make([]ast.Node, len(p.keys))
	for i, key := range p.keys {
		keys[i] = r.paid(key, required, keepCost)
	}
	return hook(func(e *evaluation, keys []any) (any, error) { return e.read(keys, need) }, keys...)
}

// read joins the keys that are strings into a name. Any further ones index its value.
func (e *evaluation) read(keys []any, need need) (any, error) {
	var parts []string
	for _, key := range keys {
		part, ok := key.(string)
		if !ok {
			break
		}
		parts = append(parts, part)
		if e.Typed == nil {
			continue
		}
		if value, ok := e.Typed[strings.Join(parts, ".")]; ok {
			return fetch(value, keys[len(parts):]), nil
		}
	}
	name := strings.Join(parts, ".")
	if need == requiredText && len(parts) == len(keys) {
		if text, ok := e.Vars.Lookup(name); ok {
			return text, nil
		}
	}
	value, err := e.valueOf(name)
	if err != nil {
		return nil, err
	}
	if value == nil {
		family := strings.Join(parts[:min(familyDepth, len(parts)-1)], ".")
		if need == optional || need == compared && e.inScope(family) || e.Vars.Absent(name) {
			return nil, nil
		}
		return nil, &MissingError{Name: name}
	}
	return fetch(value, keys[len(parts):]), nil
}

func fetch(value any, keys []any) any {
	for _, key := range keys {
		value = runtime.Fetch(value, key)
	}
	return value
}

func (e *evaluation) inScope(name string) bool {
	for range e.Vars.Names(name + ".") {
		return true
	}
	_, ok := e.Vars.Lookup(name)
	return ok
}

// valueOf is a map of the variables below a name, or else its own string, or else nil.
func (e *evaluation) valueOf(name string) (any, error) {
	below := slices.Sorted(e.Vars.Names(name + "."))
	if len(below) == 0 {
		if value, ok := e.Vars.Lookup(name); ok {
			return value, nil
		}
		return nil, nil
	}
	tree := map[string]any{}
	for _, full := range below {
		if err := e.spend(float64(keepCost * (len(full) + mapSize*strings.Count(full[len(name):], ".")))); err != nil {
			return nil, err
		}
		if value, ok := e.Vars.Lookup(full); ok {
			insert(tree, full[len(name)+1:], value)
		}
	}
	return tree, nil
}

// insert puts a value into a tree of maps, under its dotted name. If a name has both a value and names below it, those
// win: they sort after it, and so replace it.
func insert(tree map[string]any, name, value string) {
	for {
		key, rest, deeper := strings.Cut(name, ".")
		if !deeper {
			tree[key] = value
			return
		}
		branch, ok := tree[key].(map[string]any)
		if !ok {
			branch = map[string]any{}
			tree[key] = branch
		}
		tree, name = branch, rest
	}
}
