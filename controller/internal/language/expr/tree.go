package expr

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// ExpandTree is Expand for every string in v: in exported fields, lists, maps and their
// keys, and inside json.RawMessage. It leaves v alone, and shares the parts that hold no tag.
func ExpandTree[T any](v T, env Env) (T, error) {
	w := treeWalk{evaluation: newEvaluation(env)}
	root := reflect.ValueOf(&v).Elem()
	if expanded, changed := w.value(root); changed {
		root.Set(expanded)
	}
	if env.Meter != nil {
		env.Meter.Walked += float64(w.walked)
	}
	if w.err != nil {
		var zero T
		return zero, w.err
	}
	return v, nil
}

// treeWalk keeps the first error, and changes nothing after it.
// Each method returns a new value and true, or false if the old one will do.
type treeWalk struct {
	*evaluation
	err    error
	walked int
}

func (w *treeWalk) text(text string) (string, bool) {
	w.walked += scanCost * len(text)
	if w.err != nil || !strings.Contains(text, opening) {
		return "", false
	}
	var expanded string
	expanded, w.err = w.expand(pieces(text))
	return expanded, w.err == nil && expanded != text
}

func (w *treeWalk) value(v reflect.Value) (reflect.Value, bool) {
	w.walked += nodeCost
	switch v.Kind() {
	case reflect.String:
		if text, changed := w.text(v.String()); changed {
			return reflect.ValueOf(text).Convert(v.Type()), true
		}
	case reflect.Interface:
		return w.value(v.Elem())
	case reflect.Pointer:
		if elem, changed := w.value(v.Elem()); changed {
			pointer := reflect.New(v.Type().Elem())
			pointer.Elem().Set(elem)
			return pointer, true
		}
	case reflect.Struct:
		return w.fields(v)
	case reflect.Map:
		return w.entries(v)
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[json.RawMessage]() {
			return w.rawJSON(v.Bytes())
		}
		return w.items(v)
	}
	return v, false
}

func (w *treeWalk) fields(v reflect.Value) (out reflect.Value, copied bool) {
	for i := range v.NumField() {
		if !v.Field(i).CanInterface() {
			continue
		}
		if field, changed := w.value(v.Field(i)); changed {
			if !copied {
				out, copied = reflect.New(v.Type()).Elem(), true
				out.Set(v)
			}
			out.Field(i).Set(field)
		}
	}
	return out, copied
}

func (w *treeWalk) items(v reflect.Value) (out reflect.Value, copied bool) {
	for i := range v.Len() {
		if item, changed := w.value(v.Index(i)); changed {
			if !copied {
				out, copied = reflect.MakeSlice(v.Type(), v.Len(), v.Len()), true
				reflect.Copy(out, v)
			}
			out.Index(i).Set(item)
		}
	}
	return out, copied
}

// entries expands a map in key order. The order decides the first error, the random numbers that are drawn, and which
// value wins if two keys expand to the same text.
func (w *treeWalk) entries(v reflect.Value) (out reflect.Value, anyChanged bool) {
	if v.Len() == 0 {
		return v, false
	}
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	out = reflect.MakeMapWithSize(v.Type(), len(keys))
	for _, key := range keys {
		entry := [2]reflect.Value{key, v.MapIndex(key)}
		for i := range entry {
			if expanded, changed := w.value(entry[i]); changed {
				entry[i], anyChanged = expanded, true
			}
		}
		out.SetMapIndex(entry[0], entry[1])
	}
	return out, anyChanged
}

// rawJSON rewrites the strings that hold tags, and keeps every other byte, so that
// numbers keep their digits and keys their order.
func (w *treeWalk) rawJSON(raw []byte) (reflect.Value, bool) {
	if !bytes.Contains(raw, []byte(opening)) {
		return reflect.Value{}, false
	}
	var out json.RawMessage
	kept := 0
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	for {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return reflect.ValueOf(append(out, raw[kept:]...)), kept > 0
		}
		text, _ := token.(string)
		if expanded, changed := w.text(text); changed {
			start += bytes.IndexByte(raw[start:], '"')
			quoted, _ := json.Marshal(expanded) // A string always marshals.
			out = append(append(out, raw[kept:start]...), quoted...)
			kept = int(decoder.InputOffset())
		}
	}
}
