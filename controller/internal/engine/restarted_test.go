package engine_test

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

// oldArgoRestart is `argo retry --restart-successful` of Argo 3.5. It removes a node and all that follows
// it, and reopens the boundaries around it, short of the root.
func (w *world) oldArgoRestart(selected string) *world {
	id := w.node(selected).ID
	return w.reopenWith(func(wf *api.Workflow) {
		nodes := wf.Status.Nodes
		for n := nodes[nodes[id].BoundaryID]; n.ID != wf.Name; n = nodes[n.BoundaryID] {
			n.Phase, n.StartedAt, n.FinishedAt = api.Running, stored(w.now), metav1.Time{}
		}
		doomed := downstream(wf, nodes[id])
		maps.DeleteFunc(nodes, func(other string, _ *api.Node) bool { return other == id || doomed[other] })
		pruneEdges(wf)
		wf.Status.Phase, wf.Status.StartedAt = api.Running, stored(w.now)
	})
}

func TestAnOldClientRestartsASuccess(t *testing.T) {
	const nested = `templates: [{name: t, retryStrategy: {limit: 1}, steps: [[{name: first, template: ok}], [{name: x, template: ok}]]}]`
	for call, selected := range map[string]string{`template: ok`: "b", `template: ok, withItems: [1, 2]`: "b(1:2)", `template: t`: "x"} {
		inBoth(t, nested, []string{`a, template: ok`, `b, ` + call, `c, template: ok`}, func(w *world) {
			w.settle().oldArgoRestart(selected)
			removed := map[bool]string{true: "xx", false: "x"}[w.node("c") == nil]
			w.settle().expect(`* Succeeded | a pods = x | c pods = ` + removed + ` | ` + selected + ` pods = xx`)
			for _, kept := range []string{"b(0:1)", "first"} {
				if w.node(kept) != nil {
					w.expect(kept + ` pods = x`)
				}
			}
		})
	}
}

func TestFlagsThatAnOldClientDropsComeBack(t *testing.T) {
	const rest = "onExit: flaky\nhooks: {h: {expression: 'true', template: ok}}\n" +
		"templates: [{name: t, dag: {tasks: [{name: onExit, template: ok}, {name: hooks, template: u}]}}, {name: u, dag: {tasks: [{name: x, template: ok}]}}]"
	inBoth(t, rest, []string{`a, template: flaky, onExit: ok`, `b, template: t, hooks: {h: {expression: 'true', template: flaky}}`, `c, template: ok, withItems: [1]`}, func(w *world) {
		want := w.settle().expect(`* Succeeded`).wf().Status.Nodes
		w.edit(func(wf *api.Workflow) {
			for _, n := range wf.Status.Nodes {
				n.Flag = api.NodeFlag{}
			}
		})
		for id, n := range w.wf().Status.Nodes {
			if n.Flag != want[id].Flag {
				w.t.Errorf("%s has %+v, want %+v", n.Name, n.Flag, want[id].Flag)
			}
		}
	})
}

func TestGlobalOutputsOutliveEveryKindOfRetry(t *testing.T) {
	const rest = `templates: [
	  {name: set, inputs: {parameters: [{name: v}]}, container: {image: i, command: [c]},
	   outputs: {parameters: [{name: o, globalName: g, value: "{{inputs.parameters.v}}"}]}},
	  {name: body, steps: [[{name: inner, template: set, arguments: {parameters: [{name: v, value: inner}]}}]],
	   outputs: {parameters: [{name: o, globalName: g, valueFrom: {expression: "'body'"}}]}}]`
	set := func(name string) string {
		return name + `, template: set, arguments: {parameters: [{name: v, value: ` + name + `}]}`
	}
	for want, calls := range map[string][]string{
		"z":    {set("z")},
		"b":    {set("z"), set("a"), set("q"), set("b")},
		"body": {set("z"), `s, template: body`},
		"q":    {`s, template: body`, set("q")},
	} {
		for kind, retry := range retryKinds {
			t.Run(kind+"/"+want, func(t *testing.T) {
				inBoth(t, rest, append(calls, `gate, template: fail`, `use, say({{workflow.outputs.parameters.g}})!`), func(w *world) {
					retry(w.settle().expect(`* Failed`).mend()).settle().expect(`* Succeeded | use say = ` + want + ` | * g = ` + want)
				})
			})
		}
	}
}

func TestRetryWithParametersKeepsThoseOfTheTemplateAndTheDefaults(t *testing.T) {
	need := engine.Need{Kind: engine.NeedTemplate, Name: "lib"}
	shared := start(t, `steps: [[{name: a, do({{workflow.parameters.do}})!}], [{name: b, say({{workflow.parameters.day}} {{workflow.parameters.site}})!}]]
arguments: {parameters: [{name: day, value: monday}, {name: do, value: ok}]}`).wf().Spec
	const given = `{parameters: [{name: do, value: ok}]}`
	for _, phase := range []api.Phase{"", api.Running} {
		w := newWorld(t, []byte(`{"metadata": {"name": "w"},
			"spec": {"workflowTemplateRef": {"name": "lib"}, "arguments": {"parameters": [{"name": "do", "value": "fail"}]}}}`))
		w.cfg.WorkflowDefaults = []byte(`{"spec": {"arguments": {"parameters": [{"name": "site", "value": "here"}]}}}`)
		w.answers[need] = engine.Answer{Template: &api.WorkflowTemplate{ObjectMeta: metav1.ObjectMeta{Name: "lib"}, Spec: shared}}
		var arguments any
		parse(t, given, &arguments)
		w.settle().expect(`* Failed`).argoRetry().patchSpec("arguments", arguments).edit(func(wf *api.Workflow) {
			var stored map[string]any
			parse(t, string(wf.Status.StoredWorkflowTemplateSpec), &stored)
			stored["arguments"] = arguments
			wf.Status.Phase, wf.Status.StoredWorkflowTemplateSpec = phase, encode(t, stored)
		})
		w.settle().expect(`* Succeeded | b say = monday here`)
	}
}

func TestRecursionMayBeUnlimited(t *testing.T) {
	const spec = `{entrypoint: down, arguments: {parameters: [{name: left, value: "110"}]}, templates: [{name: down, inputs: {parameters: [{name: left}]},
	  steps: [[{name: s, template: down, when: "{{inputs.parameters.left}} > 0",
	    arguments: {parameters: [{name: left, value: "{{=asInt(inputs.parameters.left) - 1}}"}]}}]]}]}`
	start(t, spec).settle().expect(`* Failed`)
	w := start(t, spec)
	w.cfg.Switches.AnyDepth = true
	w.settle().expect(`* Succeeded`)
}
