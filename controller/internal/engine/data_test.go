package engine_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

// withDefault is a template whose output has a default.
const withDefault = `templates: [{name: t, container: {image: i, command: [c]}, outputs: {parameters: [{name: out, valueFrom: {path: /o, default: fallback}}]}}]`

func TestLoops(t *testing.T) {
	runChains(t, map[string]chain{
		"names and values of items": {
			[]string{`a, say({{item}})!, withParam: '["f(x)", 9007199254740993, true, {"b": "<", "a": [1, 2]}, [1, "s"]]'`}, ``,
			`a(0:fx) say = f(x) | a(1:9007199254740993) Succeeded | a(2:true) say = true | a(3:a:[1,2],b:<) say = {"a":[1,2],"b":"\u003c"}`,
		},
		"a field keeps its characters": {[]string{`a, say({{item.k}})!, withItems: [{k: 'a"b\c'}]`}, ``, `a(0:k:a\"b\\c) say = a"b\c`},
		"a guard on a field":           {[]string{`a, say({{='z' in item ? item.z : 'none'}})!, withParam: '[{"z": 1}, {"k": 2}]'`}, ``, `a(0:z:1) say = 1 | a(1:k:2) say = none`},
		"sequences": {
			[]string{`a, template: ok, withSequence: {start: 2, end: 1, format: "n%02d"}`, `b, template: ok, withSequence: {count: 0}`}, ``,
			`a(0:n02) Succeeded | a(1:n01) Succeeded | b Skipped | b message = Skipped, empty params`,
		},
		"a billion items are refused": {[]string{`a, template: ok, withSequence: {count: "{{=1000000 * 1000}}"}`}, ``, `* pods =`},
		"when is decided for each item": {
			[]string{`a, template: ok, withParam: '[{"k": "x"}, {"k": "z"}]', when: "'{{item.k}}' == 'x'"`}, ``,
			`a(0:k:x) Succeeded | a(1:k:z) message = when ''z' == 'x'' evaluated false`,
		},
		"a false when leaves the list of a skipped step alone": {
			[]string{`a, template: job, when: "false"`, `b, template: ok, when: "false", withParam: "{{S.a.outputs.parameters.out}}"`}, ``, `* Succeeded | b Skipped`,
		},
		"outputs are gathered in order": {
			[]string{
				`a, template: job, withItems: [3, 1], arguments: {parameters: [{name: say, value: "{{item}}"}, {name: do, value: "sleep {{item}}"}]}`,
				`b, say({{S.a.outputs.result}} {{S.a.outputs.parameters}} {{S.a.outputs.parameters.out}} {{S.a.status}})!`,
			}, `retryStrategy: {limit: 1}`, `b say = [3,1] [{"out":"3"},{"out":"1"}] ["3","1"] Succeeded`,
		},
		"objects are embedded with their digits": {
			[]string{`a, say({{item}})!, withParam: '[{"n": 9007199254740993}]'`, `b, say({{S.a.outputs.parameters.out}})!`}, ``, `b say = [{"n":9007199254740993}]`,
		},
		"empty text is an empty list": {[]string{`a, say()!`, `b, template: fail, withParam: "{{S.a.outputs.result}}"`}, ``, `* Succeeded | b Skipped`},
		"a result that is not JSON":   {[]string{`a, say(word)!, withItems: [1]`, `b, say({{S.a.outputs.result}})!`}, ``, `* pods = x`},
		"an empty loop gives empty lists": {
			[]string{`a, template: job, withParam: "[]"`, `b, say({{S.a.outputs.result}}{{S.a.outputs.parameters.out}})!`}, ``, `b say = [][]`,
		},
		"skipped items give the default": {
			[]string{`a, template: t, withItems: [1, 2], when: "{{item}} == 3"`, `b, say({{S.a.outputs.parameters.out}} {{S.a.outputs.result}})!`}, withDefault, `b say = fallback []`,
		},
		"an inline template sees the item": {
			[]string{`a, withItems: [fail], inline: {container: {image: i, command: [c], env: [{name: DO, value: "{{item}}"}]}}`}, ``, `a(0:fail) Failed`,
		},
	})
}

