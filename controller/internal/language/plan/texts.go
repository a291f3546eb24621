package plan

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// textWalker visits every string of a typed value: fields, map keys, and the text of loop items.
// It keeps its path as a stack, since almost no visit needs it spelled out.
type textWalker struct {
	root place
	// skip names the fields of the root that are left out.
	skip  []string
	visit func(text string)
	trail []crumb
}

// crumb is a step of a path: an index if it has neither field nor key.
type crumb struct {
	field *reflect.StructField
	key   *string
	index int
}

// eachText calls visit with every string in *v.
func eachText(v any, visit func(text string)) {
	w := textWalker{visit: visit}
	w.walk(reflect.ValueOf(v))
}

// here returns where the string being visited lies.
func (w *textWalker) here() place {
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

func (w *textWalker) enter(c crumb, v reflect.Value) {
	w.trail = append(w.trail, c)
	w.walk(v)
	w.trail = w.trail[:len(w.trail)-1]
}

func (w *textWalker) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		w.visit(v.String())
	case reflect.Pointer, reflect.Interface:
		w.walk(v.Elem())
	case reflect.Struct:
		w.structure(v)
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			c := crumb{key: new(key.String())}
			w.enter(c, key)
			w.enter(c, v.MapIndex(key))
		}
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[json.RawMessage]() {
			w.item(v.Bytes())
			return
		}
		for i := range v.Len() {
			w.enter(crumb{index: i}, v.Index(i))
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
			w.enter(crumb{field: &f}, v.Field(i))
		}
	}
}

// item visits a loop item. Those without a tag, of which there may be thousands, are not parsed.
func (w *textWalker) item(data []byte) {
	if hasTag(string(data)) {
		tree, _ := parseTree(data)
		w.walk(reflect.ValueOf(tree))
	}
}
