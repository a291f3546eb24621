package engine_test

import (
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func TestSteps(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"edges and progress": {
			`steps: [[{name: a, template: ok}], [{name: b, template: ok}, {name: c, template: ok}], [{name: d, template: ok}]]`,
			`* Succeeded | * progress = 4/4 | w children = [0] | a children = [1] | [1] children = b c | c children = [2]
			w outbound = d | [1] progress = 3/3 | a scope = local/w`,
		},
		"a failure waits for its group and stops the next": {
			`steps: [[{name: a, template: fail}, {name: b, template: slow}], [{name: c, template: ok}]]`,
			`* Failed | * message ~ child 'w- | b Succeeded | [0] Failed | [1] absent | w outbound = a b | * progress = 1/2`,
		},
		"continueOn covers only its own phase": {
			`steps: [[{name: a, template: fail, continueOn: {failed: true}}], [{name: b, template: fail, continueOn: {error: true}}], [{name: c, template: ok}]]`,
			`* Failed | [0] Succeeded | a Failed | b Failed | c absent`,
		},
		"an empty group links to the next": {`steps: [[], [{name: a, template: ok}]]`, `* Succeeded | [0] children = [1]`},
		"a bad reference starts nothing beside it": {
			`steps: [[{name: a, template: job, when: "false"}], [{name: b, template: ok}, {name: c, say(x{{steps.a.outputs.parameters.out}})!}]]`,
			`* Failed | [1] Error | * message ~ failed to resolve references | b absent`,
		},
		"recursion ends at its limit": {`steps: [[{name: again, template: main}]]`, `* Failed`},
		"a display name": {
			`{steps: [[{name: a, template: named}]], templates: [{name: named, annotations: {workflows.argoproj.io/display-name: "of-{{workflow.name}}"}, suspend: {duration: "0"}}]}`,
			`of-w Succeeded`,
		},
	})
}

func TestDAG(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"a diamond counts each pod once": {
			`dag: {tasks: [{name: a, template: ok}, {name: b, template: ok, depends: a}, {name: c, template: ok, depends: a}, {name: d, template: ok, depends: b && c}]}`,
			`* Succeeded | w children = a | a children = b c | b children = d | w outbound = d | w progress = 4/4`,
		},
		"only targets and their ancestors run": {
			`{arguments: {parameters: [{name: t, value: b}]}, dag: {target: "{{workflow.parameters.t}}", tasks: [{name: a, template: ok}, {name: b, template: ok, depends: a}, {name: c, template: fail}]}}`,
			`* Succeeded | a Succeeded | c absent`,
		},
		"a handler mends a failure": {
			`dag: {tasks: [{name: a, template: fail}, {name: b, template: ok, depends: a.Failed}]}`, `* Succeeded`,
		},
		"an omitted target inherits a failure, and other branches go on": {
			`dag: {tasks: [{name: a, template: fail}, {name: b, template: ok, depends: a}, {name: c, template: slow}, {name: d, template: ok, depends: c}]}`,
			`* Failed | * message = | b Omitted | d Succeeded`,
		},
		"continueOn does not excuse an upstream failure": {
			`dag: {tasks: [{name: a, template: fail}, {name: b, template: ok, dependencies: [a], continueOn: {failed: true}}]}`, `* Failed | b Omitted`,
		},
		"omission passes down": {
			`dag: {tasks: [{name: a, template: ok}, {name: b, template: ok, depends: a.Failed}, {name: c, template: ok, depends: b}, {name: d, template: ok, depends: c.Omitted}]}`,
			`* Succeeded | c Omitted | d Succeeded`,
		},
		"results of a loop": {
			`dag: {tasks: [{name: a, do({{item}})!, withItems: [ok, fail]}, {name: b, template: ok, depends: a.AnySucceeded}, {name: c, template: ok, depends: a.AllFailed}]}`,
			`a Failed | a type = TaskGroup | b Succeeded | c Omitted | a(1:fail) children = b c`,
		},
		"an output that cannot be computed is an error": {
			`{dag: {tasks: [{name: a, template: t}, {name: b, template: ok, depends: a}]},
			  templates: [{name: t, steps: [[{name: s, say(x)!}]], outputs: {parameters: [{name: count, valueFrom: {expression: asInt(steps.s.outputs.parameters.out)}}]}}]}`,
			`* Error | a Error | a message ~ task 'w.a' errored | b Omitted`,
		},
	})
}

