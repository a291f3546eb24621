package offline

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/manifest"
)

const testHead = "apiVersion: oarlock.dev/v1alpha1\nkind: Test\nmetadata: {name: t}\n"

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: argoproj.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, spec)
}

// workflowOf returns a Workflow named w that starts at main. It has a template pod besides those that are given.
func workflowOf(fields string, templates ...string) string {
	return object("Workflow", "w", specOf(fields, templates...))
}

func specOf(fields string, templates ...string) string {
	return fmt.Sprintf("{entrypoint: main, templates: [%s], %s}", strings.Join(append(templates, podNamed("pod", "")), ", "), fields)
}

func podNamed(name, fields string) string {
	return fmt.Sprintf("{name: %s, container: {image: i, command: [c]}, %s}", name, fields)
}

// readPaths reads files, but no folder.
func readPaths(paths ...string) (docs []manifest.Document, problems manifest.Problems) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, manifest.Problems{{File: path, Cause: err.Error()}}
		}
		found, bad := manifest.ReadLeniently(path, strings.NewReader(string(text)))
		docs, problems = append(docs, found...), append(problems, bad...)
	}
	return docs, problems
}

// runFile runs every test in the text of a file.
func runFile(tester *Tester, name, text string) (results []TestResult) {
	docs, problems := manifest.Read(name, strings.NewReader(text))
	if problems.Failed() {
		return []TestResult{{Problems: problems, BadInput: true}}
	}
	beside := slices.DeleteFunc(slices.Clone(docs), IsTest)
	for _, d := range docs {
		if IsTest(d) {
			results = append(results, tester.Run(d, beside))
		}
	}
	return results
}

func runSpec(objects, spec string) TestResult {
	return runFile(&Tester{Read: readPaths}, "t.yaml", testHead+"spec: {"+spec+"}\n"+objects)[0]
}

// A row is a test's spec, and then a part of each problem that it must have. The first starts with "bad " for bad input.
type row []string

func tryRows(t *testing.T, objects string, rows []row) {
	t.Helper()
	for _, r := range rows {
		result := runSpec(objects, r[0])
		var got []string
		for _, p := range result.Problems {
			got = append(got, strings.TrimPrefix(p.Path, "spec.")+": "+p.Cause)
		}
		bad := len(r) > 1 && strings.HasPrefix(r[1], "bad ")
		fits := func(got, want string) bool { return strings.Contains(got, strings.TrimPrefix(want, "bad ")) }
		if !slices.EqualFunc(got, r[1:], fits) || result.BadInput != bad {
			t.Errorf("%s\n got %q, bad input: %t\nwant %q", r[0], got, result.BadInput, r[1:])
		}
	}
}

var pipeline = workflowOf("onExit: notify, arguments: {parameters: [{name: env, value: dev}]}",
	`{name: main, dag: {tasks: [
	  {name: list, template: list},
	  {name: fit, template: train, depends: list, withParam: "{{tasks.list.outputs.result}}",
	   arguments: {parameters: [{name: fold, value: "{{item}}"}], artifacts: [{name: data, from: "{{tasks.list.outputs.artifacts.data}}"}]}},
	  {name: ship, template: pod, depends: fit, when: "{{workflow.parameters.env}} == prod"}]}}`,
	podNamed("list", "outputs: {artifacts: [{name: data, path: /d}], parameters: [{name: rows, globalName: total, valueFrom: {path: /r}}]}"),
	`{name: train, inputs: {parameters: [{name: fold}], artifacts: [{name: data, path: /d}]}, nodeSelector: {gpu: a100},
	  retryStrategy: {limit: 2, backoff: {duration: 1h, factor: 2}},
	  script: {image: "trainer:1", command: [python], source: "fit({{inputs.parameters.fold}})",
	           env: [{name: ENV, value: "{{workflow.parameters.env}}"}, {name: TRY, value: "{{retries}}"}], resources: {limits: {memory: 1Gi}}}}`,
	`{name: notify, steps: [[{name: page, template: pod, when: "{{workflow.status}} != Succeeded"}]]}`)

const twoFolds = "{template: list, result: [a, b]}"

func TestSelectors(t *testing.T) {
	fails := func(selector, expect string) string {
		return fmt.Sprintf("steps: [%s, {exitCode: 1, %s}], expect: {%s}", twoFolds, selector, expect)
	}
	tryRows(t, pipeline, []row{
		{fails("template: train", "phase: Failed, counts: {train: 6}, nodes: {page: Succeeded}")},
		{fails("template: 'tr*n'", "phase: Failed, counts: {train: 6}")},
		{fails("name: fit", "phase: Failed, counts: {fit: 6}")},
		{fails("name: 'fit(1:b)'", "phase: Failed, nodes: {'fit(0:a)': Succeeded, 'fit(1:b)': Failed}")},
		{fails("item: a", "phase: Failed, nodes: {'fit(0:a)': Failed, 'fit(1:b)': Succeeded}")},
		{fails("inputs: {fold: b}", "phase: Failed, nodes: {'fit(0:a)': Succeeded, 'fit(1:b)': Failed}")},
		{fails("name: fit, attempt: 0", "counts: {train: 4}, nodes: {'fit(0:a)(0)': Failed, 'fit(0:a)(1)': Succeeded}")},
		{fails("item: b, times: 2", "counts: {train: 4}, nodes: {'fit(1:b)(2)': Succeeded}")},
		{fails("workflow: w", "phase: Failed, nodes: {list: Succeeded, page: Failed}")},
		{"steps: [{name: list}, {name: list, exitCode: 1}]", "steps[1]: this mock is never used"},
		{fails("name: fit, times: 0", ""), "bad steps[1].times: it must be at least 1"},
		{fails("name: fit, times: 1000001", ""), "bad steps[1].times: 1000001 is not between"},
		{fails("template: train", ""), "expect.phase: expected Succeeded, got Failed: fit("},
		{fails("item: c", ""), "steps[1]: this mock matches no step that ran in a pod; these did: list, fit(0:a)(0), fit(1:b)(0)"},
		{fails("name: fit, attempt: 1", ""), "these did: fit(0:a)(0), fit(1:b)(0)"},
		{fails("name: ship", ""), "matches no step"},
		{fails("inputs: {fold: c}", ""), "matches no step"},
		{fails("workflow: other", ""), "matches no step"},
		{fails("template: trian", ""), `bad steps[1].template: the files have no template "trian"; did you mean "train"?`},
		{fails("", ""), "bad steps[1]: it does not say which steps"},
	})
}

