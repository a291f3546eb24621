package catalog

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// Placeholder is the plainest value for an output that nobody gives. It passes for a number, a count, a duration, a name and JSON.
const Placeholder = "1"

// member matches the .NAME or ['NAME'] that follows a variable, also within a JSON string, and captures the name.
const member = `(?:\??\.|(?:\?\.)?\[\s*\\?["'])([\w-]+)`

var (
	readsParameter = regexp.MustCompile(`\.parameters` + member)
	readsResult    = regexp.MustCompile(`(?:steps|tasks)` + member + `(?:["']\s*\])?\.outputs\.result`)
	readsItemField = regexp.MustCompile(`\bitem` + member)
	// equality captures a variable, an operator, and the word that a condition compares it with.
	equality = regexp.MustCompile(`([\w.'"\[\]-]+)\s*(?:\}\}["']?)?\s*([=!]=)\s*["']?([\w.-]+)(?:["'\s)}]|$)`)
)

// A shape is what later steps expect of a value.
type shape struct {
	// isList says that a withParam loops over it, and fields are those that the loop reads of an item.
	isList bool
	fields []string
	// equals is the first word that a `when` compares it with, or an empty patch.
	equals string
}

func (s shape) text() string {
	item := cmp.Or(s.equals, Placeholder)
	if len(s.fields) > 0 {
		values := map[string]string{}
		for _, field := range s.fields {
			values[field] = Placeholder
		}
		text, _ := json.Marshal(values) // Strings always marshal.
		item = string(text)
	} else if s.isList {
		item = Placeholder
	}
	if s.isList {
		return "[" + item + "]"
	}
	return item
}

func (s shape) with(other shape) shape {
	fields := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.fields, other.fields))))
	return shape{isList: s.isList || other.isList, fields: fields, equals: cmp.Or(s.equals, other.equals)}
}

// Placeholders has for each output a value with which later steps run. It goes by names alone, so two parameters of one
// name get the same.
type Placeholders struct{ parameters, results map[string]shape }

// Parameter returns the placeholder for a parameter, of whichever step or workflow.
func (p Placeholders) Parameter(name string) string { return p.parameters[name].text() }

// Result returns the placeholder for the result of a template. Inline ones have no name, and so share one.
func (p Placeholders) Result(template string) string { return p.results[template].text() }

// A tracer follows values back to where they come from.
type tracer struct {
	Placeholders
	// steps are by their names, and calls are by those of the templates that have them.
	steps, calls map[string][]*Step
	// passing are the outputs and arguments, which may pass a value on under another name, by each name that they have.
	passing map[string][]api.Parameter
}

// Placeholders follows each withParam, when and podSpecPatch back, through arguments and outputs, to the values that it reads.
func (c *Catalog) Placeholders() Placeholders {
	tr := tracer{Placeholders{map[string]shape{}, map[string]shape{}}, map[string][]*Step{}, map[string][]*Step{}, map[string][]api.Parameter{}}
	var templates []*Template
	for _, d := range c.Definitions {
		templates = slices.AppendSeq(templates, d.templates())
	}
	for _, t := range templates {
		tr.calls[t.Name] = append(tr.calls[t.Name], t.calls...)
		tr.pass(t.Outputs)
		for _, s := range t.calls {
			tr.steps[s.Name] = append(tr.steps[s.Name], s)
			tr.pass(s.Arguments)
		}
	}
	for _, t := range templates {
		if patch := strings.TrimSpace(t.PodSpecPatch); strings.HasPrefix(patch, "{{") && strings.HasSuffix(patch, "}}") {
			tr.expect(patch, shape{equals: "{}"}, map[string]bool{})
		}
		for _, s := range t.calls {
			// In a list that is written out, a tag is an item.
			if strings.HasPrefix(strings.TrimSpace(s.WithParam), "{{") {
				tr.expect(s.WithParam, shape{isList: true, fields: captured(readsItemField, string(s.written))}, map[string]bool{})
			}
			// A condition is to hold, except that of a recursion, which would then be endless.
			for _, match := range equality.FindAllStringSubmatch(s.When, -1) {
				if recurses := t.Name != "" && tr.leadsTo(s, t.Name, map[string]bool{}); recurses == (match[2] == "!=") {
					tr.expect(match[1], shape{equals: match[3]}, map[string]bool{})
				}
			}
		}
	}
	return tr.Placeholders
}

func (tr tracer) pass(list parameters) {
	for _, p := range list.Parameters {
		for _, name := range []string{p.Name, p.GlobalName} {
			tr.passing[name] = append(tr.passing[name], p)
		}
	}
}

// leadsTo reports whether a step calls a template, itself or through others.
func (tr tracer) leadsTo(s *Step, template string, seen map[string]bool) bool {
	callee := s.callee()
	next := tr.calls[callee]
	if s.Inline != nil {
		next = s.Inline.calls
	} else if callee == template || seen[callee] {
		return callee == template
	}
	seen[callee] = true
	return slices.ContainsFunc(next, func(inner *Step) bool { return tr.leadsTo(inner, template, seen) })
}

// expect notes the shape of the values that a text reads, and of those that they come from in turn.
func (tr tracer) expect(text string, want shape, seen map[string]bool) {
	for _, name := range captured(readsResult, text) {
		for _, s := range tr.steps[name] {
			each := want
			// The results of a loop are gathered into a list.
			each.isList = want.isList && s.WithItems == nil && s.WithParam == "" && s.WithSequence == nil
			tr.results[s.callee()] = tr.results[s.callee()].with(each)
		}
	}
	for _, name := range captured(readsParameter, text) {
		if seen[name] {
			continue
		}
		seen[name], tr.parameters[name] = true, tr.parameters[name].with(want)
		for _, from := range tr.passing[name] {
			tr.parameters[from.Name] = tr.parameters[name]
			if from.Value != nil {
				tr.expect(string(*from.Value), want, seen)
			}
			if from.ValueFrom != nil {
				tr.expect(from.ValueFrom.Parameter+" "+from.ValueFrom.Expression, want, seen)
			}
		}
	}
}

// captured returns all that the first group of a pattern matches.
func captured(pattern *regexp.Regexp, text string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}
