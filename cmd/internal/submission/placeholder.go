package submission

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// placeholder is the plainest value of an output that a stub does not write. It passes for a number, a count, a duration, a
// name and JSON.
const placeholder = "1"

var (
	readsAnyParameter = regexp.MustCompile(`\.parameters` + member)
	readsResult       = regexp.MustCompile(`(?:steps|tasks)` + member + `(?:["']\s*\])?\.outputs\.result`)
	readsItemField    = regexp.MustCompile(`\bitem` + member)
	// equality captures a variable, an operator, and the word that a condition compares it with.
	equality = regexp.MustCompile(`([\w.'"\[\]-]+)\s*(?:\}\}["']?)?\s*([=!]=)\s*["']?([\w.-]+)(?:["'\s)}]|$)`)
)

// A shape is what later steps expect of a value.
type shape struct {
	// isList says that a withParam loops over it, and fields are those that the loop reads of an item.
	isList bool
	fields []string
	// equals is the first word that a `when` compares it with.
	equals string
}

func (s shape) text() string {
	item := cmp.Or(s.equals, placeholder)
	if len(s.fields) > 0 {
		values := map[string]string{}
		for _, field := range s.fields {
			values[field] = placeholder
		}
		text, _ := json.Marshal(values) // Strings always marshal.
		item = string(text)
	} else if s.isList {
		item = placeholder
	}
	if s.isList {
		return "[" + item + "]"
	}
	return item
}

func (s shape) with(other shape) shape {
	return shape{isList: s.isList || other.isList, fields: slices.Concat(s.fields, other.fields), equals: cmp.Or(s.equals, other.equals)}
}

// placeholders chooses for each output a value with which later steps run. It goes by names alone, so two parameters of one
// name get the same.
type placeholders struct {
	// parameters are by their own names, and results by those of their templates.
	parameters, results map[string]shape

	templates, calls []object
	// passing are the outputs and arguments, which may pass a value on under another name.
	passing []object
}

func newPlaceholders(templates []object) *placeholders {
	p := &placeholders{parameters: map[string]shape{}, results: map[string]shape{}, templates: templates}
	for _, template := range templates {
		p.passing = append(p.passing, objectsAt(template, "outputs", "parameters")...)
		for _, call := range callsOf(template) {
			p.calls, p.passing = append(p.calls, call), append(p.passing, objectsAt(call, "arguments", "parameters")...)
		}
	}
	for _, template := range templates {
		for _, call := range callsOf(template) {
			// In a list that is written out, a tag is an item.
			if source := strings.TrimSpace(at[string](call, "withParam")); strings.HasPrefix(source, "{{") {
				p.expect(source, shape{isList: true, fields: captured(readsItemField, call)}, map[string]bool{})
			}
			// A condition is to hold, except that of a recursion, which would then be endless.
			recurses := named(callees(call, templates), nameOf(template)) != nil
			for _, match := range equality.FindAllStringSubmatch(at[string](call, "when"), -1) {
				if recurses == (match[2] == "!=") {
					p.expect(match[1], shape{equals: match[3]}, map[string]bool{})
				}
			}
		}
	}
	return p
}

// expect notes the shape of the values that a source reads, and of those that they come from in turn.
func (p *placeholders) expect(source any, want shape, seen map[string]bool) {
	steps := captured(readsResult, source)
	for _, call := range p.calls {
		if !slices.Contains(steps, nameOf(call)) {
			continue
		}
		each := want
		// The results of a loop are gathered into a list.
		each.isList = want.isList && call["withItems"] == nil && call["withParam"] == nil && call["withSequence"] == nil
		for _, template := range callees(call, p.templates) {
			p.results[nameOf(template)] = p.results[nameOf(template)].with(each)
		}
	}
	for _, name := range captured(readsAnyParameter, source) {
		if seen[name] {
			continue
		}
		seen[name], p.parameters[name] = true, p.parameters[name].with(want)
		for _, from := range p.passing {
			if nameOf(from) == name || from["globalName"] == name {
				p.parameters[nameOf(from)] = p.parameters[name]
				p.expect([]any{from["value"], from["valueFrom"]}, want, seen)
			}
		}
	}
}

func (p *placeholders) ofParameter(parameter object) string {
	return p.parameters[nameOf(parameter)].text()
}

func (p *placeholders) ofResult(template object) string { return p.results[nameOf(template)].text() }
