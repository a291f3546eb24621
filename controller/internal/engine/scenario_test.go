package engine_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
)

// stock holds the templates that every scenario can call. A pod does what DO says.
const stock = `
- {name: ok, container: {image: i, command: [c]}}
- {name: fail, container: {image: i, command: [c], env: [{name: DO, value: fail}]}}
- {name: slow, container: {image: i, command: [c], env: [{name: DO, value: sleep 100}]}}
- {name: server, daemon: true, container: {image: i, command: [c], env: [{name: DO, value: serve}]}}
- {name: pause, suspend: {}}
- name: flaky
  retryStrategy: {limit: 2}
  container: {image: i, command: [c], env: [{name: DO, value: "{{=retries == '0' ? 'fail' : 'ok'}}"}]}
- name: job
  inputs: {parameters: [{name: say, default: nothing}, {name: do, default: ok}]}
  outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
  container:
    image: i
    command: [c]
    env: [{name: DO, value: "{{inputs.parameters.do}}"}, {name: SAY, value: "{{inputs.parameters.say}}"}]
`

// shorthand keeps a call of job to one line: say(TEXT) and do(TEXT) end at ")!".
var shorthand = strings.NewReplacer(
	"say(", `template: job, arguments: {parameters: [{name: say, value: "`,
	"do(", `template: job, arguments: {parameters: [{name: do, value: "`,
	")!", `"}]}`,
	"\t", " ",
)

func parse(t testing.TB, text string, into any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(shorthand.Replace(text)), into); err != nil {
		t.Fatal(err)
	}
}

// start makes a workflow named w. The text is its spec; steps or dag there stand for the template main.
func start(t testing.TB, text string) *world {
	t.Helper()
	var spec map[string]any
	var templates []any
	parse(t, text, &spec)
	parse(t, stock, &templates)
	main, _ := spec["main"].(map[string]any)
	if main == nil {
		main = map[string]any{}
	}
	for _, body := range []string{"steps", "dag"} {
		if spec[body] != nil {
			main[body] = spec[body]
		}
		delete(spec, body)
	}
	if delete(spec, "main"); len(main) > 0 {
		main["name"], spec["entrypoint"] = "main", "main"
		templates = append(templates, main)
	}
	own, _ := spec["templates"].([]any)
	spec["templates"] = append(templates, own...)
	return newWorld(t, encode(t, map[string]any{"metadata": map[string]any{"name": "w"}, "spec": spec}))
}

// expect checks facts, one a line or separated by " | ". Each is "NODE PHASE", "NODE absent",
// or "NODE FIELD = VALUE", where "~" in place of "=" asks for a part. The node "*" is the workflow.
func (w *world) expect(facts string) *world {
	w.t.Helper()
	for fact := range strings.Lines(strings.ReplaceAll(facts, " | ", "\n")) {
		words := strings.SplitN(strings.TrimSpace(fact), " ", 4)
		switch len(words) {
		case 1:
			continue
		case 2:
			words = []string{words[0], "phase", "=", words[1]}
		case 3:
			words = append(words, "")
		}
		if got := w.field(words[0], words[1]); got != words[3] && (words[2] != "~" || !strings.Contains(got, words[3])) {
			w.t.Fatalf("want %s, got %q:\n%s", strings.TrimSpace(fact), got, w.tree())
		}
	}
	return w
}

func (w *world) field(name, field string) string {
	status := w.wf().Status
	n := &api.Node{Phase: status.Phase, Message: status.Message, Progress: status.Progress, Outputs: status.Outputs}
	if name != "*" {
		if n = w.node(name); n == nil {
			return "absent"
		}
	}
	names := func(ids []string) string {
		var found []string
		for _, id := range ids {
			found = append(found, status.Nodes[id].DisplayName)
		}
		return strings.Join(found, " ")
	}
	fields := map[string]string{
		"phase": string(n.Phase), "type": string(n.Type), "message": n.Message, "progress": n.Progress, "scope": n.TemplateScope,
		"children": names(n.Children), "outbound": names(n.OutboundNodes), "pods": "",
	}
	for _, p := range w.started {
		if p.nodeName == n.Name || name == "*" {
			fields["pods"] += "x"
		}
	}
	var parameters []api.Parameter
	if n.Inputs != nil {
		parameters = n.Inputs.Parameters
	}
	if n.Outputs != nil {
		parameters = append(parameters[:len(parameters):len(parameters)], n.Outputs.Parameters...)
	}
	for _, parameter := range parameters {
		if parameter.Value != nil {
			fields[parameter.Name] = string(*parameter.Value)
		}
	}
	if value, ok := fields[field]; ok {
		return value
	}
	return "absent"
}

// scenario is a workflow that ends by itself, and how.
type scenario struct{ spec, want string }

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) { start(t, s.spec).settle().expect(s.want) })
	}
}

// inBoth runs a test on a chain of calls, as steps and as a DAG. Each call is the inside
// of a YAML map that starts with its name; "S." in it stands for "steps." or "tasks.".
func inBoth(t *testing.T, rest string, calls []string, test func(*world)) {
	var steps, tasks []string
	previous := ""
	for _, call := range calls {
		steps = append(steps, "[{name: "+call+"}]")
		tasks = append(tasks, "{name: "+call+", dependencies: ["+previous+"]}")
		previous, _, _ = strings.Cut(call, ",")
	}
	for root, body := range map[string]string{
		"steps": "steps: [" + strings.Join(steps, ",") + "]",
		"tasks": "dag: {tasks: [" + strings.Join(tasks, ",") + "]}",
	} {
		t.Run(root, func(t *testing.T) { test(start(t, strings.ReplaceAll(body+"\n"+rest, "S.", root+"."))) })
	}
}

// chain is a scenario that must end alike as steps and as a DAG.
type chain struct {
	calls      []string
	rest, want string
}

func runChains(t *testing.T, chains map[string]chain) {
	for name, c := range chains {
		t.Run(name, func(t *testing.T) { inBoth(t, c.rest, c.calls, func(w *world) { w.settle().expect(c.want) }) })
	}
}
