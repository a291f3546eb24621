package schema

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const module = "oarlock.dev/oarlock/"

// source is what reflection cannot see of a package.
type source struct {
	// comments are the doc comments of fields, by Type.Field.
	comments map[string]string
	// constants are the values that are declared for each string type.
	constants map[string][]string
}

// readSource finds nothing in a package of another module.
func readSource(repository fs.FS, importPath string) (source, error) {
	s := source{map[string]string{}, map[string][]string{}}
	dir, ours := strings.CutPrefix(importPath, module)
	if !ours {
		return s, nil
	}
	files, err := fs.ReadDir(repository, dir)
	if err != nil {
		return s, err
	}
	for _, file := range files {
		name := path.Join(dir, file.Name())
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(repository, name)
		if err != nil {
			return s, err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments)
		if err != nil {
			return s, err
		}
		for _, declaration := range syntax.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				s.add(group)
			}
		}
	}
	return s, nil
}

func (s source) add(group *ast.GenDecl) {
	for _, declared := range group.Specs {
		switch declared := declared.(type) {
		case *ast.TypeSpec:
			s.addFields(declared)
		case *ast.ValueSpec:
			if named, ok := declared.Type.(*ast.Ident); ok && group.Tok == token.CONST {
				s.addConstants(named.Name, declared.Values)
			}
		}
	}
}

func (s source) addFields(declared *ast.TypeSpec) {
	if structure, ok := declared.Type.(*ast.StructType); ok {
		for _, field := range structure.Fields.List {
			for _, name := range field.Names {
				s.comments[declared.Name.Name+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
			}
		}
	}
}

func (s source) addConstants(typeName string, values []ast.Expr) {
	for _, value := range values {
		if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // The parser has checked it.
			s.constants[typeName] = append(s.constants[typeName], text)
		}
	}
}
