package plan

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// textWalker visits every string of a typed value: fields, map keys, and the text of loop items. It keeps its path as a
// stack, and makes a fieldPath of it only on request, since almost no visit needs one.
type textWalker struct {
	root fieldPath
	// skip names the fields of the root that are left out.
	skip  []string
	visit func(text string, w *textWalker)
	trail []pathElement
}

// pathElement is one element of the path to a string. It is an index if it has neither a field nor a key.
type pathElement struct {
	field *reflect.StructField
	key   *string
	index int
}

// walkTexts calls visit with every string in *v, which lies at root. skip names the fields of *v to leave out.
func walkTexts(v any, root fieldPath, skip []string, visit func(text string, w *textWalker)) {
	w := textWalker{root: root, skip: skip, visit: visit}
	w.walk(reflect.ValueOf(v))
}

// eachText calls visit with every string in *v.
func eachText(v any, visit func(text string)) {
	walkTexts(v, fieldPath{}, nil, func(text string, _ *textWalker) { visit(text) })
}

// anyText reports whether some string in *v matches.
func anyText(v any, matches func(text string) bool) (found bool) {
	eachText(v, func(text string) { found = found || matches(text) })
	return found
}

// here returns where the string being visited lies.
func (w *textWalker) here() fieldPath {
	at := w.root
	for _, c := range w.trail {
		switch {
		case c.key != nil:
			at = at.key(*c.key)
		case c.field == nil:
			at = at.index(c.index)
		default:
			at = at.field(jsonName(*c.field))
		}
	}
	return at
}

func (w *textWalker) enter(c pathElement, v reflect.Value) {
	w.trail = append(w.trail, c)
	w.walk(v)
	w.trail = w.trail[:len(w.trail)-1]
}

func (w *textWalker) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		w.visit(v.String(), w)
	case reflect.Pointer, reflect.Interface:
		w.walk(v.Elem())
	case reflect.Struct:
		w.structure(v)
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			c := pathElement{key: new(key.String())}
			w.enter(c, key)
			w.enter(c, v.MapIndex(key))
		}
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[json.RawMessage]() {
			w.item(v.Bytes())
			return
		}
		for i := range v.Len() {
			w.enter(pathElement{index: i}, v.Index(i))
		}
	}
}

func (w *textWalker) structure(v reflect.Value) {
	t := v.Type()
	if t == reflect.TypeFor[intstr.IntOrString]() {
		w.walk(v.FieldByName("StrVal"))
		return
	}
	for i := range v.NumField() {
		if v.Field(i).IsZero() {
			continue
		}
		f := t.Field(i)
		switch name := jsonName(f); {
		case name == "" && f.Anonymous:
			w.walk(v.Field(i))
		case name != "" && (len(w.trail) > 0 || !slices.Contains(w.skip, name)):
			w.enter(pathElement{field: &f}, v.Field(i))
		}
	}
}

// item visits a loop item. A loop may have thousands, so only those with a tag are parsed.
func (w *textWalker) item(data []byte) {
	if hasTag(string(data)) {
		tree, _ := parseTree(data)
		w.walk(reflect.ValueOf(tree))
	}
}
