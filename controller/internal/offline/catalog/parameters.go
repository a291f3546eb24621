package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/variables"
)

// Reached returns a definition, and those of the shared templates that it reaches. missing names one of those that the
// catalog lacks, and dynamic says that it may reach others by a name with a tag.
func (c *Catalog) Reached(d *Definition) (reached []*Definition, missing string, dynamic bool) {
	reached = []*Definition{d}
	for i := 0; i < len(reached); i++ {
		for _, ref := range reached[i].Refs() {
			switch other := c.Shared(ref); {
			case strings.Contains(ref.Name, "{{"):
				dynamic = true
			case other == nil:
				missing = ref.Name
			case !slices.Contains(reached, other):
				reached = append(reached, other)
			}
		}
	}
	return reached, missing, dynamic
}

// ParametersRead returns the names of the workflow's parameters that some JSON reads, as variables.Parameter has them.
func ParametersRead(text []byte) (names []string) {
	for _, match := range variables.Parameter.FindAllSubmatch(text, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// ParametersOf returns the parameters that a run of a definition declares or reads. entrypoint may be empty.
func (c *Catalog) ParametersOf(d *Definition, entrypoint string) (names []string) {
	reached, _, dynamic := c.Reached(d)
	if dynamic {
		reached = c.Definitions
	}
	for _, other := range reached {
		names = append(names, ParametersRead(other.JSON)...)
	}
	base := c.Base(d)
	declared := slices.Concat(d.Spec.Arguments.Parameters, base.Spec.Arguments.Parameters)
	// The workflow's arguments are also the inputs of the templates that it calls itself.
	starts := slices.Collect(maps.Values(c.workflowHooks(d)))
	for _, t := range append(starts, c.entry(d, entrypoint)) {
		declared = append(declared, cmp.Or(t, &Template{}).Inputs.Parameters...)
	}
	for _, p := range declared {
		names = append(names, p.Name)
	}
	return names
}

// TemplateParameters returns the names of all templates' input parameters, and those of their output parameters with
// their global names.
func (c *Catalog) TemplateParameters() (inputs, outputs []string) {
	for _, d := range c.Definitions {
		for t := range d.templates() {
			inputs, outputs = appendNames(inputs, t.Inputs.Parameters), appendNames(outputs, t.Outputs.Parameters)
		}
	}
	return inputs, outputs
}

func appendNames(names []string, list []api.Parameter) []string {
	for _, p := range list {
		if names = append(names, p.Name); p.GlobalName != "" {
			names = append(names, p.GlobalName)
		}
	}
	return names
}
