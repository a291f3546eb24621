package offline

import (
	"strings"
	"testing"
)

// nested has a path through a retried template and a loop, and hooks at each level.
var nested = workflowOf("onExit: bye, hooks: {running: {template: pod, expression: workflow.status == 'Failed'}}",
	`{name: main, steps: [[{name: train, template: train, hooks: {exit: {template: pod}}}],
		[{name: ship, template: ship, when: 'false', hooks: {alert: {template: bye, expression: 'false'}}}]]}`,
	`{name: train, retryStrategy: {limit: 1}, dag: {tasks: [
		{name: fit, template: fit, withItems: [a, b], arguments: {parameters: [{name: fold, value: "{{item}}"}]}},
		{name: use, template: use, depends: fit}]}}`,
	podNamed("fit", "retryStrategy: {limit: 1}, inputs: {parameters: [{name: fold}]}, outputs: {parameters: [{name: loss, valueFrom: {path: /l}}]}"),
	podNamed("use", "volumes: [{name: scratch, emptyDir: {}}]"),
	"{name: ship, steps: [[{name: push, template: pod}]]}",
	"{name: bye, steps: [[{name: page, template: pod}]]}")

func TestAPathMayLeaveOutAttemptsAndItems(t *testing.T) {
	tryRows(t, nested, []row{
		{"expect: {nodes: {train.use: Succeeded, 'train(0).use': Succeeded, 'train.fit(1:b)': Succeeded, 'train.fit(1:b)(0)': Succeeded}}"},
		{"expect: {nodes: {train.use: Failed}}", "train(0).use: expected Failed, got Succeeded"},
		{"expect: {nodes: {train.usee: Failed}}", `did you mean "train.use"?`},
		{"expect: {order: [train.fit, train.use, onExit.page]}"},
		{"steps: [{name: train.use, exitCode: 1, times: 1}], expect: {counts: {train.use: 2, train.fit: 4, 'train.fit(0:a)': 2, 'train(1).use': 1}}"},
		{"steps: [{name: 'train.fit(1:b)', attempt: 0, exitCode: 1}], expect: {counts: {'fit(1:b)': 2, 'fit(*:a)': 1}}"},
		{"steps: [{name: use.train}]", "these did: train(0).fit(0:a)(0), "},
		{"expect: {counts: {train.onExit: 1, onExit: 1, w.onExit: 1, onExit.page: 1}}"},
	})
}

func TestANameForWhatDidNotRunMustBeInTheFiles(t *testing.T) {
	var rows []row
	for _, name := range strings.Fields(`ship ship.push ship.* *.push ship.hooks.alert ship.hooks.alert.page hooks.running w.hooks.running
		fit(2:c) fit(*:c) fit(0:a)(1) train(1).use train.fit(*:c)`) {
		rows = append(rows, row{"expect: {neverRan: ['" + name + "']}"})
	}
	for _, name := range strings.Fields("ship.pull push.ship train.push ship.onExit hooks.other shop.* pod(0)") {
		rows = append(rows, row{"expect: {neverRan: ['" + name + "']}", "bad the files have no"})
	}
	tryRows(t, nested, append(rows,
		row{"expect: {neverRan: ['fit(b)']}", "bad an item is written as in fit(1:b)"},
		row{"expect: {counts: {'': 0}}", `bad the files have no template or step ""`},
		row{"expect: {peakParallelism: {train: 0}}", "bad train has no pod of its own"},
		row{"expect: {peakParallelism: {push: 0, fit: 2}}"},
		row{"expect: {outputs: {los: null}}", `bad the files have no output parameter "los"; did you mean "loss"?`},
		row{"expect: {nodes: {use: {inputs: {flod: null}, outputs: {loss: null}}}}", `bad the files have no input parameter "flod"`},
	))
	const defaults = "configMaps: {workflow-controller-configmap: {workflowDefaults: {spec: {onExit: pod}}}}, "
	tryRows(t, workflowOf("", podNamed("main", "")), []row{{defaults + "expect: {counts: {onExit: 1}}"}})
}

func TestTheNameOfALoopedTaskReachesItsItems(t *testing.T) {
	tryRows(t, nested, []row{
		{"expect: {nodes: {fit: {phase: Succeeded, outputs: {loss: 1}, container: {image: i}}}}"},
		{"expect: {nodes: {fit: {inputs: {fold: a}}}}", `train(0).fit(1:b): expected "a", got "b"`},
		{"expect: {nodes: {fit: {outputs: {loss: null}}}}", "fit(0:a): expected nothing", "fit(1:b): expected nothing"},
		{"steps: [{item: b, exitCode: 1}], expect: {phase: Failed, nodes: {fit: Failed}}"},
	})
}

func TestEmptyValuesInAPod(t *testing.T) {
	with := func(part string) string { return "expect: {nodes: {use: {pod: {spec: {" + part + "}}}}}" }
	tryRows(t, nested, []row{
		{with("hostNetwork: false, affinity: null, volumes: [{name: scratch, emptyDir: {}}]")},
		{with("hostNetwork: true"), "expected true, got nothing"},
		{with("automountServiceAccountToken: false"), "expected false, got nothing"},
		{with("affinity: {nodeAffinity: {}}"), "affinity.nodeAffinity: train(0).use: expected {}, got nothing"},
	})
}

