package expr

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
)

// rewriter copies a syntax tree into one that reads variables lazily, and pays for each operation before doing it. Each
// instruction that is left to expr-lang's virtual machine then has a constant cost.
type rewriter struct {
	// bound are the names that enclosing lets declare.
	bound     []string
	variables []string
	// cost is that of running every node seen so far once.
	cost  int
	nodes int
	// edits says that one of editors is called.
	edits bool
	err   error
}

func (r *rewriter) fail(err error) ast.Node {
	if r.err == nil {
		r.err = err
	}
	return &ast.NilNode{}
}

// rewrite returns the copy of a node. need applies to each variable whose value may become the value of the node.
func (r *rewriter) rewrite(node ast.Node, need need) ast.Node {
	r.cost += nodeCost
	// The parser shares the middle of a < b < c, so a tree can be far larger than its source.
	r.nodes++
	if r.nodes > maxSource {
		return r.fail(errLongSource)
	}
	if path := r.variablePath(node); path != nil {
		return r.variable(path, need)
	}
	switch n := node.(type) {
	case *ast.StringNode:
		r.cost += len(n.Value)
	case *ast.UnaryNode:
		return &ast.UnaryNode{Operator: n.Operator, Node: r.rewrite(n.Node, required)}
	case *ast.BinaryNode:
		return r.binary(n, need)
	case *ast.ConditionalNode:
		return &ast.ConditionalNode{Cond: r.rewrite(n.Cond, required), Exp1: r.rewrite(n.Exp1, need), Exp2: r.rewrite(n.Exp2, need)}
	case *ast.ChainNode:
		return &ast.ChainNode{Node: r.rewrite(n.Node, need)}
	case *ast.MemberNode:
		return &ast.MemberNode{Node: r.rewrite(n.Node, required), Property: r.paid(n.Property, required, 1), Optional: n.Optional}
	case *ast.SliceNode:
		return &ast.SliceNode{Node: r.rewrite(n.Node, required), From: r.rewrite(n.From, required), To: r.rewrite(n.To, required)}
	case *ast.ArrayNode:
		return &ast.ArrayNode{Nodes: r.each(n.Nodes, required)}
	case *ast.MapNode:
		r.cost += keepCost * mapSize
		return &ast.MapNode{Pairs: r.each(n.Pairs, required)}
	case *ast.PairNode:
		return &ast.PairNode{Key: r.paid(n.Key, required, 1), Value: r.rewrite(n.Value, required)}
	case *ast.SequenceNode:
		return &ast.SequenceNode{Nodes: r.each(n.Nodes, need)}
	case *ast.VariableDeclaratorNode:
		value := r.rewrite(n.Value, compared)
		r.bound = append(r.bound, n.Name)
		defer func() { r.bound = r.bound[:len(r.bound)-1] }()
		return &ast.VariableDeclaratorNode{Name: n.Name, Value: value, Expr: r.rewrite(n.Expr, need)}
	case *ast.CallNode:
		return r.call(n)
	case *ast.BuiltinNode:
		if builtin.Builtins[builtin.Index[n.Name]].Predicate {
			return r.comprehension(n)
		}
		return r.named(n.Name, n.Arguments)
	}
	return node
}

func (r *rewriter) each(nodes []ast.Node, need need) []ast.Node {
	rewritten := make([]ast.Node, len(nodes))
	for i, node := range nodes {
		rewritten[i] = r.rewrite(node, need)
	}
	return rewritten
}

// paid rewrites an operand whose whole value the virtual machine may go through, so that it pays rate for each byte.
func (r *rewriter) paid(node ast.Node, need need, rate float64) ast.Node {
	switch node.(type) {
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.NilNode:
		r.cost += int(rate) * len(node.String())
		return r.rewrite(node, need)
	}
	return hook(func(e *evaluation, args []any) (any, error) {
		return args[0], e.spendOn(args[0], rate)
	}, r.rewrite(node, need))
}

func (r *rewriter) binary(n *ast.BinaryNode, need need) ast.Node {
	join := func(left, right ast.Node) ast.Node {
		return &ast.BinaryNode{Operator: n.Operator, Left: left, Right: right}
	}
	switch n.Operator {
	case "&&", "||", "and", "or":
		return join(r.rewrite(n.Left, required), r.rewrite(n.Right, required))
	case "??":
		return join(r.rewrite(n.Left, optional), r.rewrite(n.Right, need))
	case "==", "!=":
		if isNil(n.Left) || isNil(n.Right) {
			return join(r.rewrite(n.Left, optional), r.rewrite(n.Right, optional))
		}
		return join(r.paid(n.Left, compared, 2), r.paid(n.Right, compared, 2))
	case "in":
		return hook(isIn, r.paid(n.Left, compared, 1), r.rewrite(n.Right, compared))
	case "matches", "..":
		return r.named(n.Operator, []ast.Node{n.Left, n.Right})
	}
	return join(r.paid(n.Left, required, keepCost), r.paid(n.Right, required, keepCost))
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}

// sortCost is for each byte of what is sorted: about the logarithm of the longest list.
const sortCost = 20

// comprehension leaves the loop of map, filter and their like to the machine, and pays for each iteration.
func (r *rewriter) comprehension(n *ast.BuiltinNode) ast.Node {
	args := []ast.Node{hook(payForItems, r.rewrite(n.Arguments[0], required))}
	for _, arg := range n.Arguments[1:] {
		predicate, ok := arg.(*ast.PredicateNode)
		if !ok {
			args = append(args, r.paid(arg, required, 1))
			continue
		}
		before := r.cost
		var body ast.Node
		if n.Name == "sortBy" || n.Name == "groupBy" {
			body = r.paid(predicate.Node, required, sortCost)
		} else {
			body = r.rewrite(predicate.Node, required)
		}
		perItem := float64(r.cost - before + keepCost*itemSize)
		args = append(args, &ast.PredicateNode{Node: hook(func(e *evaluation, args []any) (any, error) {
			return args[0], e.spend(perItem)
		}, body)})
	}
	return &ast.BuiltinNode{Name: n.Name, Arguments: args}
}

func payForItems(e *evaluation, args []any) (any, error) {
	list := reflect.ValueOf(args[0])
	if kind := list.Kind(); kind != reflect.Slice && kind != reflect.Array && kind != reflect.String {
		return nil, fmt.Errorf("expected a list, and got %T", args[0])
	}
	return args[0], e.spend(float64(nodeCost * list.Len()))
}

func (r *rewriter) call(n *ast.CallNode) ast.Node {
	if path := r.variablePath(n.Callee); path != nil {
		if name, whole := path.fixedName(); whole && (len(path.keys) == 1 || path.root() == "sprig") {
			return r.named(name, n.Arguments)
		}
	}
	// What is left is a method, of a time for instance.
	r.cost += methodCost
	return hook(callMethod, r.each(slices.Concat([]ast.Node{n.Callee}, n.Arguments), required)...)
}

func (r *rewriter) named(name string, args []ast.Node) ast.Node {
	f, err := functionNamed(name)
	if err != nil {
		return r.fail(err)
	}
	r.edits = r.edits || slices.Contains(editors, withoutMust(name))
	need := required
	switch {
	case slices.Contains(testsForNil, name):
		need = optional
	case slices.Contains(readJSON, name):
		need = requiredText
	}
	return hook(f, r.each(args, need)...)
}