func TestWhatStepsGive(t *testing.T) {
	tryRows(t, pipeline, []row{
		{"steps: [{name: list, outputs: {rows: 1.10}}], expect: {outputs: {total: '1.10'}}"},
		{`steps: [{name: list, outputs: {rows: {b: [1, "<"], a: true}}}], expect: {outputs: {total: '{"b":[1,"<"],"a":true}'}}`},
		{`steps: [{name: list, outputs: {rows: "7\n"}}], expect: {outputs: {total: 7}}`},
		{"steps: [{name: list, outputs: {rows: null}}], expect: {phase: Error, nodes: {list: {message: no such file}}}"},
		{"steps: [{name: list, artifacts: {data: false}}], expect: {phase: Error, nodes: {list: {message: artifact data}}}"},
		{"steps: [{name: list, exitCode: 3, message: no disk}], expect: {phase: Failed, nodes: {list: {exitCode: 3, message: no disk}, fit: Omitted}}"},
		{"steps: [{name: list, pending: 5m, duration: 2d}], expect: {nodes: {list: {duration: 48h5m}, 'fit(0:1)': {startedAfter: 48h5m}}}"},
		{"steps: [{name: list, result: []}], expect: {neverRan: [train]}"},
		{"steps: [{name: list, outputs: {row: 1}}]", `bad steps[0].outputs.row: list has no output parameter "row"; did you mean "rows"?`},
		{"steps: [{name: list, artifacts: {x: true}}]", `bad list has no output artifact "x"`},
		{"steps: [{name: list, containers: {x: 1}}]", `bad list has no container "x"`},
	})
	tryRows(t, workflowOf("", `{name: main, initContainers: [{name: warm, image: i, command: [c]}],
		containerSet: {containers: [{name: a, image: i, command: [c]}, {name: main, image: i, command: [c], dependencies: [a]}]}}`), []row{
		{"steps: [{template: main, duration: 1m}], expect: {duration: 2m, nodes: {a: Succeeded, main: Succeeded}}"},
		{"steps: [{template: main, containers: {a: 2}}], expect: {phase: Failed, nodes: {a: Failed}}"},
		{"steps: [{template: main, containers: {warm: 2}}]", "expected Succeeded, got Failed"},
	})
	tryRows(t, workflowOf("", `{name: main, steps: [[{name: db, template: db}], [{name: ask, template: ask}], [{name: use, template: pod, when: "{{steps.ask.outputs.result}} == fine"}]]}`,
		podNamed("db", "daemon: true"), `{name: ask, http: {url: "http://{{workflow.name}}.invalid"}}`), []row{
		{"steps: [{name: ask, result: fine, duration: 1h}], expect: {nodes: {use: Succeeded, db: {phase: Succeeded, minDuration: 1h}}}"},
		{"steps: [{name: ask, result: other}], expect: {nodes: {use: Skipped}}"},
		{"expect: {nodes: {ask: {container: {image: i}}}}", "expect.nodes.ask.container"},
		{"steps: [{name: ask, exitCode: 1, message: got 503}], expect: {phase: Failed, nodes: {ask: {message: got 503}}}"},
		{"steps: [{name: db, fault: OOMKilled, duration: 1m}, {name: ask, duration: 1h}], expect: {phase: Failed, nodes: {db: Failed}}"},
	})
}

func TestFaults(t *testing.T) {
	with := func(fault, expect string) string {
		return fmt.Sprintf("steps: [{template: main, fault: %s}], expect: {%s}", fault, expect)
	}
	tryRows(t, workflowOf("", podNamed("main", "")), []row{
		{with("Evicted", "phase: Failed, message: low on resource")},
		{with("Evicted, message: drained", "phase: Failed, message: drained")},
		{with("OOMKilled, duration: 1h", "phase: Failed, message: OOMKilled, duration: 1h, nodes: {w: {exitCode: 137}}")},
		{with("Deleted", "phase: Error, message: pod deleted")},
		{with("Unschedulable", "phase: Running, nodes: {w: {phase: Pending, message: Unschedulable}}")},
		{with("Unschedulable", ""), "got Running, and it waits for ever: w: Unschedulable"},
		{with("ImagePullBackOff", ""), "waits for ever: w: ImagePullBackOff"},
		{with("Evicted, exitCode: 1", ""), "bad a pod with a fault has no exit code"},
		{with("Exploded", ""), `bad steps[0].fault: "Exploded" is not one of Evicted, OOMKilled`},
	})
	tryRows(t, workflowOf("activeDeadlineSeconds: 600", podNamed("main", "retryStrategy: {limit: 1, retryPolicy: OnError}")), []row{
		{with("Unschedulable", "phase: Failed, duration: 10m")},
		{with("Deleted, times: 1", "counts: {main: 2}")},
		{with("OOMKilled", "phase: Failed, counts: {main: 1}")},
		{"steps: [{template: main, duration: 1h}], expect: {phase: Failed, duration: 10m}"},
	})
}

