package plan

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"

	"oarlock.dev/oarlock/controller/internal/config"
)

// Replacing takes the spec that a client has written over that of a running workflow. It returns that spec with
// the workflowDefaults that the start had added, or nil if the two differ in more than what clients edit in any run.
func Replacing(running, written json.RawMessage, cfg *config.Config) json.RawMessage {
	if hasTooManyValues(written) || hasTooManyValues(running) {
		return nil
	}
	want := fixedPart(running)
	if equality.Semantic.DeepEqual(want, fixedPart(written)) {
		return written
	}
	_, defaults := (&layers{cfg: cfg}).defaults()
	if merged := encode(merge(parseObject(written), parseObject(defaults), specType)); equality.Semantic.DeepEqual(want, fixedPart(merged)) {
		return merged
	}
	return nil
}
