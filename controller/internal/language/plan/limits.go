package plan

import (
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

// docs/reference/limits.md lists these.
const (
	// MaxItems bounds the length of one loop.
	MaxItems = 50_000
	// maxSpecValues bounds memory: two bytes of JSON can stand for a container of 400.
	maxSpecValues = 150_000
	// maxSharedValues is the same for all the shared templates that one workflow calls.
	maxSharedValues = 1_000_000
	// maxInherited bounds what templates take from defaults, which could grow as the square of a spec's size.
	maxInherited = 8 << 20
	// maxInlineDepth is as deep as calls may nest when the workflow runs.
	maxInlineDepth = 100
	// maxIgnoredDepth bounds a field that is ignored. It is still copied into the status, where it lies deeper
	// than it was written, and so could pass what the API server parses.
	maxIgnoredDepth = 512
	// maxNameLength is Argo's limit for a template, step or task.
	maxNameLength = 128
	// maxObjectName is what fits in the label that names a workflow on its pods.
	maxObjectName = 63
)

var (
	errTooManyValues = fmt.Errorf("the spec has more than %d values, which is the limit", maxSpecValues)
	errOverInherited = fmt.Errorf("templateDefaults and podMetadata, counted once for each template, pass the limit of %d MiB", maxInherited>>20)
)

func hasTooManyValues(data []byte) bool {
	return len(data) >= maxSpecValues && jsonsize.Of(data).Values > maxSpecValues
}

// countShared adds a shared template, or a stored one, to what the Plan holds. It fails if that is too much.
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