func TestAssertions(t *testing.T) {
	// Each holds with the first word in the place of WORD, and has the problem with the second.
	var rows []row
	for _, c := range [][4]string{
		{"phase: WORD", "Succeeded", "Failed", "expect.phase: expected Failed, got Succeeded"},
		{"message: WORD", "''", "boom", `expect.message: expected it to contain "boom", got ""`},
		{"outputs: {total: WORD}", "1", "2", `expect.outputs.total: expected "2", got "1"`},
		{"outputs: {total: 1}, nodes: {ship: {outputs: {total: WORD}}}", "null", "1", `expected "1", got nothing`},
		{"outputs: {total: WORD}", "1", "null", `expected nothing, got "1"`},
		{"nodes: {WORD: {outputs: {rows: null}}}", "ship", "list", `expected nothing, got "1"`},
		{"duration: WORD", "3h6s", "3h", "expected 3h0m0s, got 3h0m6s"},
		{"minDuration: WORD", "3h6s", "3h7s", "expected at least 3h0m7s"},
		{"maxDuration: WORD", "3h6s", "3h5s", "expected at most 3h0m5s"},
		{"startedAfter: WORD", "0", "1", "expected 1s, got 0s"},
		{"nodes: {ship: WORD}", "Skipped", "Succeeded", "expect.nodes.ship.phase: expected Succeeded, got Skipped: when 'dev == prod' evaluated false"},
		{"nodes: {WORD: Skipped}", "onExit.page", "shap", `there is no node "shap"; did you mean "ship"?`},
		{"nodes: {'fit(1:b)(WORD)': Failed}", "1", "*", "fit(1:b)(2): expected Failed, got Succeeded"},
		{"nodes: {'fit(1:b)(0)': {message: WORD}}", "exit code 7", "''", `expected nothing, got "`},
		{"nodes: {'fit(1:b)(0)': {exitCode: WORD}}", "7", "1", `expected "1", got "7"`},
		{"nodes: {'fit(1:b)(2)': {startedAfter: WORD}}", "3h5s", "1h", "expected 1h0m0s, got 3h0m5s"},
		{"nodes: {'fit(0:a)': {inputs: {fold: WORD}}}", "a", "b", `inputs.fold: expected "b", got "a"`},
		{"nodes: {list: {result: WORD}}", "[a, b]", "[a]", `expected "[\"a\"]", got "[\"a\",\"b\"]"`},
		{"nodes: {list: {outputs: {rows: WORD}}}", "1", "null", `expected nothing, got "1"`},
		{"nodes: {'fit(0:a)': {artifactsFrom: {data: WORD}}}", "list", "ship", "expected it to come from ship, got the key"},
		{"nodes: {'fit(0:a)': {script: WORD}}", "fit(a)", "fit(b)", `expected it to contain "fit(b)", got "fit(a)"`},
		{"nodes: {'fit(0:a)': {pod: {spec: {nodeSelector: {gpu: WORD}}}}}", "a100", "t4", `pod.spec.nodeSelector.gpu: expected "t4", got "a100"`},
		{"nodes: {'fit(0:a)': {container: {image: WORD}}}", "'trainer:1'", "trainer", `container.image: expected "trainer", got "trainer:1"`},
		{"nodes: {list: {container: {command: WORD}}}", "[c]", "[c, d]", `expected ["c","d"], got ["c"]`},
		{"nodes: {'fit(1:b)': {container: {env: [{name: TRY, value: WORD}]}}}", "2", "0", `env[TRY].value: expected 0, got "2"`},
		{"nodes: {'fit(1:b)': {container: {env: [{name: WORD}]}}}", "ENV", "MODE", `env[MODE]: expected {"name":"MODE"}, got nothing`},
		{"nodes: {'fit(0:a)': {container: {resources: {limits: {memory: WORD}}}}}", "1024Mi", "1G", `expected "1G", got "1Gi"`},
		{"nodes: {WORD: {container: {image: i}}}", "list", "ship", "it is a Skipped node that has had none"},
		{"order: WORD", "[list, fit]", "[fit, list]", "expect.order[1]: expected list to start once fit had ended"},
		{"order: [list, WORD]", "w.onExit", "ship", "expected ship to run, but it is Skipped"},
		{"counts: {train: WORD}", "4", "2", "expect.counts.train: expected 2, got 4"},
		{"counts: {notify: WORD}", "1", "0", "expected 0, got 1"},
		{"neverRan: [WORD]", "ship, page, pod", "fit", "expected fit never to run, but its count is 4"},
		{"neverRan: [WORD]", "ship", "shipp", `bad the files have no template or step "shipp"`},
		{"peakParallelism: {train: WORD}", "2", "1", "expected 1, got 2"},
		{"workflows: [WORD]", "{}", "{}, {}", "expected 2 workflows, got 1"},
	} {
		spec := "steps: [" + twoFolds + ", {item: b, exitCode: 7, times: 2}], expect: {" + c[0] + "}"
		rows = append(rows, row{strings.Replace(spec, "WORD", c[1], 1)}, row{strings.Replace(spec, "WORD", c[2], 1), c[3]})
	}
	tryRows(t, pipeline, rows)
}

