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
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
)

// decode reads data into a new T. It reports each part that T cannot hold and leaves it out,
// so that validation can go on with the rest. damaged says that validation may miss something
// which the user did write.
func decode[T any](data []byte, at place, r *report) (v *T, damaged bool) {
	v = new(T)
	if len(data) == 0 {
		return v, false
	}
	if decodeExactly(data, v) {
		return v, false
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

// decodeExactly reports whether all of data fits into v, with case.
func decodeExactly[T any](data []byte, v *T) bool {
	if quantity.Check[T](data) != nil {
		return false
	}
	unknown, err := kjson.UnmarshalStrict(data, v, kjson.DisallowUnknownFields)
	return err == nil && len(unknown) == 0
}

// CheckFields reports the parts of a JSON document that do not fit T, strictly.
func CheckFields[T any](data []byte) Faults {
	r := report{strict: true}
	decode[T](data, place{}, &r)
	return r.faults.forLint()
}

// siftConfigured returns the part of data that fits T. It reads data as Argo reads its ConfigMap:
// names match in any case, and a number or boolean may stand for a string.
func siftConfigured[T any](data json.RawMessage, at place, r *report) json.RawMessage {
	if len(data) == 0 || decodeExactly(data, new(T)) {
		return data
	}
	tree, _ := parseTree(data) // It was cut from valid JSON.
	s := sieve{report: r, anyCase: true, anyScalar: true}
	return encode(s.sift(tree, reflect.TypeFor[T](), at))
}

// sieve takes out of a tree what a type cannot hold.
type sieve struct {
	*report
	// anyCase matches fields' names in any case, and anyScalar takes a number or boolean for a string.
	anyCase, anyScalar bool
	damaged            bool
}

// sift returns what may stand in the tree's place. It edits the tree.
func (s *sieve) sift(tree any, t reflect.Type, at place) any {
	t = indirect(t)
	obj, isObject := tree.(object)
	list, isList := tree.([]any)
	switch {
	case tree == nil, t == reflect.TypeFor[json.RawMessage]():
	case t == reflect.TypeFor[api.Text]() && (isObject || isList):
		s.add(Tolerated, at, "%s is read as an empty string, as in Argo; put it in quotes to pass it as text", describeValue(tree))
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
		if !s.anyScalar {
			s.add(Invalid, at, "expected a string, found %s; put it in quotes", describeValue(tree))
		}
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
	anyCase := s.anyCase
	if t == stepType && !s.strict {
		// Argo reads what is inside a step in any case, but not the step's own fields, and nothing else of a workflow.
		defer func(was bool) { s.anyCase = was }(s.anyCase)
		anyCase, s.anyCase = s.anyScalar, true
	}
	known := fieldsOf(t)
	for _, key := range slices.Sorted(maps.Keys(obj)) {
		value := obj[key]
		if f, ok := known[key]; ok {
			obj[key] = s.sift(value, f.Type, at.field(key))
			continue
		}
		delete(obj, key)
		switch name := known.inAnyCase(key); {
		case anyCase && name != "" && obj[name] == nil:
			obj[name] = s.sift(value, known[name].Type, at.key(key))
		case nestsDeeperThan(value, maxIgnoredDepth):
			s.add(Invalid, at.key(key), "unknown field %q nests more than %d levels, which is the limit", key, maxIgnoredDepth)
		case slices.Contains(retired[t], key):
			if !asksForNothing(value) {
				s.add(Tolerated, at.field(key), "this field is ignored: Argo 3 accepts it, and it has no effect there either")
			}
		case s.full(s.lenient()):
		case s.strict:
			s.refuseField(obj, t, key, value, at.key(key))
		default:
			s.ignoreField(t, key, value, at.key(key))
		}
	}
}

// ignoreField warns of an unknown field, unless it asks for nothing.
func (s *sieve) ignoreField(t reflect.Type, key string, value any, at place) {
	if value == nil || value == "" {
		return
	}
	// In a misspelt field, false and {} may well ask for something.
	if meant := nearestField(t, key); meant != "" {
		s.add(Tolerated, at, "unknown field %q is ignored; did you mean %q?", key, meant)
	} else if !asksForNothing(value) {
		s.add(Tolerated, at, "unknown field %q is ignored", key)
	}
}

func (s *sieve) refuseField(owner object, t reflect.Type, key string, value any, at place) {
	meant := nearestField(t, key)
	if meant == "" {
		s.add(Invalid, at, "unknown field %q", key)
	} else {
		s.add(Invalid, at, "unknown field %q; did you mean %q?", key, meant)
	}
	// Going on as if it were spelled right spares the user faults that only follow from this one.
	if f, ok := fieldsOf(t)[meant]; ok && owner[meant] == nil {
		owner[meant] = s.sift(value, f.Type, at)
	} else {
		s.damaged = true
	}
}

func nearestField(t reflect.Type, key string) string {
	return Nearest(key, maps.Keys(fieldsOf(t)))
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

// asksForNothing reports whether a value is empty or false all the way down. Zero is
// not, as it may well be a limit.
func asksForNothing(tree any) bool {
	switch v := tree.(type) {
	case object:
		for _, value := range v {
			if !asksForNothing(value) {
				return false
			}
		}
		return true
	case []any:
		return len(v) == 0
	}
	return tree == nil || tree == false || tree == ""
}
