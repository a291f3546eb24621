package submission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/variables"
)

// unusedParameters warns of each parameter that was given, and that none of the specs and stubs reads.
func (s *Submission) unusedParameters(specs []object) (warnings manifest.Problems) {
	var texts []any
	for _, command := range s.options.Stubs {
		texts = append(texts, command)
	}
	var templates, starts []object
	entrypoint := ""
	for _, spec := range specs {
		texts, templates = append(texts, spec), append(templates, objectsAt(spec, "templates")...)
		entrypoint = cmp.Or(entrypoint, at[string](spec, "entrypoint"))
		starts = append(append(starts, object{"template": spec["onExit"]}), hooksOf(spec)...)
	}
	used := map[string]bool{}
	for _, name := range captured(variables.Parameter, texts) {
		if used[name] = true; variables.IsAll(name) {
			return nil
		}
	}
	// The workflow's arguments are also the inputs of the templates that it calls itself.
	for _, start := range append(starts, object{"template": entrypoint}) {
		for _, template := range callees(start, templates) {
			for _, input := range objectsAt(template, "inputs", "parameters") {
				used[nameOf(input)] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.options.Parameters)) {
		if used[name] {
			continue
		}
		cause := fmt.Sprintf("nothing uses the parameter %q", name)
		if meant := manifest.Nearest(name, maps.Keys(used)); meant != "" {
			cause += fmt.Sprintf("; did you mean %q?", meant)
		}
		warnings = append(warnings, s.warning(cause))
	}
	return warnings
}
