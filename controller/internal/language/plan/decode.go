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

// decode reads data into a new T. It records a fault for each part that T cannot hold, and leaves that part out so that
// validation can go on with the rest. damaged says that something was left out which validation may look for.
func decode[T any](data []byte, at fieldPath, r *faultList) (v *T, damaged bool) {
	v = new(T)
	if len(data) == 0 || decodeExactly(data, v) {
		return v, false
	}
	v = new(T)
	s := pruner{faultList: r}
	tree, err := parseTree(data)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(encode(s.prune(tree, reflect.TypeFor[T](), at)), v)
	}
	if err != nil {
		r.add(Invalid, at, "%s", err.Error())
	}
	return v, s.damaged || err != nil
}

// decodeExactly reports whether all of data fits into v, with every field's name in the right case.
func decodeExactly[T any](data []byte, v *T) bool {
	if quantity.Check[T](data) != nil {
		return false
	}
	unknown, err := kjson.UnmarshalStrict(data, v, kjson.DisallowUnknownFields)
	return err == nil && len(unknown) == 0
}

// CheckFields returns a fault for each part of a JSON document that does not fit T. An unknown field is an error.
func CheckFields[T any](data []byte) Faults {
	r := faultList{strict: true}
	decode[T](data, fieldPath{}, &r)
	return r.faults.forLint()
}

// pruneConfigured returns the part of data that fits T. It reads data as Argo reads its ConfigMap:
// names match in any case, and a number or boolean may stand for a string.
func pruneConfigured[T any](data json.RawMessage, at fieldPath, r *faultList) json.RawMessage {
	if len(data) == 0 || decodeExactly(data, new(T)) {
		return data
	}
	tree, _ := parseTree(data) // It was cut from valid JSON.
	s := pruner{faultList: r, anyCase: true, anyScalar: true}
	return encode(s.prune(tree, reflect.TypeFor[T](), at))
}

// pruner removes from a JSON tree what a Go type cannot hold, and records a fault for each removal.
type pruner struct {
	*faultList
	// anyCase matches fields' names in any case, and anyScalar takes a number or boolean for a string.
	anyCase, anyScalar bool
	damaged            bool
}

// prune returns the tree without the parts that t cannot hold. It edits the tree.
func (s *pruner) prune(tree any, t reflect.Type, at fieldPath) any {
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
			obj[key] = s.prune(obj[key], t.Elem(), at.key(key))
		}
	case t.Kind() == reflect.Slice && isList:
		for i := range list {
			list[i] = s.prune(list[i], t.Elem(), at.index(i))
		}
	default:
		return s.scalar(tree, t, at)
	}
	return tree
}

func (s *pruner) scalar(tree any, t reflect.Type, at fieldPath) any {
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

func (s *pruner) structure(obj object, t reflect.Type, at fieldPath) {
	if strings.HasPrefix(t.PkgPath(), "k8s.io/") {
		// Validation looks for nothing inside Kubernetes' own types, so a loss there does not count as damage.
		defer func(was bool) { s.damaged = was }(s.damaged)
	}
	anyCase := s.anyCase
	if t == stepType && !s.strict {
		// Argo matches names in any case below a step's own fields, and nowhere else in a workflow.
		defer func(was bool) { s.anyCase = was }(s.anyCase)
		anyCase, s.anyCase = s.anyScalar, true
	}
	known := fieldsOf(t)
	for _, key := range slices.Sorted(maps.Keys(obj)) {
		value := obj[key]
		if f, ok := known[key]; ok {
			obj[key] = s.prune(value, f.Type, at.field(key))
			continue
		}
		delete(obj, key)
		switch name := known.inAnyCase(key); {
		case anyCase && name != "" && obj[name] == nil:
			obj[name] = s.prune(value, known[name].Type, at.key(key))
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
func (s *pruner) ignoreField(t reflect.Type, key string, value any, at fieldPath) {
	if value == nil || value == "" {
		return
	}
	// A misspelt field gets a warning even if it is false or {}, since in the right field that may mean something.
	if meant := nearestField(t, key); meant != "" {
		s.add(Tolerated, at, "unknown field %q is ignored; did you mean %q?", key, meant)
	} else if !asksForNothing(value) {
		s.add(Tolerated, at, "unknown field %q is ignored", key)
	}
}

func (s *pruner) refuseField(owner object, t reflect.Type, key string, value any, at fieldPath) {
	meant := nearestField(t, key)
	if meant == "" {
		s.add(Invalid, at, "unknown field %q", key)
	} else {
		s.add(Invalid, at, "unknown field %q; did you mean %q?", key, meant)
	}
	// Go on as if it were spelled right, to spare the user the faults that would only follow from this one.
	if f, ok := fieldsOf(t)[meant]; ok && owner[meant] == nil {
		owner[meant] = s.prune(value, f.Type, at)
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

// asksForNothing reports whether a value is empty or false at every level. Zero does not count, as it may be a limit.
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
