package submission

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	saying := func(text string) string {
		return "{entrypoint: main, arguments: {parameters: [{name: size}]}, templates: [{name: main, container: {image: a, command: [\"" + text + "\"]}}]}"
	}
	const broken = "{templates: [{name: a, steps: [[{name: b, template: no-such}]]}]}"
	given := func(names ...string) Options {
		options := Options{Parameters: map[string]string{}}
		for _, name := range names {
			options.Parameters[name] = "1"
		}
		return options
	}
	stubbed := func(command string) Options {
		options := given("size")
		options.Stubs = map[string]string{AllPods: command}
		return options
	}
	good := argo("Workflow", "w", leaf)
	for name, c := range map[string]struct {
		options Options
		texts   []string
		// want is a part of each problem.
		want    []string
		refused bool
	}{
		"a template that nothing calls": {Options{}, []string{good, argo("WorkflowTemplate", "t", broken)}, []string{"no-such"}, true},
		"another schedule":              {Options{}, []string{good, strings.Replace(cron("c", leaf), "0 0", "0 99", 1)}, []string{"malformed"}, true},
		"its own schedule":              {Options{}, []string{strings.Replace(cron("c", leaf), "0 0", "0 99", 1)}, []string{"malformed"}, true},
		"a fault in a workflowSpec": {Options{}, []string{cron("c", "\n    entrypoint: main\n    onExit: gone\n    templates: [{name: main, suspend: {}}]")},
			[]string{"file.yaml:9:5:"}, true},
		"a template with no name yet": {Options{}, []string{strings.Replace(argo("WorkflowTemplate", "t-", leaf), "{name: t-", "{generateName: t-", 1)}, nil, false},
		"a value that -p gives":       {given("size"), []string{cron("c", saying("{{workflow.parameters.size}}"))}, nil, false},
		"a misspelt parameter": {given("size", "szie"), []string{cron("c", saying("{{workflow.parameters.size}}"))},
			[]string{`nothing uses the parameter "szie"; did you mean "size"?`}, false},
		"a parameter that is only declared": {given("size"),
			[]string{argo("Workflow", "w", saying("a")), argo("WorkflowTemplate", "unrelated", saying("{{workflow.parameters.size}}"))},
			[]string{`nothing uses the parameter "size"`}, false},
		"an expression":      {given("size"), []string{argo("Workflow", "w", saying("{{=workflow.parameters['size']}}"))}, nil, false},
		"all the parameters": {given("size", "other"), []string{argo("Workflow", "w", saying("{{workflow.parameters.json}}"))}, nil, false},
		"the entrypoint's input": {given("size"),
			[]string{argo("WorkflowTemplate", "t", strings.Replace(leaf, "name: main,", "name: main, inputs: {parameters: [{name: size}]},", 1))}, nil, false},
		"a called template": {given("size"),
			[]string{argo("Workflow", "w", calling("t")), argo("WorkflowTemplate", "t", saying("{{workflow.parameters.size}}"))}, nil, false},
		"a stubbed template": {stubbed(""), []string{argo("Workflow", "w", saying("{{workflow.parameters.size}}"))}, nil, false},
		"a stub's command":   {stubbed("echo {{workflow.parameters.size}}"), []string{argo("Workflow", "w", saying("a"))}, nil, false},
		"a fault that a stub hides": {stubbed(""), []string{argo("Workflow", "w", saying("{{workflow.parameters.size}} {{inputs.parameters.x}}"))},
			[]string{"without --stub the workflow is refused"}, false},
	} {
		s, err := submit(t, c.options, c.texts...)
		if err != nil {
			t.Fatal(name, err)
		}
		got := s.Lint()
		if len(got) != len(c.want) || got.Failed() != c.refused {
			t.Errorf("%s: got %v; want %q", name, got, c.want)
			continue
		}
		for i, want := range c.want {
			if !strings.Contains(got[i].String(), want) {
				t.Errorf("%s: got %v; want %q", name, got[i], want)
			}
		}
	}
}