func TestAnOrderNeedsWholeSeconds(t *testing.T) {
	const order = "expect: {order: ['fit(0:a)', 'fit(1:b)']}"
	tryRows(t, nested, []row{
		{"steps: [{name: fit, duration: 1}], " + order, "but it started 1s before that"},
		{"steps: [{name: fit, duration: 0}], " + order, "bad steps[0].duration: a test that expects an order needs whole seconds"},
		{"steps: [{name: fit, duration: 1500ms, pending: 1ms}], " + order, "bad steps[0].duration", "steps[0].pending"},
		{"steps: [{name: fit, duration: 0}]"},
	})
}

func TestActionsOnLoops(t *testing.T) {
	const ask, loop = "{name: ask, suspend: {}}", "{name: ask, template: ask, withItems: [a, b]}"
	for _, main := range []string{"steps: [[" + loop + "]]", "dag: {tasks: [" + loop + "]}"} {
		tryRows(t, workflowOf("", "{name: main, "+main+"}", ask), []row{
			{"actions: [{do: resume, node: ask}]"},
			{"actions: [{do: resume, node: 'ask(*)'}]"},
			{"actions: [{do: resume, node: 'ask(1:b)'}], expect: {phase: Running, nodes: {'ask(0:a)': Running, 'ask(1:b)': Succeeded}}"},
			{"actions: [{do: stop, node: ask}], expect: {phase: Failed, nodes: {'ask(*)': Failed}}"},
			{"actions: [{do: resume, node: aks}], expect: {phase: Running}", `never came: there is no node "aks"`},
			{"actions: [{do: resume, workflow: other}], expect: {phase: Running}", `never came: there is no workflow "other"`},
			{"actions: [{do: resume}, {do: retry, node: 'ask(*)'}]", "names 2 nodes"},
		})
	}
}

func TestWhatARetryRunsAgainIsCounted(t *testing.T) {
	tryRows(t, workflowOf("", "{name: main, steps: [[{name: build, template: pod}], [{name: ask, template: ask}], [{name: sub, template: sub}]]}",
		"{name: ask, suspend: {}}", "{name: sub, steps: [[{name: deploy, template: pod}]]}"), []row{
		{"actions: [{do: resume}, {do: retry, node: build}, {do: resume}], expect: {counts: {main: 1, build: 2, ask: 2, sub: 2, deploy: 2}}"},
		{"steps: [{name: deploy, exitCode: 1, times: 1}], actions: [{do: resume}, {do: retry}], expect: {counts: {ask: 1, sub: 1, deploy: 2}}"},
	})
}

func TestAParameterMustBeOneOfTheWorkflows(t *testing.T) {
	objects := workflowOf("onExit: bye, arguments: {parameters: [{name: environment, value: dev}]}",
		`{name: main, inputs: {parameters: [{name: size, value: s}]},
		  steps: [[{name: fit, template: fit, arguments: {parameters: [{name: fold, value: "{{=workflow.parameters['n-folds']}}"}]}}]]}`,
		podNamed("fit", "inputs: {parameters: [{name: fold}]}"), podNamed("bye", "inputs: {parameters: [{name: to, value: all}]}"))
	other := object("Workflow", "other", specOf("arguments: {parameters: [{name: region, value: eu}]}", podNamed("main", "")))
	rows := []row{{"from: w, parameters: {environment: a, size: b, n-folds: 3, to: me}"}}
	for _, name := range strings.Fields("env fit fold n-fold region") {
		rows = append(rows, row{"from: w, parameters: {n-folds: 3, " + name + ": x}", `bad nothing uses the parameter "` + name + `"`})
	}
	tryRows(t, objects+other, rows)
}

func TestACronWorkflowsNameStandsForItsWorkflows(t *testing.T) {
	tryRows(t, cronOf("schedules: ['0 * * * *']", podNamed("main", "")), []row{
		{"steps: [{workflow: c, duration: 1h}], actions: [{do: stop, workflow: c}], expect: {phase: Failed, nodes: {c: Failed}}"},
	})
	tryRows(t, cronOf("schedules: ['0 * * * *'], suspend: true", podNamed("main", "")), []row{
		{"expect: {schedule: [], neverRan: [main]}"},
		{"expect: {schedule: [], counts: {main: 1}}", "expect: it says how a workflow is to come out, and none has started"},
	})
}

func BenchmarkAFanOut(b *testing.B) {
	for _, count := range []string{"1000", "8000"} {
		objects := workflowOf("", "{name: main, steps: [[{name: a, template: pod}], [{name: b, template: pod, withSequence: {count: '"+count+"'}}]]}")
		b.Run(count, func(b *testing.B) {
			for b.Loop() {
				if r := runSpec(objects, "expect: {order: [a, b], nodes: {b: {duration: 1, container: {image: i}}}}"); r.Problems != nil {
					b.Fatal(r.Problems)
				}
			}
		})
	}
}
