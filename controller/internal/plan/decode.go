package plan

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/quantity"
)

// decode reads data into a new T, strictly and with case. It reports each part that T
// cannot hold and leaves it out, so that validation can go on with the rest. damaged
// says that validation may miss something which the user did write.
func decode[T any](data []byte, at place, r *report) (v *T, damaged bool) {
	v = new(T)
	if len(data) == 0 {
		return v, false
	}
	if quantity.Check[T](data) == nil {
		if unknown, err := kjson.UnmarshalStrict(data, v, kjson.DisallowUnknownFields); err == nil && len(unknown) == 0 {
			return v, false
		}
	}
	v = new(T)
	s := sieve{report: r}
	tree, err := parseTree(data)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(encode(s.sift(tree, reflect.TypeFor[T](), at)), v)
	}
	if err != nil {
		r.add(Invalid, at, "%s", err.Error())
	}
	return v, s.damaged || err != nil
}

// CheckFields reports the parts of a JSON document that do not fit T.
func CheckFields[T any](data []byte) Faults {
	var r report
	decode[T](data, place{}, &r)
	return r.faults
}

// sieve takes out of a tree what a type cannot hold.
type sieve struct {
	*report
	damaged bool
}

// sift returns what may stand in the tree's place. It edits the tree.
func (s *sieve) sift(tree any, t reflect.Type, at place) any {
	t = indirect(t)
	obj, isObject := tree.(object)
	list, isList := tree.([]any)
	switch {
	case tree == nil, t == reflect.TypeFor[json.RawMessage]():
	case t == reflect.TypeFor[api.Text]() && (isObject || isList):
		s.add(Warning, at, "%s is read as an empty string, as in Argo; put it in quotes to pass it as text", describeValue(tree))
		return ""
	case decodesItself(t):
		return s.scalar(tree, t, at)
	case t.Kind() == reflect.Struct && isObject:
		s.structure(obj, t, at)
	case t.Kind() == reflect.Map && isObject:
		for _, key := range slices.Sorted(maps.Keys(obj)) {
			obj[key] = s.sift(obj[key], t.Elem(), at.key(key))
		}
	case t.Kind() == reflect.Slice && isList:
		for i := range list {
			list[i] = s.sift(list[i], t.Elem(), at.index(i))
		}
	default:
		return s.scalar(tree, t, at)
	}
	return tree
}

func (s *sieve) scalar(tree any, t reflect.Type, at place) any {
	if _, ok := tree.(string); ok && t.Kind() == reflect.String {
		return tree
	}
	data := encode(tree)
	err := quantity.CheckType(data, t)
	if err == nil {
		err = json.Unmarshal(data, reflect.New(t).Interface())
	}
	if err == nil {
		return tree
	}
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !wrongType:
		s.add(Invalid, at, "%s is invalid: %s", clip(string(data)), err.Error())
	case t.Kind() == reflect.String && data[0] != '[' && data[0] != '{':
		s.add(Invalid, at, "expected a string, found %s; put it in quotes", describeValue(tree))
		return string(data)
	default:
		s.add(Invalid, at, "expected %s, found %s", describeType(t), describeValue(tree))
	}
	s.damaged = true
	return nil
}

func (s *sieve) structure(obj object, t reflect.Type, at place) {
	if strings.HasPrefix(t.PkgPath(), "k8s.io/") {
		// Kubernetes' types declare nothing that validation would miss.
		defer func(was bool) { s.damaged = was }(s.damaged)
	}
	known := fieldsOf(t)
	for _, key := range slices.Sorted(maps.Keys(obj)) {
		value := obj[key]
		if f, ok := known[key]; ok {
			obj[key] = s.sift(value, f.Type, at.field(key))
			continue
		}
		delete(obj, key)
		if slices.Contains(unsupported[t], key) {
			if !asksForNothing(value) {
				s.add(Unsupported, at.field(key), "Argo has this field, but Oarlock does not support it yet")
				s.damaged = true
			}
			continue
		}
		if slices.Contains(retired[t], key) {
			if !asksForNothing(value) {
				s.add(Warning, at.field(key), "this field is ignored: Argo 3 accepts it, and it has no effect there either")
			}
			continue
		}
		if s.full(Invalid) {
			continue
		}
		meant := Nearest(key, slices.Values(slices.AppendSeq(slices.Clone(unsupported[t]), maps.Keys(known))))
		if meant == "" {
			s.add(Invalid, at.key(key), "unknown field %q", key)
		} else {
			s.add(Invalid, at.key(key), "unknown field %q; did you mean %q?", key, meant)
		}
		// Going on as if it were spelled right spares the user faults that only follow from this one.
		if f, ok := known[meant]; ok && obj[meant] == nil {
			obj[meant] = s.sift(value, f.Type, at.key(key))
		} else {
			s.damaged = true
		}
	}
}

func describeType(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[intstr.IntOrString]():
		return "a 32-bit whole number or a string"
	case t.Kind() == reflect.String, decodesItself(t):
		return "a string"
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return "a mapping"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int32:
		return "a 32-bit whole number"
	}
	return "a whole number"
}

func describeValue(tree any) string {
	switch tree.(type) {
	case object:
		return "a mapping"
	case []any:
		return "a list"
	case string:
		return "the string " + string(encode(tree))
	case bool:
		return "the boolean " + string(encode(tree))
	}
	return "the number " + string(encode(tree))
}
