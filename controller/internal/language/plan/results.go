package plan

import (
	"regexp"
	"strings"
)

// member matches one element of a variable's path. Its groups capture the element's name if that is written out.
const member = `(?:\??\.([-\w]+)` + // .name
	`|(?:\?\.)?\[\s*['"]([-\w]+)['"]\s*\]` + // ['name']
	`|\.[-\w]*(?:\{\{[^{}]*\}\}[-\w]*)+` + // .name-{{item}}
	`|\[[^\[\]]*(?:\[[^\[\]]*\])?\])` // [computed]

// resultMention matches steps.x.outputs.result, and its other spellings in a tag or an expression.
var resultMention = regexp.MustCompile(`\b(?:steps|tasks)` + member +
	`(?:\??\.outputs|\[['"]outputs['"]\])(?:\??\.result|\[['"]result['"]\])`)

// resultUse says which steps' standard output a template reads.
type resultUse struct {
	steps map[string]bool
	// any is set if it computes the name of such a step.
	any bool
}

// UsesResult reports whether the template reads outputs.result of the step or task with
// this name. Standard output is captured for those alone.
func (t *Template) UsesResult(name string) bool {
	if t.results == nil {
		t.results = &resultUse{steps: map[string]bool{}}
		eachText(t.Template, func(text string) {
			if !strings.Contains(text, "result") {
				return
			}
			for _, m := range resultMention.FindAllStringSubmatch(text, -1) {
				step := m[1] + m[2]
				t.results.steps[step] = true
				t.results.any = t.results.any || step == ""
			}
		})
	}
	return t.results.any || t.results.steps[name]
}

// MeasuresResult reports whether the template's metrics read its standard output.
func (t *Template) MeasuresResult() bool {
	return t.Metrics != nil && anyText(t.Metrics, func(text string) bool { return strings.Contains(text, "outputs.result") })
}
