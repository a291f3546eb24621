package plan

import "fmt"

// docs/limits.md lists these.
const (
	// MaxItems bounds the length of one loop.
	MaxItems = 50_000
	// maxSpecValues bounds memory: two bytes of JSON can stand for a container of 400.
	maxSpecValues = 150_000
	// maxInherited bounds what templates take from defaults, which could grow as the square of a spec's size.
	maxInherited = 8 << 20
	// maxInlineDepth is as deep as calls may nest when the workflow runs.
	maxInlineDepth = 100
	// maxNameLength is Argo's limit for a template, step or task.
	maxNameLength = 128
	// maxObjectName is what fits in the label that names a workflow on its pods.
	maxObjectName = 63
)

var errTooManyValues = fmt.Errorf("the spec has more than %d values, which is the limit", maxSpecValues)

// hasTooManyValues counts the commas outside strings, without decoding.
func hasTooManyValues(data []byte) bool {
	if len(data) < maxSpecValues {
		return false
	}
	values, quoted := 1, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			values++
		}
	}
	return values > maxSpecValues
}