func TestReferences(t *testing.T) {
	runChains(t, map[string]chain{
		"a retried step gives its last attempt": {[]string{`a, template: flaky`, `b, say({{S.a.exitCode}} {{S.a.hostNodeName}} {{S.a.startedAt}})!`}, ``, `b say = 0 host-1 2030-01-02T03:04:06Z`},
		"a skipped step gives its default":      {[]string{`a, template: t, when: "false"`, `b, say({{S.a.outputs.parameters.out}})!`}, withDefault, `b say = fallback`},
		"or else the input's default applies":   {[]string{`a, template: job, when: "false"`, `b, say({{S.a.outputs.parameters.out}})!`}, ``, `b say = nothing`},
		"or an expression's": {
			[]string{`a, template: job, when: "false"`, `b, say({{=S.a.outputs.parameters.out ?? 'x'}}{{=S.a.status == 'Skipped' ? 'z' : S.a.outputs.result}})!`}, ``, `b say = xz`,
		},
		"a false when leaves the arguments alone": {[]string{`a, say({{=fromJSON('').x}})!, when: "1 == 2"`}, ``, `* Succeeded | a Skipped`},
		"an output that never came is not waited for": {
			[]string{`a, template: t, continueOn: {failed: true}`, `b, say({{S.a.outputs.parameters.out}})!`},
			`templates: [{name: t, steps: [[{name: s, template: fail}]], outputs: {parameters: [{name: out, valueFrom: {parameter: "{{steps.s.outputs.result}}"}}]}}]`,
			`* pods = x | * progress = 0/1`,
		},
		"a template's outputs": {
			[]string{`a, say(v)!`, `b, template: job, when: "false"`},
			`main: {outputs: {parameters: [{name: p, globalName: g, valueFrom: {parameter: "{{S.a.outputs.result}}"}}, {name: e, valueFrom: {expression: "S.a.exitCode + '!'"}},
			  {name: d, valueFrom: {parameter: "{{S.b.outputs.parameters.out}}", default: none}}]}}`,
			`w p = v | w e = 0! | w d = none | * g = v`,
		},
		"the workflow's variables": {
			[]string{`a, say({{workflow.name}} {{workflow.namespace}} {{workflow.mainEntrypoint}} {{workflow.creationTimestamp.Y}} {{workflow.labels.k}} {{=workflow.parameters.p}} {{workflow.status}})!`},
			"arguments: {parameters: [{name: p, value: 'of-{{workflow.uid}}'}]}\nworkflowMetadata: {labelsFrom: {k: {expression: workflow.parameters.p}}}",
			`a say = w ns main 2030 of-uid of-uid Running`,
		},
	})
}

func TestOutputsThatNeverCome(t *testing.T) {
	failing := func(from string) string {
		return `templates: [{name: t, steps: [[{name: s, template: fail}]], outputs: {parameters: [{name: out, valueFrom: {parameter: "{{steps.s.outputs.result}}"` + from + `}}]}}]`
	}
	const excused, skipped = `a, template: t, continueOn: {failed: true}`, `a, template: job, when: "false"`
	runChains(t, map[string]chain{
		"a failed step gives its default":       {[]string{excused, `b, say({{S.a.outputs.parameters.out}})!`}, failing(`, default: d`), `* Succeeded | b say = d`},
		"unless the author has another in mind": {[]string{excused, `b, say({{=S.a.outputs.parameters.out ?? 'x'}})!`}, failing(`, default: d`), `b say = x`},
		"an inline template does not run without one": {
			[]string{excused, `b, inline: {container: {image: i, command: [c, "{{S.a.outputs.parameters.out}}"]}}`}, failing(``),
			`b Error | b message ~ a.outputs.parameters.out}} | * pods = x`,
		},
		"a hook gets nothing in its place": {
			[]string{`a, template: t, hooks: {exit: {say([{{S.a.outputs.parameters.out}}] {{S.a.status}})!}}`}, failing(``),
			`a.onExit say = [] Failed`,
		},
		"a skipped step's is nil throughout an expression": {
			[]string{skipped, `b, say({{=filter([S.a.outputs.parameters.out, 'x'], # != nil)}} {{=get(S.a.outputs.parameters, 'out') ?? 'z'}})!`}, ``, `b say = ["x"] z`,
		},
		"but is not text": {[]string{skipped, `b, say({{=S.a.outputs.parameters.out}})!`}, ``, `* pods = | * progress = 0/0`},
	})
	start(t, `dag: {tasks: [{name: a, template: ok}, {name: l, template: job, depends: a.Failed, withItems: [1]},
	  {name: z, depends: l.Omitted, say(all: {{tasks.l.outputs.result}})!}]}`).settle().expect(`z say = all: []`)
}

