package plan

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"

	"oarlock.dev/oarlock/controller/internal/config"
)

// Replacing compares the spec of a running workflow with one that a client has written over it. If they differ only in
// fields that clients may edit during a run, it returns the written spec, with the workflowDefaults that were added at
// the start. Otherwise it returns nil.
func Replacing(running, written json.RawMessage, cfg *config.Config) json.RawMessage {
	if hasTooManyValues(written) || hasTooManyValues(running) {
		return nil
	}
	want := fixedPart(running)
	if equality.Semantic.DeepEqual(want, fixedPart(written)) {
		return written
	}
	_, defaults := (&layers{cfg: cfg}).defaults()
	merged := encode(merge(parseObject(written), parseObject(defaults), specType))
	if equality.Semantic.DeepEqual(want, fixedPart(merged)) {
		return merged
	}
	return nil
}
