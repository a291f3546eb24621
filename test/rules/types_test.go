package rules

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// maxMethods is the most that a type in the controller may have. One that needs more has more than one job.
const maxMethods = 60

func methodFaults(files []source) (faults []string) {
	counts := map[string]int{}
	for _, f := range files {
		if f.test || !under(f.dir, "controller") {
			continue
		}
		for _, declaration := range f.syntax.Decls {
			if method, ok := declaration.(*ast.FuncDecl); ok && method.Recv != nil {
				counts[f.dir+"."+strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*")]++
			}
		}
	}
	for name, n := range counts {
		if n > maxMethods {
			faults = append(faults, fmt.Sprintf("%s has %d methods: split it", name, n))
		}
	}
	return faults
}

var (
	// statusMessage matches the usual ways to write the message of a node, a workflow or an Event.
	statusMessage = regexp.MustCompile(`^(n|node|e|event|(\w+\.)*(wf\.Status|Workflow\.Status|Before|After))\.Message$`)
	textSearch    = regexp.MustCompile(`^strings\.(Has|Cut|Contains|Index|Equal)`)
)

// messageFaults finds code that takes state from a message by itself.
func messageFaults(f source) (faults []string) {
	if f.test || !under(f.dir, "controller") || f.dir == "controller/internal/statustext" {
		return nil
	}
	ast.Inspect(f.syntax, func(n ast.Node) bool {
		var operands []ast.Expr
		switch n := n.(type) {
		case *ast.BinaryExpr:
			if n.Op == token.EQL || n.Op == token.NEQ {
				operands = []ast.Expr{n.X, n.Y}
			}
		case *ast.CallExpr:
			if textSearch.MatchString(types.ExprString(n.Fun)) {
				operands = n.Args
			}
		}
		if slices.ContainsFunc(operands, func(e ast.Expr) bool { return statusMessage.MatchString(types.ExprString(e)) }) {
			faults = append(faults, fmt.Sprintf("%s has %s: ask package statustext", f.path, types.ExprString(n.(ast.Expr))))
		}
		return true
	})
	return faults
}
