package catalog

import (
	"encoding/json"
	"regexp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
)

// Placeholder stands for a value that a test does not give. It passes as text, as a number and as JSON.
const Placeholder = "1"

// Placeholders has the values for which Placeholder will not do, because a loop takes its items from them.
// It goes by names alone, so it may give a list where none is needed.
type Placeholders map[string]string

var (
	// reference finds the variables in some text. Its groups are a step, if any, and then "result" or "parameters.NAME".
	reference = regexp.MustCompile(`(?:(?:steps|tasks)\.([\w-]+)\.outputs|inputs|workflow(?:\.outputs)?)\.(result|parameters\.[\w-]+)`)
	itemKey   = regexp.MustCompile(`\bitem\.([\w-]+)`)
)

// Result returns the placeholder for the result of a step.
func (p Placeholders) Result(step string) string { return p.of(step + ".result") }

// Parameter returns the placeholder for a parameter, of whichever step or workflow.
func (p Placeholders) Parameter(name string) string { return p.of("parameters." + name) }

func (p Placeholders) of(key string) string {
	if list, found := p[key]; found {
		return list
	}
	return Placeholder
}

// Placeholders follows each withParam back, through arguments and outputs, to the values that it may come from.
func (c *Catalog) Placeholders() Placeholders {
	// sources has, for each parameter's key, the texts that give it a value.
	sources := map[string][]string{}
	note := func(list []api.Parameter) {
		for _, p := range list {
			key := "parameters." + p.Name
			if p.Value != nil {
				sources[key] = append(sources[key], string(*p.Value))
			}
			if p.ValueFrom != nil {
				sources[key] = append(sources[key], p.ValueFrom.Parameter, p.ValueFrom.Expression)
			}
			if p.GlobalName != "" {
				sources["parameters."+p.GlobalName] = append(sources["parameters."+p.GlobalName], "inputs."+key)
			}
		}
	}
	var loops []*Step
	for _, d := range c.Definitions {
		for t := range d.templates() {
			note(t.Outputs.Parameters)
			for _, s := range t.calls {
				note(s.Arguments.Parameters)
			}
			loops = append(loops, slices.DeleteFunc(slices.Clone(t.calls), func(s *Step) bool { return s.WithParam == "" })...)
		}
	}
	p := Placeholders{}
	for _, s := range loops {
		p.follow(s.WithParam, listFor(s), sources)
	}
	return p
}

func (p Placeholders) follow(text, list string, sources map[string][]string) {
	for _, found := range reference.FindAllStringSubmatch(text, -1) {
		key := found[2]
		if key == "result" {
			key = found[1] + ".result"
		}
		if _, seen := p[key]; !seen {
			p[key] = list
			for _, source := range sources[key] {
				p.follow(source, list, sources)
			}
		}
	}
}

// listFor returns a list of one item, with the keys that a loop reads of it.
func listFor(s *Step) string {
	uses, _ := json.Marshal(s) // It holds only strings.
	item := map[string]string{}
	for _, found := range itemKey.FindAllSubmatch(uses, -1) {
		item[string(found[1])] = Placeholder
	}
	if len(item) == 0 {
		return `["` + Placeholder + `"]`
	}
	list, _ := json.Marshal([]map[string]string{item})
	return string(list)
}