func TestFailFast(t *testing.T) {
	const oneByOne = `main: {parallelism: 1, failFast: true}`
	runChains(t, map[string]chain{
		"a loop stops at its first failure": {
			[]string{`a, do({{item}})!, withItems: [ok, fail, ok]`, `b, template: ok`}, oneByOne,
			`* Failed | * message ~ failFast enabled | a(1:fail) Failed | a(2:ok) absent | b absent | w outbound =`,
		},
		"a failed attempt is not a failed child": {
			[]string{`a, template: flaky, withItems: [x, z]`}, oneByOne, `* Succeeded | a(1:z)(1) Succeeded`,
		},
		"nothing starts during a back-off": {
			[]string{`a, do({{item}})!, withItems: [fail, ok]`}, oneByOne + "\ntemplateDefaults: {retryStrategy: {limit: 1, backoff: {duration: 5s}}}",
			`* Failed | a(0:fail)(1) Failed | a(1:ok) absent`,
		},
		"the failed step's exit hook runs": {[]string{`a, template: fail, onExit: ok`}, oneByOne, `* Failed | a.onExit Succeeded`},
		"what follows a template that was cut short has a parent": {
			[]string{`a, template: t, continueOn: {failed: true}`, `b, template: ok`},
			`templates: [{name: t, failFast: true, steps: [[{name: x, template: fail}, {name: z, template: pause}]]}]`,
			`* Succeeded | z Failed`,
		},
	})
}

func TestParallelism(t *testing.T) {
	for name, limit := range map[string]string{"workflow": `parallelism: 2`, "template": `main: {parallelism: 2}`} {
		t.Run(name, func(t *testing.T) {
			inBoth(t, limit, []string{`a, template: flaky, withSequence: {count: 5}, onExit: ok`}, func(w *world) {
				most := 0
				w.until(func() bool { most = max(most, len(w.pods)); return false })
				if w.expect(`* Succeeded | a(4:4).onExit Succeeded`); most != 2 {
					w.t.Errorf("%d pods ran at once", most)
				}
			})
		})
		t.Run(name+" filled by daemons", func(t *testing.T) {
			inBoth(t, limit, []string{`a, template: server, withItems: [1, 2]`, `b, template: ok, withItems: [1, 2]`}, func(w *world) {
				w.settle().expect(`* Succeeded | * pods = xxxx`)
			})
		})
	}
	t.Run("zero waits for a person", func(t *testing.T) {
		start(t, `{entrypoint: ok, parallelism: 0}`).settle().expect(`* Running | * message ~ parallelism | w absent`).
			patchSpec("parallelism", 1).settle().expect(`* Succeeded | * message =`)
	})
	t.Run("no node is made beyond the room for pods", func(t *testing.T) {
		w := start(t, `steps: [[{name: a, template: slow, withSequence: {count: 7}}]]`)
		w.room = 3
		w.reconcile()
		w.expect(`* pods = xxx | a(3:3) absent`).settle().expect(`* Succeeded | * progress = 7/7`)
	})
}

func retrying(strategy, do string) string {
	return `{entrypoint: t, templates: [{name: t, retryStrategy: ` + strategy + `, container: {image: i, command: [c], env: [{name: DO, value: "` + do + `"}]}}]}`
}