func TestNamesFromTags(t *testing.T) {
	const parameters = `arguments: {parameters: [{name: p, value: say}]}`
	runChains(t, map[string]chain{
		"of an argument": {[]string{`a, template: job, arguments: {parameters: [{name: "{{workflow.parameters.p}}", value: v}]}`}, parameters, `a say = v`},
		"of a step":      {[]string{`"do-{{workflow.parameters.p}}", say(v)!`, `b, say({{S.do-say.outputs.result}})!`}, parameters, `do-say Succeeded | b say = v`},
	})
	start(t, parameters+`
steps: [[{name: say, template: ok}, {name: "{{workflow.parameters.p}}", template: fail}]]`).settle().
		expect(`* Error | * message ~ step name 'say' is not unique | * pods =`)
}

func TestAuthorsTagsAreResolvedLate(t *testing.T) {
	const retried = `{name: u, retryStrategy: {limit: 1}, inputs: {parameters: [{name: p}]}, container: {image: i, command: [c]}}`
	runScenarios(t, map[string]scenario{
		"in an argument": {`{retryStrategy: {limit: 1}, entrypoint: job, arguments: {parameters: [{name: say, value: "{{retries}} {{pod.name}}"}]}}`, `w say = {{retries}} {{pod.name}} | w(0) out ~ 0 w-job-`},
		"in a default": {
			`{entrypoint: t, templates: [{name: t, inputs: {parameters: [{name: a, default: "{{inputs.parameters.b}} {{pod.name}}"}, {name: b, default: x}]}, container: {image: i, command: [c]}}]}`,
			`w a = x w`,
		},
		"through a template": {
			`{steps: [[{name: a, template: t, arguments: {parameters: [{name: p, value: "{{retries}}"}]}}]],
			  templates: [{name: t, inputs: {parameters: [{name: p}]}, steps: [[{name: b, template: u, arguments: {parameters: [{name: p, value: "{{inputs.parameters.p}}"}]}}]]},
			  ` + retried + `]}`,
			`a p = {{retries}} | b(0) p = 0`,
		},
		"in items": {
			`{steps: [[{name: a, template: u, arguments: {parameters: [{name: p, value: "{{item}}"}]}, withItems: ["{{workflow.name}}", "{{retries}}"]}]], templates: [` + retried + `]}`,
			`a(0:w) p = w | a(1:{{retries}})(0) p = 0`,
		},
		"an item, by the loop that reads the input": {
			`{steps: [[{name: a, template: t, arguments: {parameters: [{name: p, value: "p{{item}}"}]}}]], templates: [{name: t,
			  inputs: {parameters: [{name: p}, {name: q, default: "q{{item}}"}]}, steps: [[{name: b, say({{inputs.parameters.p}} {{inputs.parameters.q}})!, withItems: [1]}]]}]}`,
			`a p = p{{item}} | b(0:1) say = p1 q1`,
		},
		"a step, by a later one that reads the input": {
			`{steps: [[{name: a, template: t}]], templates: [{name: t, inputs: {parameters: [{name: p, default: "{{steps.b.outputs.result}}"}]},
			  steps: [[{name: b, say(v)!}], [{name: c, say({{inputs.parameters.p}})!}]]}]}`,
			`c say = v`,
		},
		"a global output, once it is set": {
			`{arguments: {parameters: [{name: p, value: "{{workflow.outputs.parameters.g}}"}]}, main: {inputs: {parameters: [{name: p}]}},
			  steps: [[{name: a, template: t}], [{name: b, template: ok, withParam: "{{inputs.parameters.p}}", when: "'{{inputs.parameters.p}}' == '[1]'"}]],
			  templates: [{name: t, container: {image: i, command: [c]}, outputs: {parameters: [{name: o, globalName: g, value: "[1]"}]}}]}`,
			`b(0:1) Succeeded`,
		},
		"a parameter that names itself": {`{entrypoint: job, arguments: {parameters: [{name: say, value: "x{{workflow.parameters.say}}"}]}}`, `* Succeeded`},
	})
}

