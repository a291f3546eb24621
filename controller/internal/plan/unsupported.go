package plan

import (
	"reflect"

	"oarlock.dev/oarlock/controller/api/storage"
)

// unsupported lists, for each type, the fields that Argo has and Oarlock does not.
// To support one, move it from here into package spec.
var unsupported = map[reflect.Type][]string{
	reflect.TypeFor[storage.Artifact](): {"plugin"},
	reflect.TypeFor[storage.Location](): {"plugin"},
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