func TestRetries(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"limit counts retries":    {retrying(`{limit: 2}`, "fail"), `* Failed | * message = No more retries left | w type = Retry | w children = w(0) w(1) w(2)`},
		"limit 0 has an attempt":  {retrying(`{limit: 0}`, "ok"), `* Succeeded | w children = w(0)`},
		"OnError leaves failures": {retrying(`{retryPolicy: OnError}`, "fail"), `* message ~ exit code 1 | w(1) absent`},
		"OnTransientError":        {retrying(`{retryPolicy: OnTransientError}`, "fail"), `* Failed | w(1) absent`},
		"an expression sees the attempt that ended": {
			retrying(`{expression: "asInt(lastRetry.exitCode) < 3"}`, "exit {{=asInt(lastRetry.exitCode) + 1}}"),
			`* message = retryStrategy.expression evaluated to false | w children = w(0) w(1) w(2)`,
		},
		"maxDuration has passed":   {retrying(`{backoff: {duration: 1s, maxDuration: 5s}}`, "sleep 10 1"), `* message = Max duration limit exceeded`},
		"maxDuration would pass":   {retrying(`{backoff: {duration: 1m, maxDuration: "5"}}`, "fail"), `* message = Backoff would exceed max duration limit`},
		"a workflow-wide strategy": {`{retryStrategy: {limit: 1}, steps: [[{name: a, template: fail}]]}`, `w(1)[0].a(1) Failed | * pods = xxxx`},
		"attempts that fail at once are given up": {
			`{entrypoint: t, templates: [{name: t, retryStrategy: {retryPolicy: Always}, suspend: {duration: "{{workflow.name}}"}}]}`,
			`* Error | * message ~ Gave up after 100 attempts`,
		},
	})
}

func TestBackOffNeverEndsEarly(t *testing.T) {
	w := start(t, retrying(`{backoff: {duration: 10s, factor: 3, cap: 70s}}`, "{{=retries == '4' ? 'ok' : 'fail'}}"))
	w.reach("w(2)", api.Failed).expect(`w message = Backoff for 1 minute 10 seconds | * message ~ Backoff`)
	w.settle().expect(`* Succeeded | w message =`)
	for i, want := range []time.Duration{10, 30, 70, 70} {
		ended := w.started[i].created.Add(startDelay + shortRun)
		if pause := w.started[i+1].created.Sub(ended); pause < want*time.Second || pause > (want+1)*time.Second {
			t.Errorf("pause %d lasted %v, want %d s", i, pause, want)
		}
	}
}

func TestLaterAttemptsAvoidFailedHosts(t *testing.T) {
	w := start(t, retrying(`{limit: 2, affinity: {nodeAntiAffinity: {}}}`, "fail")).settle()
	terms := w.started[2].fact.Pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	if got := string(encode(t, terms)); !strings.Contains(got, `"host-0"`) || !strings.Contains(got, `"host-1"`) {
		t.Errorf("the third attempt avoids %s", got)
	}
}

