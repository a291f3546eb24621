package plan

import (
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/spec"
)

// member matches one step into a variable. Its groups capture a name that is written out.
const member = `(?:\??\.([-\w]+)` + // .name
	`|(?:\?\.)?\[\s*['"]([-\w]+)['"]\s*\]` + // ['name']
	`|\.[-\w]*(?:\{\{[^{}]*\}\}[-\w]*)+` + // .name-{{item}}
	`|\[[^\[\]]*(?:\[[^\[\]]*\])?\])` // [computed]

var (
	// callMention matches steps.x or tasks['x'], in a tag or an expression.
	callMention = regexp.MustCompile(`\b(?:steps|tasks)` + member)
	// resultMention goes on to outputs.result.
	resultMention = regexp.MustCompile(callMention.String() + `(?:\??\.outputs|\[['"]outputs['"]\])(?:\??\.result|\[['"]result['"]\])`)
)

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

// Mentions returns the steps or tasks whose variables a call's text names, sorted.
func Mentions(call *spec.Step) []string {
	var names []string
	eachText(call, func(text string) {
		for _, m := range callMention.FindAllStringSubmatch(text, -1) {
			if name := m[1] + m[2]; name != "" {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}
