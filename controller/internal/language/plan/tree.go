package plan

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
)

// object is a JSON object in a tree. A tree is JSON decoded without a type: its values are object, []any, string,
// json.Number, bool or nil. It can hold what the types of package spec cannot, so it serves to explain why they refused
// a spec, and to merge specs without loss.
type object = map[string]any

func parseTree(data []byte) (tree any, err error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	err = dec.Decode(&tree)
	return tree, err
}

// parseObject returns nil for anything but an object; decode says what is wrong with it.
func parseObject(data []byte) object {
	tree, _ := parseTree(data)
	obj, _ := tree.(object)
	return obj
}

// encode marshals a tree, or a value that was decoded from JSON, which cannot fail.
func encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic("plan: " + err.Error())
	}
	return data
}

// fields are a struct's fields by JSON name, with those of embedded structs.
type fields map[string]reflect.StructField

// inAnyCase returns the name of the field that key spells in any case, or "".
func (fs fields) inAnyCase(key string) string {
	for name := range fs {
		if strings.EqualFold(name, key) {
			return name
		}
	}
	return ""
}

var fieldCache sync.Map // reflect.Type -> fields

func fieldsOf(t reflect.Type) fields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	all := fields{}
	for f := range t.Fields() {
		if name := jsonName(f); name != "" {
			all[name] = f
		} else if f.Anonymous {
			for name, inner := range fieldsOf(f.Type) {
				if _, shadowed := all[name]; !shadowed {
					all[name] = inner
				}
			}
		}
	}
	fieldCache.Store(t, all)
	return all
}

// jsonName is empty for a field that is embedded or left out of JSON.
func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	if name == "-" {
		return ""
	}
	return name
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// decodesItself is true of quantities, times and other scalars that Go holds as structs.
func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}