func TestAStepNamedLikeItsWorkflow(t *testing.T) {
	tryRows(t, workflowOf("", "{name: main, steps: [[{name: w, template: pod, when: 'false'}]]}"), []row{
		{"expect: {nodes: {w: Skipped}, neverRan: [w], counts: {main: 1}}"},
	})
}

func TestActions(t *testing.T) {
	approval := workflowOf("onExit: bye", `{name: main, steps: [[{name: build, template: pod}], [{name: ask, template: ask}],
		[{name: deploy, template: pod, when: "{{steps.ask.outputs.parameters.answer}} == go"}]]}`,
		"{name: ask, suspend: {}, outputs: {parameters: [{name: answer, valueFrom: {supplied: {}, default: wait}}]}}", podNamed("bye", ""))
	const slow, approve = "steps: [{name: build, duration: 1h}], ", "{do: resume, outputs: {answer: go}}"
	tryRows(t, approval, []row{
		{"", "got Running, and it waits for ever: ask: suspended"},
		{"actions: [{do: resume}], expect: {nodes: {deploy: Skipped}}"},
		{"actions: [{do: resume, node: ask, after: 3d, outputs: {answer: go}}], expect: {nodes: {ask: {duration: 3d}, deploy: Succeeded}}"},
		{"actions: [{do: stop, node: ask}], expect: {phase: Failed, nodes: {ask: Failed}, counts: {bye: 1}}"},
		{slow + "actions: [{do: stop, when: {node: build}, after: 5m}], expect: {phase: Failed, message: Stop, counts: {bye: 1}, nodes: {build: {duration: 5m}}}"},
		{slow + "actions: [{do: terminate, after: 5m}], expect: {phase: Failed, neverRan: [bye, ask], duration: 5m}"},
		{"actions: [{do: terminate, when: {node: build, phase: Succeeded}}], expect: {phase: Failed, nodes: {build: Succeeded}}"},
		{slow + "actions: [{do: suspend, after: 1m}, {do: resume, after: 2h}, " + approve + "], expect: {nodes: {ask: {startedAfter: 2h1m}}}"},
		{"steps: [{name: deploy, exitCode: 1, times: 1}], actions: [" + approve + ", {do: retry}], expect: {counts: {build: 1, deploy: 2, bye: 2}}"},
		{"steps: [{name: deploy, exitCode: 1, times: 1}], actions: [" + approve + ", {do: retry, node: build}, " + approve + "], expect: {counts: {build: 2}}"},
		{"actions: [{do: resume}, {do: resume}]", "actions[1]: the point for this resume never came"},
		{"actions: [{do: resume}, {do: retry}]", "actions[1]: argo refuses to retry a workflow whose phase is Succeeded"},
		{"actions: [{do: resume, outputs: {anser: go}}]", "actions[0]: "},
		{"actions: [{do: pause}]", `bad actions[0].do: "pause" is not one of resume`},
		{"actions: [{do: stop, outputs: {a: b}}]", "bad only a resume supplies outputs"},
		{"actions: [{do: terminate, node: build}]", "bad to time it by a node, use when"},
		{"actions: [{do: stop, when: {phase: Failed}}]", "bad it needs a node"},
	})
}

func TestWhatIsSubmitted(t *testing.T) {
	says := func(text string) string {
		return "arguments: {parameters: [{name: word, value: " + text + "}]}"
	}
	const echo = `{name: main, container: {image: i, command: ["{{workflow.parameters.word}}"]}}`
	said := func(node, word string) string {
		return fmt.Sprintf("expect: {nodes: {%s: {container: {command: [%s]}}}}", node, word)
	}
	library := object("WorkflowTemplate", "lib", specOf(says("lib"), echo))
	caller := object("Workflow", "w", "{workflowTemplateRef: {name: lib}, "+says("caller")+"}")
	tryRows(t, library, []row{
		{said("lib", "lib")},
		{"parameters: {word: 007}, " + said("lib", "'007'")},
		{"entrypoint: pod, expect: {counts: {pod: 1, main: 0}}"},
		{"entrypoint: none", `bad there is no template "none" in workflowtemplate/lib`},
		{"parameters: {wrod: a}", `bad parameters.wrod: nothing uses the parameter "wrod"; did you mean "word"?`},
		{"from: other", `bad from: the files hold no "other"; they hold: workflowtemplate/lib`},
		{"runs: 2", "bad are for a CronWorkflow"},
		{"files: [no-such.yaml]", "bad files[0]: there is no file no-such.yaml"},
	})
	tryRows(t, library+caller, []row{{said("w", "caller")}, {"from: lib, " + said("lib", "lib")}, {"from: wftmpl/lib, " + said("lib", "lib")}})
	tryRows(t, library+object("ClusterWorkflowTemplate", "all", specOf(says("all"), echo)), []row{
		{"", "bad the files hold 2 objects that can be run; choose one with from: "},
		{"from: all, " + said("all", "all")},
	})
	tryRows(t, "", []row{{"", "bad the files hold no Workflow"}})
	// A workflow that is refused must not pass for one whose step has failed.
	tryRows(t, caller, []row{{"expect: {phase: Error}", "bad workflow w cannot start", `workflowTemplateRef.name: workflowtemplate.argoproj.io "lib" not found`}})
	tryRows(t, workflowOf("", "{name: main, steps: [[{name: a, template: none}]]}"), []row{
		{"expect: {phase: Failed}", "bad workflow w cannot start: invalid spec", "templates[0].steps[0][0].template: "},
		{"expect: {phase: Failed, message: invalid spec}"},
	})
}

