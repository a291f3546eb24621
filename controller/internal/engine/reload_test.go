package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
)

const parameterFromConfigMap = `arguments: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: cm, key: k}}}]}`

func TestAParameterFromAConfigMapIsReadOnceForEachRun(t *testing.T) {
	calls := []string{`a, say({{workflow.parameters.p}})!`, `wait, template: pause`, `b, say({{workflow.parameters.p}})!`}
	for name, change := range map[string]func(*world){
		"edited":  func(w *world) { w.offerConfigMap("cm", "Parameter", "new") },
		"deleted": func(w *world) { clear(w.answers) },
	} {
		t.Run(name, func(t *testing.T) {
			inBoth(t, parameterFromConfigMap, calls, func(w *world) {
				change(w.offerConfigMap("cm", "Parameter", "{{workflow.name}}").settle())
				w.resume().settle().expect(`* Succeeded | a out = {{workflow.name}} | b out = {{workflow.name}}`)
				if reads := fmt.Sprint(w.requests); reads != "[ConfigMap cm]" {
					w.t.Errorf("the requests were %s", reads)
				}
			})
		})
	}
	for name, retry := range map[string]func(*world) *world{
		"argo retry": func(w *world) *world { return w.argoRetry() }, "Kubeflow's retry": (*world).kfpRetry, "a memoized resubmit": (*world).resubmitMemoized,
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "dag: {tasks: [{name: a, do({{workflow.parameters.p}})!}]}\n"+parameterFromConfigMap)
			w.offerConfigMap("cm", "Parameter", "fail").settle().expect(`* Failed`)
			retry(w.offerConfigMap("cm", "Parameter", "ok")).settle().expect(`* Succeeded`)
		})
	}
}

func TestAParameterTooLargeToStoreIsReadInEveryReconcile(t *testing.T) {
	w := start(t, "steps: [[{name: a, template: slow}], [{name: b, say({{=workflow.parameters.p[:3]}})!}]]\n"+parameterFromConfigMap)
	padding := strings.Repeat("x", 200<<10)
	w.offerConfigMap("cm", "Parameter", "old"+padding).reach("a", api.Running)
	w.offerConfigMap("cm", "Parameter", "new"+padding).settle().expect(`b out = new`)
	if len(w.stored) > len(padding) {
		t.Errorf("the workflow takes %d bytes", len(w.stored))
	}
}

// readsEverything calls a shared template by a name that only the run knows, so that validation freezes nothing.
const readsEverything = `
parallelism: 2
arguments:
  parameters:
  - {name: small, valueFrom: {configMapKeyRef: {name: small, key: k}, default: '["none"]'}}
  - {name: large, valueFrom: {configMapKeyRef: {name: large, key: k}}}
steps:
- [{name: pick, say(shared)!}]
- [{name: one, templateRef: {name: "{{steps.pick.outputs.parameters.out}}", template: first}}]
- [{name: each, say({{item}} {{workflow.parameters.small}})!, withParam: "{{workflow.parameters.small}}"}]
- [{name: more, say({{item}})!, withParam: "{{=sprig.trunc(13, workflow.parameters.large)}}"}]
- [{name: input, template: job, arguments: {parameters: [{name: say, valueFrom: {configMapKeyRef: {name: input, key: k}}}]}, withItems: [1, 2, 3]}]
- [{name: two, templateRef: {name: "{{steps.pick.outputs.parameters.out}}", template: second}}]
- [{name: image, template: bare, withItems: [1, 2, 3]}]
templates:
- {name: bare, container: {image: i}, outputs: {parameters: [{name: out, valueFrom: {path: /o}}]}}
`

// The world makes each reconcile with the kept Run and with a fresh one, and fails if they differ.
func TestRandomChangesToWhatIsReadAreSeenAlikeByAFreshRun(t *testing.T) {
	for seed := range min(*seeds, 8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, random := start(t, readsEverything), rand.New(rand.NewPCG(seed, 0))
			changes := []func(n int){
				func(n int) { w.offerConfigMap("small", "Parameter", fmt.Sprintf("[%d, %d, %d]", n, n+1, n+2)) },
				func(n int) {
					w.offerConfigMap("large", "Parameter", fmt.Sprintf("[%d,%d,%d]", n, n+1, n+2)+strings.Repeat(" ", 130<<10))
				},
				func(n int) { w.offerConfigMap("input", "Parameter", fmt.Sprint(n)) },
				func(n int) {
					shared := &api.WorkflowTemplate{}
					parse(t, fmt.Sprintf(`{metadata: {name: shared}, spec: {templates: [
						{name: first, container: {image: i, command: [c, "%d"]}}, {name: second, container: {image: i, command: [c, "%[1]d"]}}]}}`, n), shared)
					w.answers[engine.Need{Kind: engine.NeedTemplate, Name: "shared"}] = engine.Answer{Template: shared}
				},
				func(n int) {
					need := engine.Need{Kind: engine.NeedImage}
					need.Image.Image, need.Image.Namespace, need.Image.ServiceAccount = "i", "ns", "default"
					w.answers[need] = engine.Answer{Image: config.Image{Entrypoint: []string{fmt.Sprint(n)}}}
				},
			}
			for _, change := range changes {
				change(100)
			}
			w.until(func() bool {
				for _, change := range changes {
					if random.IntN(2) == 0 {
						change(100 + random.IntN(800))
					}
				}
				return w.finished()
			})
			w.expect(`* Succeeded`)
		})
	}
}