func TestHooks(t *testing.T) {
	runChains(t, map[string]chain{
		"an exit hook precedes the next step, and may fail": {
			[]string{`a, say(v)!, hooks: {exit: {say({{S.a.status}} {{S.a.outputs.parameters.out}})!}}`, `b, template: ok, onExit: fail`}, ``,
			`* Succeeded | a.onExit say = Succeeded v | b.onExit Failed`,
		},
		"each item has its exit hook": {
			[]string{`a, template: ok, withItems: [x, z], hooks: {exit: {say({{item}})!}}`}, ``, `a(1:z).onExit say = z | a.onExit absent`,
		},
		"a skipped step has none": {[]string{`a, template: ok, when: "false", onExit: ok`}, ``, `* Succeeded | a.onExit absent`},
		"an exit hook's expression": {
			[]string{`a, template: ok, hooks: {exit: {template: ok, expression: S.a.status == "Failed"}}`}, ``, `* Succeeded | a.onExit absent`,
		},
		"a hook reads earlier outputs and is awaited": {
			[]string{`a, say(v7)!`, `b, template: flaky, hooks: {h: {expression: S.b.status == "Running", say({{S.a.outputs.parameters.out}})!}, late: {expression: S.b.status == "Succeeded", template: slow}}`}, ``,
			`* Succeeded | b.hooks.h say = v7 | b.hooks.late Succeeded | b(2) absent`,
		},
		"a failure hook runs though nothing follows": {
			[]string{`a, template: fail, hooks: {h: {expression: S.a.status == "Failed", template: ok}}`, `b, template: ok`}, ``, `* Failed | a.hooks.h Succeeded`,
		},
		"a hook on Running fires for a step never seen running": {
			[]string{`a, do(sleep 0)!, hooks: {h: {expression: S.a.status == "Running", template: ok}}`}, ``, `* Succeeded | a.hooks.h Succeeded`,
		},
		"a hook may wait for an output": {
			[]string{`a, say(v)!, hooks: {h: {expression: S.a.outputs.parameters.out == "v", template: ok}}`}, ``, `* Succeeded | a.hooks.h Succeeded`,
		},
		"a hook that cannot be evaluated is not lost": {
			[]string{`a, template: ok, hooks: {h: {expression: asInt(S.a.status) == 1, template: ok}}`}, ``, `a.hooks.h Error | * message ~ unable to evaluate`,
		},
	})
	runScenarios(t, map[string]scenario{
		"the exit handler sees the result": {
			`{entrypoint: fail, hooks: {exit: {say({{workflow.status}} {{workflow.failures}})!}}}`,
			`* Failed | w children = | w.onExit say ~ Failed "[{\"displayName\":\"w\"`,
		},
		"a failing exit handler spoils a success": {`{entrypoint: ok, onExit: fail}`, `* Failed | * message ~ exit code 1`},
		"the exit handler gets the workflow's arguments": {
			`{entrypoint: ok, onExit: job, arguments: {parameters: [{name: say, value: "{{workflow.status}}"}]}}`, `w.onExit say = Succeeded`,
		},
		"a workflow hook is no attempt": {
			`{retryStrategy: {limit: 2}, steps: [[{name: a, template: ok}]], hooks: {h: {expression: workflow.status == "Running", template: slow}}}`,
			`* Succeeded | w children = w(0) w.hooks.h | * pods = xx`,
		},
	})
}

func TestHookSeesTheLatestGlobalOutput(t *testing.T) {
	const rest = `hooks: {h: {expression: workflow.status == "Failed", say({{workflow.outputs.parameters.g}})!}}
templates: [{name: t, inputs: {parameters: [{name: p}]}, outputs: {parameters: [{name: out, globalName: g, valueFrom: {path: /o}}]},
  container: {image: i, command: [c], env: [{name: SAY, value: "{{inputs.parameters.p}}"}]}}]`
	mark := func(name string) string {
		return name + `, template: t, arguments: {parameters: [{name: p, value: ` + name + `}]}`
	}
	inBoth(t, rest, []string{mark("built"), mark("tested"), `c, template: fail`}, func(w *world) {
		w.settle().expect(`* g = tested | w.hooks.h say = tested`)
	})
}

func TestSuspend(t *testing.T) {
	const ask = `templates: [{name: ask, suspend: {duration: "{{workflow.parameters.d}}"}, outputs: {parameters: [{name: answer, globalName: g, valueFrom: {supplied: {}, default: none}}]}}]`
	calls := []string{`a, template: ask`, `b, say({{S.a.outputs.parameters.answer}} {{workflow.outputs.parameters.g}})!`}
	inBoth(t, ask+"\narguments: {parameters: [{name: d, value: 20}]}", calls, func(w *world) {
		if w.settle().expect(`* Succeeded | b say = none none`); w.started[0].created.Sub(epoch) < 20*time.Second {
			w.t.Errorf("it ended after %v", w.started[0].created.Sub(epoch))
		}
	})
	inBoth(t, ask+"\narguments: {parameters: [{name: d, value: ''}]}", calls, func(w *world) {
		w.settle().expect(`a Running | a message = | * message = a: suspended until resumed`)
		w.resume().reach("b", api.Pending).expect(`* message = | b say = none none`)
	})
	inBoth(t, ``, []string{`a, template: slow`, `b, template: ok`}, func(w *world) {
		w.reach("a", api.Running).patchSpec("suspend", true).settle().expect(`* Running | * message ~ Suspended | a Succeeded | b absent`)
		w.resume().settle().expect(`* Succeeded`)
	})
}

