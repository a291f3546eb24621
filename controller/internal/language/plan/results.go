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

// UsesResult reports whether the template reads outputs.result of the step or task with
// this name. Standard output is captured for those alone.
func (t *Template) UsesResult(name string) bool {
	if t.results == nil {
		t.results = map[string]bool{}
		eachText(t.Template, func(text string) {
			if !strings.Contains(text, "result") {
				return
			}
			for _, m := range resultMention.FindAllStringSubmatch(text, -1) {
				t.results[m[1]+m[2]] = true
			}
		})
	}
	const computed = "" // A name that is computed may be any step's.
	return t.results[name] || t.results[computed]
}

// MeasuresResult reports whether the template's metrics read its standard output.
func (t *Template) MeasuresResult() bool {
	return t.Metrics != nil && anyText(t.Metrics, func(text string) bool { return strings.Contains(text, "outputs.result") })
}
