package rules

import (
	"fmt"
	"go/ast"
	"regexp"
)

// ambient matches, for each package, the names that read the clock, a random source or the network.
var ambient = map[string]*regexp.Regexp{
	"time":                                 regexp.MustCompile(`^(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker|Local)$`),
	"math/rand":                            unseeded,
	"math/rand/v2":                         unseeded,
	"net":                                  regexp.MustCompile(`^(Dial|Listen|Lookup|Resolve|DefaultResolver|Interface)`),
	"github.com/google/uuid":               regexp.MustCompile(`^New(String|Random|UUID|V6|V7)?$`),
	"k8s.io/apimachinery/pkg/apis/meta/v1": regexp.MustCompile(`^Now(Micro)?$`),
	"k8s.io/apimachinery/pkg/util/rand":    regexp.MustCompile(`^(Int|Perm|String)`),
	"k8s.io/apimachinery/pkg/util/uuid":    regexp.MustCompile(`^NewUUID$`),
}

var unseeded = regexp.MustCompile(`^(N$|Int|Uint|Float|Perm|Shuffle|Read|NormFloat|ExpFloat)`)

func callFaults(f source) (faults []string) {
	from, _ := layerOf(f.dir)
	if f.test || from.rule == unrestricted {
		return nil
	}
	forbidden := map[string]*regexp.Regexp{}
	for _, imported := range f.imports() {
		if names := ambient[imported.path]; names != nil && from.rule == pure {
			forbidden[imported.name] = names
		}
	}
	ast.Inspect(f.syntax, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.GoStmt:
			faults = append(faults, fmt.Sprintf("%s has a go statement: %s starts no goroutine", f.path, from.name))
		case *ast.SelectorExpr:
			// An identifier that resolves within the file is a variable that shadows the import.
			if x, ok := n.X.(*ast.Ident); ok && x.Obj == nil && forbidden[x.Name] != nil && forbidden[x.Name].MatchString(n.Sel.Name) {
				faults = append(faults, fmt.Sprintf("%s uses %s.%s: %s is pure", f.path, x.Name, n.Sel.Name, from.name))
			}
		}
		return true
	})
	return faults
}