func TestValuesAreData(t *testing.T) {
	const tags = `{{workflow.name}}{{pod.name}}{{retries}}{{=1+1}}{{item}}{{steps.inner.id}}`
	rest := `retryStrategy: {limit: 1}
templates: [{name: t, inputs: {parameters: [{name: p}]}, steps: [[{name: inner, say({{inputs.parameters.p}})!}]]}]`
	calls := []string{
		`a, template: job, arguments: {parameters: [{name: say, valueFrom: {configMapKeyRef: {name: cm, key: k}}}]}`,
		`b, template: t, arguments: {parameters: [{name: p, value: "{{S.a.outputs.result}}"}]}`,
		`c, say({{item}})!, withParam: '["{{S.a.outputs.parameters.out}}"]'`,
	}
	inBoth(t, rest, calls, func(w *world) {
		w.offerConfigMap("cm", "Parameter", tags).settle().expect(`a out = ` + tags + ` | inner out = ` + tags + ` | c(0:` + tags + `) out = ` + tags)
	})
}

func (w *world) offerConfigMap(name, label, value string) *world {
	w.answers[engine.Need{Kind: engine.NeedConfigMap, Name: name}] = engine.Answer{ConfigMap: &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{api.LabelConfigMapType: label}}, Data: map[string]string{"k": value},
	}}
	return w
}

func TestConfigMapParameters(t *testing.T) {
	global := func(from string) *world {
		return start(t, `{entrypoint: job, arguments: {parameters: [{name: say, valueFrom: `+from+`}]}}`)
	}
	global(`{configMapKeyRef: {name: "{{workflow.name}}", key: k}}`).offerConfigMap("w", "Parameter", "v").settle().expect(`w out = v`)
	global(`{configMapKeyRef: {name: cm, key: k}}`).offerConfigMap("cm", "", "secret").settle().expect(`* Failed | * message ~ lacks the label`)
	global(`{configMapKeyRef: {name: cm, key: k}, default: d}`).settle().expect(`w out = d`)

	w := start(t, `steps: [[{name: a, template: job, arguments: {parameters: [{name: say, valueFrom: {configMapKeyRef: {name: cm, key: k}}}]}}]]`)
	w.answers[engine.Need{Kind: engine.NeedConfigMap, Name: "cm"}] = engine.Answer{Err: "timed out"}
	w.settle().settle().expect(`* Running | * message ~ ConfigMap cm: timed out | a absent`)
	if w.commits != 1 {
		t.Errorf("trying again cost %d commits", w.commits-1)
	}
	w.offerConfigMap("cm", "Parameter", "v").reach("a", api.Pending).expect(`* message = | a say = v`)
}

func TestSharedTemplatesAreFrozen(t *testing.T) {
	w := start(t, `steps: [[{name: a, templateRef: {name: lib, template: outer}}], [{name: b, templateRef: {name: lib, template: leaf}, when: "false"}],
	  [{name: c, say({{steps.b.outputs.parameters.out}})!}]]`)
	var spec any
	parse(t, `templates: [{name: outer, steps: [[{name: in, template: leaf}]]},
	  {name: leaf, container: {image: i, command: [c]}, outputs: {parameters: [{name: out, valueFrom: {path: /o, default: d}}]}}]`, &spec)
	need := engine.Need{Kind: engine.NeedTemplate, Name: "lib"}
	w.answers[need] = engine.Answer{Template: &api.WorkflowTemplate{ObjectMeta: metav1.ObjectMeta{Name: "lib"}, Spec: encode(t, spec)}}
	w.reach("in", api.Pending)
	delete(w.answers, need)
	w.settle().expect(`* Succeeded | a scope = local/w | in scope = namespaced/lib | c say = d`)
}

func TestRandomValuesDifferBetweenNodes(t *testing.T) {
	w := start(t, `steps: [[{name: a, say({{=sprig.uuidv4()}})!, withItems: [1, 2]}]]`).settle()
	if a, b := w.field("a(0:1)", "say"), w.field("a(1:2)", "say"); a == b || len(a) != 36 {
		t.Errorf("got %q and %q", a, b)
	}
}
