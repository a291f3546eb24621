package plan

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestSharedTemplatesAreBoundedTogetherAndEachCountsOnce(t *testing.T) {
	const (
		ballast = maxSpecValues - 1000
		tooMany = maxSharedValues/ballast + 1
	)
	templates := []string{`{"name": "ballast", "container": {"args": [` + strings.Repeat(`"",`, ballast) + `""]}}`}
	for i := range tooMany {
		templates = append(templates, fmt.Sprintf(`{"name": "t%d", "suspend": {}}`, i))
	}
	large := &api.WorkflowTemplate{Spec: json.RawMessage(`{"templates": [` + strings.Join(templates, ",") + "]}")}
	lib := func(Ref) (*api.WorkflowTemplate, bool) { return large, true }
	call := func(p *Plan, resource, template int) error {
		ref := &api.TemplateRef{Name: "l" + strconv.Itoa(resource), Template: "t" + strconv.Itoa(template)}
		_, _, err := p.Resolve(Scope{}, &spec.Step{TemplateRef: ref}, lib)
		return err
	}
	compile := func() *Plan {
		return mustCompile(t, workflow(t, `{entrypoint: main, templates: [{name: main, suspend: {}}]}`), &config.Config{}, lib)
	}

	p := compile()
	for i := range tooMany {
		if err := call(p, 0, i); err != nil {
			t.Fatalf("one shared template, read for the %dth time: %v", i+1, err)
		}
		p.ForgetShared()
	}
	p = compile()
	for i := range tooMany {
		if err := call(p, i, 0); (err != nil) != (i == tooMany-1) || err != nil && !strings.Contains(err.Error(), "values together") {
			t.Errorf("shared template %d of %d gives %v", i+1, tooMany, err)
		}
	}
}

func TestALoopOverAnInlineTemplateTakesItsDefaultsOnce(t *testing.T) {
	const size = 64 << 10
	wf := workflow(t, `{entrypoint: main, templateDefaults: {metadata: {annotations: {a: `+strings.Repeat("x", size)+`}}}, templates: [
		{name: main, steps: [[{name: loop, inline: {suspend: {}}}], [{name: then, template: last}]]}, {name: last, suspend: {}}]}`)
	// As after a hand-over, no template has been resolved by validation.
	wf.Generation, wf.Status.Phase = 2, api.Running
	p := mustCompile(t, wf, &config.Config{}, nothingFetched)
	main := mustResolve(t, p, Scope{}, spec.Step{Template: "main"}, nothingFetched)
	for range maxInherited/size + 1 {
		mustResolve(t, p, Scope{}, main.Steps[0][0], nothingFetched)
	}
	mustResolve(t, p, Scope{}, main.Steps[1][0], nothingFetched)
}
