package plan

import (
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

// The limits of a spec. docs/reference/limits.md lists them for users.
const (
	// MaxItems bounds the length of one loop.
	MaxItems = 50_000
	// maxSpecValues bounds the JSON values of a spec, and so its memory: the two bytes {} can decode to a container of
	// 400.
	maxSpecValues = 150_000
	// maxSharedValues is the same for all the shared templates that one workflow calls.
	maxSharedValues = 1_000_000
	// maxInherited bounds what templates take from defaults, which could grow as the square of a spec's size.
	maxInherited = 8 << 20
	// maxInlineDepth bounds the nesting of inline templates. It equals the depth to which calls may nest at run time.
	maxInlineDepth = 100
	// maxIgnoredDepth bounds the nesting of an unknown field. The field is still copied into the status, where it lies
	// deeper than it was written, and so could become too deep for the API server to parse.
	maxIgnoredDepth = 512
	// maxNameLength is Argo's limit for a template, step or task.
	maxNameLength = 128
	// maxObjectName is what fits in the label that names a workflow on its pods.
	maxObjectName = 63
)

var (
	errTooManyValues = fmt.Errorf("the spec has more than %d values, which is the limit", maxSpecValues)
	errOverInherited = fmt.Errorf("templateDefaults and podMetadata, counted once for each template, pass the limit of %d MiB",
		maxInherited>>20)
)

func hasTooManyValues(data []byte) bool {
	return len(data) >= maxSpecValues && jsonsize.Of(data).Values > maxSpecValues
}

// countShared adds the values of a shared or stored template to those that the Plan holds. It fails past a limit.
func (p *Plan) countShared(data []byte) (values int, err error) {
	values = jsonsize.Of(data).Values
	switch {
	case values > maxSpecValues:
		return 0, errTooManyValues
	case p.sharedValues+values > maxSharedValues:
		return 0, fmt.Errorf("the workflow's shared templates have more than %d values together, which is the limit", maxSharedValues)
	}
	p.sharedValues += values
	return values, nil
}

// nestsDeeperThan reports whether a tree has more levels of mappings and lists than limit.
func nestsDeeperThan(tree any, limit int) bool {
	inner, isList := tree.([]any)
	if obj, isObject := tree.(object); isObject {
		inner = slices.Collect(maps.Values(obj))
	} else if !isList {
		return false
	}
	return limit == 0 || slices.ContainsFunc(inner, func(value any) bool { return nestsDeeperThan(value, limit-1) })
}
