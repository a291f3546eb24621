package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// special has the types whose JSON is not what their Go kind suggests.
var special = map[reflect.Type]*node{
	reflect.TypeFor[json.RawMessage]():    {},
	reflect.TypeFor[json.Number]():        ofType("number", "string"),
	reflect.TypeFor[[]byte]():             ofType("string"),
	reflect.TypeFor[api.Text]():           ofType("string", "number", "boolean"),
	reflect.TypeFor[intstr.IntOrString](): ofType("integer", "string"),
	reflect.TypeFor[resource.Quantity]():  ofType("string", "number"),
	reflect.TypeFor[metav1.Time]():        ofType("string"),
	reflect.TypeFor[metav1.FieldsV1]():    {},
}

// unnamedChoices are the values that a type may have besides its constants.
var unnamedChoices = map[reflect.Type][]string{reflect.TypeFor[spec.GaugeOperation](): {"Set"}}

// A generator collects the definitions of one schema.
type generator struct {
	repository  fs.FS
	sources     map[string]source
	definitions map[string]*node
	special     map[reflect.Type]*node
	// described is the package whose doc comments are written for users.
	described string
	// anyScalar takes a number or a boolean for a string.
	anyScalar bool
	err       error
}

func newGenerator(repository fs.FS) *generator {
	return &generator{repository: repository, sources: map[string]source{}, definitions: map[string]*node{}, special: maps.Clone(special)}
}

// file encodes the schema of a file of objects. It has a rule for each of the kinds, and passes over other kinds.
func (g *generator) file(title, apiVersion string, kinds []string, rules ...*node) ([]byte, error) {
	root := ofType("object")
	root.Required = []string{"kind"}
	root.Properties = map[string]*node{"apiVersion": {Examples: []string{apiVersion}}, "kind": {Type: []string{"string"}, Examples: kinds}}
	list := whenKind(&node{Pattern: "List$"}, &node{Properties: map[string]*node{"items": {Items: &node{Ref: "#"}}}})
	root.AllOf = slices.Concat(rules, []*node{list})
	root.Draft, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", title, g.definitions
	root.Comment = "Written by `make manifests`, from Oarlock's Go types. Do not edit."
	data, err := root.encode()
	return data, cmp.Or(g.err, err)
}

func (g *generator) sourceOf(t reflect.Type) source {
	s, ok := g.sources[t.PkgPath()]
	if !ok {
		var err error
		s, err = readSource(g.repository, t.PkgPath())
		g.sources[t.PkgPath()], g.err = s, errors.Join(g.err, err)
	}
	return s
}

// of returns a new node for a type.
func (g *generator) of(t reflect.Type) *node {
	if n, ok := g.special[t]; ok {
		return new(*n)
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return g.unknown(t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem())
	case reflect.Bool:
		return ofType("boolean")
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint64:
		return ofType("integer")
	case reflect.String:
		return g.text(t)
	case reflect.Slice:
		n := ofType("array")
		n.Items = g.of(t.Elem())
		return n
	case reflect.Map:
		n := ofType("object")
		n.Additional = g.of(t.Elem())
		return n
	case reflect.Struct:
		return g.reference(t)
	default:
		return g.unknown(t)
	}
}

func (g *generator) unknown(t reflect.Type) *node {
	g.err = errors.Join(g.err, fmt.Errorf("the JSON of %s is not known: add the type to special", t))
	return &node{}
}

// text limits a string type to its constants, if it has any. A tag may stand for one.
func (g *generator) text(t reflect.Type) *node {
	if choices := g.sourceOf(t).constants[t.Name()]; len(choices) > 0 {
		return choice(slices.Concat(choices, unnamedChoices[t]), `^$|\{\{`)
	}
	if g.anyScalar {
		return ofType("string", "number", "boolean")
	}
	return ofType("string")
}

func (g *generator) reference(t reflect.Type) *node {
	if t.Name() == "" {
		return g.object(t)
	}
	// Kubernetes' packages are all called v1.
	name := path.Base(strings.TrimSuffix(t.PkgPath(), "/v1")) + "." + t.Name()
	if g.definitions[name] == nil {
		g.definitions[name] = &node{} // A type may hold itself.
		g.definitions[name] = g.object(t)
	}
	return &node{Ref: "#/definitions/" + name}
}

func (g *generator) object(t reflect.Type) *node {
	n := ofType("object")
	n.Properties, n.Additional = map[string]*node{}, false
	for _, name := range plan.RetiredFields(t) {
		n.Properties[name] = &node{Description: "Argo 3 accepts this field. It has no effect."}
	}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous:
			for name, inner := range g.object(f.Type).Properties {
				n.Properties[name] = cmp.Or(n.Properties[name], inner)
			}
		case name != "" && name != "-":
			n.Properties[name] = g.of(f.Type)
			n.Properties[name].Description = g.describe(t, f, name)
		}
	}
	return n
}

// describe returns a field's doc comment, with the name that users write in the place of Go's.
func (g *generator) describe(owner reflect.Type, f reflect.StructField, name string) string {
	if owner.PkgPath() != g.described {
		return ""
	}
	comment := g.sourceOf(owner).comments[owner.Name()+"."+f.Name]
	if rest, named := strings.CutPrefix(comment, f.Name+" "); named {
		return name + " " + rest
	}
	return comment
}