func TestHookNamesAnItem(t *testing.T) {
	start(t, `steps: [[{name: a, do({{item}})!, withItems: [v1.0, fail], hooks: {h: {template: ok, expression: 'steps["a(0:v1.0)"].status == "Succeeded"'}}}]]`).
		settle().expect(`a(0:v1.0).hooks.h Succeeded`)
}

func TestSuspendHasFixedOutputs(t *testing.T) {
	start(t, `{steps: [[{name: a, template: t}], [{name: b, say({{steps.a.outputs.parameters.out}})!}]],
	  templates: [{name: t, suspend: {duration: "1"}, outputs: {parameters: [{name: out, value: "{{workflow.name}}"}]}}]}`).settle().expect(`b say = w`)
}

func TestExitHandlerKeepsBoundedRetries(t *testing.T) {
	start(t, `{entrypoint: slow, activeDeadlineSeconds: 5, onExit: flaky}`).settle().expect(`* Failed | w.onExit(1) Succeeded`)
	start(t, `{entrypoint: slow, onExit: flaky}`).reach("w", api.Running).shutDown(stop).settle().expect(`* Failed | w.onExit(1) Succeeded`)
	start(t, `{entrypoint: slow, activeDeadlineSeconds: 5, onExit: fail, retryStrategy: {}}`).settle().expect(`w.onExit Failed | w.onExit(1) absent`)
}

func TestStepHooksReadFailures(t *testing.T) {
	const want = `a.onExit out ~ \"displayName\":\"a\"`
	runChains(t, map[string]chain{
		"in an argument": {[]string{`a, template: fail, hooks: {exit: {say({{workflow.failures}})!}}`}, ``, want},
		"in the template": {
			[]string{`a, template: fail, onExit: t`},
			`templates: [{name: t, outputs: {parameters: [{name: out, value: "{{workflow.failures}}"}]}, container: {image: i, command: [c]}}]`, want,
		},
	})
}

func TestResumeBySelectorGivesDefaults(t *testing.T) {
	const ask = `templates: [{name: t, suspend: {}, outputs: {parameters: [{name: out, globalName: g, valueFrom: {supplied: {}, default: d}}]}}]`
	for _, c := range []struct{ loop, retries, want string }{
		{want: `d`},
		{retries: "\nretryStrategy: {limit: 1}", want: `d`},
		{loop: `, withItems: [1]`, want: `["d"]`},
		{loop: `, withItems: [1]`, retries: "\nretryStrategy: {limit: 1}", want: `["d"]`},
	} {
		inBoth(t, ask+c.retries, []string{`a, template: t` + c.loop, `b, say({{S.a.outputs.parameters.out}})!`}, func(w *world) {
			w.settle().edit(func(wf *api.Workflow) {
				for _, n := range wf.Status.Nodes {
					if n.Type == api.TypeSuspend {
						n.Phase, n.FinishedAt = api.Succeeded, stored(w.now)
					}
				}
			})
			w.settle().expect(`* Succeeded | * g = d | b say = ` + c.want)
		})
	}
}

func TestHookOnAMissingOutputDoesNotFire(t *testing.T) {
	const hook, want = `, hooks: {h: {template: ok, expression: "asInt(S.a.outputs.parameters.out) > 0"}}`, `* Succeeded | a.hooks.h absent`
	const failing = `templates: [{name: t, steps: [[{name: s, template: fail}]], outputs: {parameters: [{name: out, valueFrom: {parameter: "{{steps.s.exitCode}}"}}]}}]`
	runChains(t, map[string]chain{
		"of a skipped step": {[]string{`a, template: job, when: "false"` + hook}, ``, want},
		"of a failed one":   {[]string{`a, template: t, continueOn: {failed: true}` + hook}, failing, want},
		"of the workflow":   {[]string{`a, template: ok`}, `hooks: {h: {template: ok, expression: "workflow.outputs.parameters.g == 'x'"}}`, `* Succeeded | w.hooks.h absent`},
	})
}
