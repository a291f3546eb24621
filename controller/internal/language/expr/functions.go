package expr

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/sprig/v3"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

var sprigFunctions = sync.OnceValue(sprig.GenericFuncMap)

const (
	readsEnv  = "it would read the controller's environment or network"
	makesKeys = "keys, certificates and password hashes are too slow to make in the controller; make them in a step"
)

var refused = map[string]string{
	"sprig.env": readsEnv, "sprig.expandenv": readsEnv, "sprig.getHostByName": readsEnv,
	"sprig.bcrypt": makesKeys, "sprig.htpasswd": makesKeys, "sprig.derivePassword": makesKeys,
	"sprig.genPrivateKey": makesKeys, "sprig.buildCustomCert": makesKeys,
	"sprig.genCA": makesKeys, "sprig.genCAWithKey": makesKeys,
	"sprig.genSelfSignedCert": makesKeys, "sprig.genSelfSignedCertWithKey": makesKeys,
	"sprig.genSignedCert": makesKeys, "sprig.genSignedCertWithKey": makesKeys,
	"sprig.encryptAES": "it needs secret randomness, which expressions do not have; encrypt in a step",
}

// testsForNil are the functions whose purpose is to handle a missing value.
var testsForNil = []string{"sprig.default", "sprig.coalesce", "sprig.empty", "sprig.ternary"}

// readJSON are the functions that take JSON text.
var readJSON = []string{"fromJSON", "jsonpath", "sprig.fromJson", "sprig.mustFromJson"}

// touchOneItem are the functions that do not go through the list or map that they are given first.
var touchOneItem = []string{"len", "type", "first", "last", "get", "sprig.get", "sprig.set", "sprig.hasKey", "sprig.first", "sprig.last"}

// ownFunctions holds the functions that this package implements: Argo's additions, two operators, and replacements for
// library functions that would round a number, or depend on the clock, on randomness or on the order of a map. Each is
// a Go function that may take the evaluation as its first argument.
var ownFunctions = sync.OnceValue(func() map[string]any {
	table := map[string]any{
		"asInt":    builtin.Int,
		"asFloat":  builtin.Float,
		"toJson":   toJSON,
		"fromJSON": fromJSON,
		"string":   plainText,
		"jsonpath": (*evaluation).jsonPath,
		"matches":  matches,
		"..":       func(from, to any) []int { return runtime.MakeRange(runtime.ToInt(from), runtime.ToInt(to)) },

		"keys":         inKeyOrder(func(key, _ any) any { return key }),
		"values":       inKeyOrder(func(_, value any) any { return value }),
		"toPairs":      inKeyOrder(func(key, value any) any { return []any{key, value} }),
		"sprig.values": inKeyOrder(func(_, value any) any { return value }),
		"sprig.keys":   sortedKeys,

		"sprig.merge":          mergeCopies("merge"),
		"sprig.mergeOverwrite": mergeCopies("mergeOverwrite"),
	}
	maps.Copy(table, timeFunctions)
	maps.Copy(table, randomFunctions)
	return table
})

// functionNamed returns a function that pays for its arguments, its own work and its result.
func functionNamed(name string) (function, error) {
	if why, ok := refused[name]; ok {
		return nil, fmt.Errorf("%s is not available: %s", name, why)
	}
	do := implementation(name)
	if do == nil {
		return nil, malformedError{fmt.Errorf("there is no function %s", Excerpt(name))}
	}
	if slices.Contains(touchOneItem, name) {
		return meteredLightly(do), nil
	}
	do = metered(do, estimates[withoutMust(name)])
	if slices.Contains(parsers, name) {
		return parsingOnce(name, do), nil
	}
	return do, nil
}

// withoutMust gives the name of the Sprig function that differs only in hiding its errors.
func withoutMust(name string) string {
	if rest, ok := strings.CutPrefix(name, "sprig.must"); ok {
		return "sprig." + strings.ToLower(rest[:1]) + rest[1:]
	}
	return name
}

func implementation(name string) function {
	f := ownFunctions()[name]
	if short, ok := strings.CutPrefix(name, "sprig."); ok && f == nil {
		f = sprigFunctions()[short]
		if f != nil && strings.HasPrefix(short, "mustMerge") {
			f = mergeCopies(short)
		}
	}
	if f != nil {
		return func(e *evaluation, args []any) (any, error) { return e.invoke(name, f, args) }
	}
	if index, ok := builtin.Index[name]; ok {
		return fromBuiltin(builtin.Builtins[index])
	}
	return nil
}

func fromBuiltin(f *builtin.Function) function {
	return func(e *evaluation, args []any) (any, error) {
		switch {
		case f.Fast != nil:
			return e.invoke(f.Name, f.Fast, args)
		case f.Safe != nil:
			value, _, err := f.Safe(args...)
			return value, err
		}
		return f.Func(args...)
	}
}

func inKeyOrder(pick func(key, value any) any) func(any) ([]any, error) {
	type entry struct {
		order string
		item  any
	}
	return func(dict any) ([]any, error) {
		v := reflect.ValueOf(dict)
		if v.Kind() != reflect.Map {
			return nil, fmt.Errorf("expected a map, and got %T", dict)
		}
		entries := make([]entry, 0, v.Len())
		for key, value := range v.Seq2() {
			entries = append(entries, entry{fmt.Sprintf("%v\x00%[1]T", key.Interface()), pick(key.Interface(), value.Interface())})
		}
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.order, b.order) })
		items := make([]any, len(entries))
		for i := range entries {
			items[i] = entries[i].item
		}
		return items, nil
	}
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

// mergeCopies returns Sprig's merge function of that name, changed to merge copies of its sources. A source that held
// the target would make the merge recurse for ever.
func mergeCopies(name string) any {
	return func(e *evaluation, target map[string]any, sources ...map[string]any) (any, error) {
		args := []any{target}
		for _, source := range sources {
			copied, err := e.invoke(name, sprigFunctions()["mustDeepCopy"], []any{source})
			if err != nil {
				return nil, err
			}
			args = append(args, copied)
		}
		return e.invoke(name, sprigFunctions()[name], args)
	}
}