func TestSettings(t *testing.T) {
	const settings = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argo-workflow-controller-configmap},
 data: {workflowDefaults: "spec: {serviceAccountName: robot, retryStrategy: {limit: 1}}"}}
`
	const account = "expect: {nodes: {w: {pod: {spec: {serviceAccountName: robot}}}}}"
	plain := workflowOf("", podNamed("main", ""))
	tryRows(t, plain, []row{
		{account, `expected "robot", got nothing`},
		{"configMaps: {workflow-controller-configmap: {workflowDefaults: {spec: {serviceAccountName: robot}}}}, " + account},
		{"configMaps: {mine: {parallelism: 1}}, argoConfigMap: mine, workflows: [{name: a}, {name: b}], expect: {peakParallelism: {main: 1}}"},
		{"configMaps: {mine: {parallelism: many}}, argoConfigMap: mine", "bad argoConfigMap: ConfigMap mine: "},
		{"argoConfigMap: mine", `bad the files hold no ConfigMap "mine"`},
		{"argoVersion: 2.1", "bad argoVersion: "},
	})
	tryRows(t, plain+settings, []row{
		{"steps: [{template: main, exitCode: 1, times: 1}], " + account},
		{"configMaps: {argo-workflow-controller-configmap: {parallelism: 1}}, " + account},
	})
	tryRows(t, workflowOf("arguments: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: site, key: zone}}}]}",
		`{name: main, container: {image: "{{workflow.parameters.p}}", command: [c]}}`), []row{
		{"configMaps: {site: {zone: eu}}, expect: {nodes: {w: {container: {image: eu}}}}"},
		{"", "bad ConfigMap 'site' does not exist"},
	})
	tryRows(t, workflowOf("", `{name: main, container: {image: i, command: ["{{workflow.creationTimestamp.Y}}"]}}`), []row{
		{"expect: {nodes: {w: {container: {command: [2030]}}}}"},
		{"now: 2041-01-01 00:30:00+0100, expect: {nodes: {w: {container: {command: [2040]}}}}"},
		{"now: 2041-05-01T00:00:00Z, expect: {nodes: {w: {container: {command: [2041]}}}}"},
	})
}

func TestArgoVersion(t *testing.T) {
	skips := workflowOf("", `{name: main, steps: [[{name: a, template: out, when: "false"}],
		[{name: b, template: in, arguments: {parameters: [{name: p, value: "{{steps.a.outputs.parameters.p}}"}]}}]]}`,
		podNamed("out", "outputs: {parameters: [{name: p, valueFrom: {path: /p}}]}"), podNamed("in", "inputs: {parameters: [{name: p}]}"))
	for _, c := range []struct {
		flag, spec string
		passes     bool
	}{{"", "", false}, {"3.6", "", true}, {"", "argoVersion: 3.6", true}, {"3.6", "argoVersion: 4.1", false}} {
		r := runFile(&Tester{Read: readPaths, ArgoVersion: c.flag}, "t.yaml", testHead+"spec: {"+c.spec+"}\n"+skips)[0]
		if passed := r.Problems == nil; passed != c.passes || r.BadInput {
			t.Errorf("%+v: %v", c, r.Problems)
		}
	}
}

func TestLocks(t *testing.T) {
	const three = "steps: [{template: main, duration: 1h}], workflows: [{name: a}, {name: b, after: 1m}, {name: c, after: 2m}], "
	tryRows(t, workflowOf("", podNamed("main", "synchronization: {mutexes: [{name: m}]}")), []row{
		{three + "expect: {peakParallelism: {main: 1}, workflows: [{duration: 1h}, {nodes: {b: {startedAfter: 1h}}}, {duration: 2h58m}]}"},
		{three + "expect: {peakParallelism: {main: 3}}", "expected 3, got 1"},
		{three + "expect: {maxDuration: 2h}", "workflow c: expected at most 2h0m0s, got 2h58m0s"},
		{three + "actions: [{do: terminate, workflow: a, after: 10m}], expect: {workflows: [{phase: Failed}, {nodes: {b: {startedAfter: 10m}}}]}"},
		{"workflows: [{name: a}, {name: a}]", `bad another workflow is named "a"`},
		{"workflows: [{name: A}]", "bad is not the name of a workflow"},
	})
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("{name: w%d}", i))
	}
	tryRows(t, workflowOf("", podNamed("main", "synchronization: {mutexes: [{name: m}]}")), []row{
		{"workflows: [" + strings.Join(many, ", ") + "], expect: {peakParallelism: {main: 1}}"},
	})
	// A step's permit is free for others while its workflow goes on, and so is the place of one that stops asking.
	tryRows(t, workflowOf("", "{name: main, steps: [[{name: locked, template: locked}], [{name: rest, template: pod}]]}",
		podNamed("locked", "synchronization: {mutexes: [{name: m}]}")), []row{{`steps: [{name: locked, duration: 1h}, {name: rest, duration: 1d}],
		workflows: [{name: a}, {name: b}, {name: c}], actions: [{do: stop, workflow: b, after: 1m}],
		expect: {workflows: [{}, {phase: Failed}, {nodes: {locked: {startedAfter: 1h}}}]}`}})
	const semaphore = "synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: gpus}}]}"
	tryRows(t, workflowOf(semaphore, podNamed("main", "")), []row{
		{three + "configMaps: {limits: {gpus: 2}}, expect: {peakParallelism: {main: 2}}"},
		{"configMaps: {limits: {gpus: 0}}", "waits for ever: Waiting for default/ConfigMap/limits/gpus lock"},
		{"", `bad configmaps "limits" not found`},
	})
	locked := func(name, priority string) string {
		return object("Workflow", name, specOf("synchronization: {mutexes: [{name: m}]}, priority: "+priority, podNamed("main", "")))
	}
	tryRows(t, locked("low", "0")+locked("high", "9"), []row{{`steps: [{template: main, duration: 1h}], from: low,
		workflows: [{name: a}, {name: b, after: 1m}, {name: c, from: high, after: 2m}],
		expect: {workflows: [{}, {nodes: {b: {startedAfter: 2h}}}, {nodes: {c: {startedAfter: 1h}}}]}`}})
}

func cronOf(fields, main string) string {
	return object("CronWorkflow", "c", "{workflowSpec: "+specOf("", main)+", "+fields+"}")
}

func TestCronWorkflows(t *testing.T) {
	schedule := func(hours ...int) string {
		var times []string
		for _, hour := range hours {
			times = append(times, fmt.Sprintf("2030-01-01T%02d:00:00Z", hour))
		}
		return "schedule: [" + strings.Join(times, ", ") + "]"
	}
	hourly := func(fields string) string { return cronOf("schedules: ['0 * * * *'], "+fields, podNamed("main", "")) }
	const slow = "steps: [{template: main, duration: 90m}], "
	tryRows(t, hourly(""), []row{
		{"expect: {workflows: [{startedAfter: 1h}]}"},
		{slow + "expect: {peakParallelism: {main: 2}, " + schedule(1, 2, 3) + "}"},
		{"expect: {" + schedule(1, 3) + "}", "expect.schedule[1]: expected 2030-01-01T03:00:00Z, got 2030-01-01T02:00:00Z"},
		{"runs: 2, expect: {" + schedule(1) + "}", "expected no more runs, got one at 2030-01-01T02:00:00Z"},
		{"expect: {schedule: []}", "expected no more runs"},
	})
	tryRows(t, hourly("concurrencyPolicy: Forbid"), []row{{slow + "expect: {peakParallelism: {main: 1}, " + schedule(1, 3, 5) + "}"}})
	tryRows(t, hourly("concurrencyPolicy: Replace"), []row{
		{slow + "expect: {workflows: [{phase: Failed, duration: 1h}, {phase: Succeeded}], " + schedule(1, 2) + "}"},
	})
	tryRows(t, hourly("stopStrategy: {expression: cronworkflow.failed >= 2}"), []row{
		{"runs: 9, steps: [{template: main, exitCode: 1}], expect: {phase: Failed, " + schedule(1, 2) + "}"},
		{"runs: 9, steps: [{template: main, exitCode: 1}], expect: {phase: Failed}", "starts 2 of 9 workflows: its stopStrategy"},
	})
	tryRows(t, hourly("suspend: true"), []row{
		{"expect: {schedule: []}"},
		{"expect: {" + schedule(1) + "}", "starts no more workflows: spec.suspend"},
	})
	tryRows(t, cronOf("schedules: ['61 * * * *']", podNamed("main", "")), []row{{"", "bad 61"}})
}

func TestWhatNeverEndsIsGivenUpWithItsCause(t *testing.T) {
	const (
		failing = "steps: [{template: pod, exitCode: 1}]"
		tried   = "has been tried 1000 times, and its retryStrategy allows more"
		tooDeep = "Maximum recursion depth exceeded"
		once    = "[{name: again, template: main}]"
		twice   = "[{name: left, template: main}, {name: right, template: main}]"
		wait    = "{name: wait, suspend: {duration: 1h}}"
		mutex   = "synchronization: {mutexes: [{name: m}]}"
	)
	steps := func(fields string, groups ...string) string {
		return "{name: main, steps: [" + strings.Join(groups, ", ") + "], " + fields + "}"
	}
	call := func(template string) string { return "[{name: a, template: " + template + "}]" }
	sequence := func(count string) string { return call("pod, withSequence: {count: '" + count + "'}") }
	for name, c := range map[string]struct {
		objects string
		row     row
	}{
		"retry":            {workflowOf("retryStrategy: {}", steps("", call("pod"))), row{failing, "a " + tried}},
		"back-off":         {workflowOf("", steps("retryStrategy: {backoff: {duration: 1m, factor: 2}}", call("pod"))), row{failing, "w " + tried}},
		"retry of waits":   {workflowOf("", steps("retryStrategy: {retryPolicy: Always}", call("wait"), "[{name: b, template: pod, when: a b}]"), wait), row{"", tried}},
		"recursion":        {workflowOf("", steps("", call("pod"), once)), row{"", tooDeep}},
		"branching":        {workflowOf("", steps("", call("pod"), twice)), row{"", "the template main calls itself"}},
		"no pods":          {workflowOf("", steps("", once)), row{"", tooDeep}},
		"branching, none":  {workflowOf("", steps("", twice)), row{"", tooDeep}},
		"suspend":          {workflowOf("", steps("", call("wait"), once), wait), row{"", tooDeep}},
		"branching waits":  {workflowOf("", steps("", call("wait"), twice), wait), row{"", "the template main calls itself"}},
		"large sequence":   {workflowOf("", steps("", sequence("50000"))), row{"", "the test has started 10000 pods, which is the limit"}},
		"huge sequence":    {workflowOf("", steps("", sequence("1000000000"))), row{"", "bad at most 50000 items", "withSequence"}},
		"person":           {workflowOf("", "{name: main, suspend: {}}"), row{"", "waits for ever: w: suspended"}},
		"deadlock":         {workflowOf("", steps(mutex, call("inner")), podNamed("inner", mutex)), row{"", "waits for ever: a: Waiting for default/Mutex/m lock"}},
		"cron, false when": {cronOf("schedules: ['* * * * *'], when: '{{=false}}'", podNamed("main", "")), row{"", "the last because spec.when evaluated false"}},
		"cron, no date":    {cronOf("schedules: ['0 0 30 2 *']", podNamed("main", "")), row{"", "its schedules name no later time"}},
		"cron, Forbid": {
			cronOf("schedules: ['* * * * *'], concurrencyPolicy: Forbid", "{name: main, suspend: {}}"),
			row{"runs: 2", "waits for ever", "starts 1 of 2 workflows: it has skipped 10000 scheduled times in a row, the last because concurrencyPolicy is Forbid"},
		},
		"cron, a queue": {
			cronOf("schedules: ['* * * * *']", podNamed("main", mutex)), row{"runs: 1000, steps: [{template: main, duration: 1d}]", "the test is too large"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tryRows(t, c.objects, []row{c.row})
		})
	}
}

func TestPlaceholdersLetLaterStepsRun(t *testing.T) {
	const out = "outputs: {parameters: [{name: out, valueFrom: {path: /o}}]}"
	tryRows(t, workflowOf("", `{name: main, steps: [[{name: flip, template: flip}, {name: list, template: nested}],
		[{name: heads, template: pod, when: "{{steps.flip.outputs.result}} == heads"},
		 {name: each, template: show, withParam: "{{steps.list.outputs.parameters.all}}", arguments: {parameters: [{name: p, value: "{{item.size}}"}]}}]]}`,
		`{name: nested, steps: [[{name: inner, template: out}]], outputs: {parameters: [{name: all, valueFrom: {parameter: "{{steps.inner.outputs.parameters.out}}"}}]}}`,
		podNamed("flip", ""), podNamed("out", out), podNamed("show", "inputs: {parameters: [{name: p}]}")), []row{
		{"expect: {nodes: {heads: Succeeded, each: {inputs: {p: 1}}}}"},
	})
	tryRows(t, workflowOf("", `{name: main, steps: [[{name: plan, template: out}],
		[{name: work, template: patched, arguments: {parameters: [{name: patch, value: "{{steps.plan.outputs.parameters.out}}"}]}}]]}`,
		podNamed("out", "outputs: {parameters: [{name: out, valueFrom: {path: /o}}, {name: other, valueFrom: {path: /p, default: none}}]}"),
		podNamed("patched", `inputs: {parameters: [{name: patch}]}, podSpecPatch: "{{inputs.parameters.patch}}"`)), []row{
		{"expect: {nodes: {plan: {outputs: {out: {}, other: none}}}}"},
	})
	for _, operator := range []string{"==", "!="} {
		tryRows(t, workflowOf("", `{name: main, steps: [[{name: poll, template: pod}], [{name: again, template: later, when: "{{steps.poll.outputs.result}} `+operator+` busy"}]]}`,
			"{name: later, steps: [[{name: back, template: main}]]}"), []row{{"expect: {counts: {poll: 1}}"}})
	}
}

func TestABadTestGetsItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		testHead + "spec:\n  step: []":                                                             `5:3: spec.step: unknown field`,
		testHead + "spec:\n  steps:\n  - name: a\n    exitCode: x":                                 "7:5: spec.steps[0].exitCode: ",
		testHead + "spec:\n  steps:\n  - name: a\n    exitCode: 256":                               "7:5: spec.steps[0].exitCode: 256 is not between 0 and 255",
		testHead + "spec:\n  steps:\n  - name: a\n    duration: 5 min":                             `7:5: spec.steps[0].duration: "5 min" is invalid: expected a duration`,
		testHead + "spec:\n  now: 2030-01-01":                                                      `5:3: spec.now: "2030-01-01" is invalid: expected a time`,
		testHead + "spec:\n  expect:\n    phase: Skipped":                                          `6:5: spec.expect.phase: "Skipped" is not one of`,
		testHead + "spec:\n  expect:\n    nodes:\n      a: failed":                                 `7:7: spec.expect.nodes.a: "failed" is not one of`,
		testHead + "spec:\n  expect:\n    nodes:\n      a:":                                        `7:7: spec.expect.nodes.a: `,
		testHead + "spec:\n  expect:\n    nodes:\n      a.b:\n        input: {}":                   `8:9: spec.expect.nodes["a.b"].input: unknown field`,
		testHead + "spec:\n  expect:\n    nodes:\n      a:\n        container:\n          imag: i": "9:11: spec.expect.nodes.a.container.imag: unknown field",
		testHead + "spec:\n  expect:\n    order: [a]":                                              "6:5: spec.expect.order: an order needs at least two names",
		testHead + "spec:\n  expect: {}\n  expect: {}":                                             "6:3: ",
		testHead + "spec:\n  files: a.yaml":                                                        "5:3: spec.files: ",
		"apiVersion: oarlock.dev/v1\nkind: Test\nmetadata: {name: t}":                              `1:1: apiVersion: "oarlock.dev/v1" is not one of oarlock.dev/v1alpha1`,
		"apiVersion: oarlock.dev/v1alpha1\nkind: Test\nmetadata: {}":                               "3:1: metadata.name: a test needs a name",
	} {
		r := runFile(&Tester{Read: readPaths}, "t.yaml", text+"\n"+pipeline)[0]
		if !r.BadInput || len(r.Problems) != 1 || !strings.HasPrefix(r.Problems[0].String(), "t.yaml:"+want) {
			t.Errorf("%s\n got %v\nwant %s", text, r.Problems, want)
		}
	}
}

func TestCoverage(t *testing.T) {
	tester := &Tester{Read: readPaths}
	path := t.TempDir() + "/w.yaml"
	if err := os.WriteFile(path, []byte(pipeline), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ spec, summary, missed string }{
		{"entrypoint: pod, actions: [{do: terminate}]", "1 of 5 templates, 0 of 4 branches, 0 of 1 handlers", "no test runs the exit handler notify"},
		{"", "5 of 5 templates, 2 of 4 branches, 1 of 1 handlers", "in no test is the when of ship true"},
		{"parameters: {env: prod}, steps: [{name: ship, exitCode: 1}]", "5 of 5 templates, 4 of 4 branches, 1 of 1 handlers", ""},
	} {
		runFile(tester, "t.yaml", testHead+"spec: {files: ["+path+"], "+c.spec+"}")
		if summary, missed := tester.Coverage(); summary != c.summary || !strings.Contains(fmt.Sprint(missed), c.missed) || (c.missed == "") != (missed == nil) {
			t.Errorf("after %q: %s, and %v", c.spec, summary, missed)
		}
	}
}

// FuzzTest reads a test, and runs it if it can be read.
func FuzzTest(f *testing.F) {
	for _, spec := range []string{
		"steps: [" + twoFolds + ", {item: b, attempt: 0, fault: Evicted, duration: 1d, pending: 5}], expect: {order: [list, fit], counts: {'f*': 3}, snapshot: true}",
		"parameters: {env: 1.10}, now: 2030-03-31T03:00:00+02:00, actions: [{do: stop, when: {node: list}, after: 1s}, {do: retry, node: list}]",
		"workflows: [{name: a}, {name: b, after: 1h, entrypoint: pod}], configMaps: {c: {parallelism: 1}}, argoConfigMap: c, expect: {workflows: [{phase: Failed}]}",
		"expect: {nodes: {list: &n {outputs: {rows: null}, container: {env: [{name: A}], resources: {limits: {cpu: 1}}}}, fit: {<<: *n, artifactsFrom: {data: list}}}}",
	} {
		f.Add(testHead + "spec: {" + spec + "}")
	}
	objects, _ := manifest.Read("w.yaml", strings.NewReader(pipeline))
	f.Fuzz(func(t *testing.T, text string) {
		docs, _ := manifest.Read("t.yaml", strings.NewReader(text))
		for _, d := range docs {
			tester := &Tester{Read: func(...string) ([]manifest.Document, manifest.Problems) { return nil, nil }}
			// A pattern among the files could have it search the whole disk.
			if strings.Contains(string(d.JSON), `"files"`) {
				continue
			}
			for _, p := range tester.Run(d, objects).Problems {
				if p.Line < 1 || p.Cause == "" || strings.Contains(p.Cause, "has a bug") {
					t.Errorf("%+v", p)
				}
			}
		}
	})
}

// BenchmarkHundredTests goes from the files' text to the results. In each test one of 20 steps fails thrice, with 7 hours of back-off.
func BenchmarkHundredTests(b *testing.B) {
	tasks := []string{"{name: s0, template: work, arguments: {parameters: [{name: in, value: a}]}}"}
	for i := 1; i < 20; i++ {
		tasks = append(tasks, fmt.Sprintf(`{name: s%d, template: work, depends: s%d, arguments: {parameters: [{name: in, value: "{{tasks.s%[2]d.outputs.parameters.out}}"}]}}`, i, i-1))
	}
	path := b.TempDir() + "/w.yaml"
	workflow := workflowOf("", "{name: main, dag: {tasks: ["+strings.Join(tasks, ", ")+"]}}", podNamed("work",
		"retryStrategy: {limit: 3, backoff: {duration: 1h, factor: 2}}, inputs: {parameters: [{name: in}]}, outputs: {parameters: [{name: out, valueFrom: {path: /o}}]}"))
	if err := os.WriteFile(path, []byte(workflow), 0o644); err != nil {
		b.Fatal(err)
	}
	var tests strings.Builder
	for i := range 100 {
		fmt.Fprintf(&tests, "---\n%sspec: {files: [%s], steps: [{name: s%d, exitCode: 1, times: 3}], expect: {counts: {work: 23}, duration: 7h26s}}\n", testHead, path, i%20)
	}
	for b.Loop() {
		results := runFile(&Tester{Read: readPaths}, "t.yaml", tests.String())
		if i := slices.IndexFunc(results, func(r TestResult) bool { return r.Problems != nil }); i >= 0 || len(results) != 100 {
			b.Fatal(len(results), results[max(i, 0)].Problems)
		}
	}
}
