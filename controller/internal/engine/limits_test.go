package engine_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// submittedAs gives the workflow a status, as if it had been created with that.
func (w *world) submittedAs(status string) *world {
	w.edit(func(wf *api.Workflow) {
		wf.Generation = 1
		parse(w.t, status, &wf.Status)
	})
	// What is dropped as it is loaded counts as no change, which the checks would object to.
	w.unchecked = true
	return w
}

func TestASubmittedStatusIsValidatedLikeASpec(t *testing.T) {
	const bad = `{name: t, container: {image: i, command: ["{{inputs.parameters.none}}"]}}`
	for spec, status := range map[string]string{
		`{entrypoint: ok, templates: [` + bad + `]}`:                  `{phase: Running}`,
		`steps: [[{name: a, templateRef: {name: lib, template: t}}]]`: `{phase: Running, storedTemplates: {namespaced/lib/t: ` + bad + `}}`,
	} {
		start(t, spec).submittedAs(status).settle().expect(`* Failed | * message ~ invalid spec | * pods =`)
	}
	huge := `{phase: Running, storedTemplates: {namespaced/lib/t: {name: t, suspend: {}, sidecars: [` + strings.Repeat("{},", 150_000) + `]}}}`
	start(t, `steps: [[{name: a, templateRef: {name: lib, template: t}}]]`).submittedAs(huge).settle().expect(`* message ~ more than 150000 values`)
}

func TestASubmittedStatusWaitsItsTurn(t *testing.T) {
	w := start(t, `{entrypoint: ok, `+takesMutex+`}`).submittedAs(`{phase: Running, synchronization: {mutex: {holding: [{mutex: ns/Mutex/m, holder: ns/w}]}}}`)
	w.locks.taken = mutex
	w.settle().expect(`* message = ` + waitsForMutex + ` | * pods =`)

	w = start(t, `entrypoint: ok`).submittedAs(`{phase: Running}`)
	w.cfg.Parallelism, w.locks.taken = 1, permit.ParallelismLock("")
	w.settle().edit(func(wf *api.Workflow) { wf.Generation++ })
	w.settle().expect(`* message ~ postponed | * pods =`)
}

func TestASubmittedNodeWritesNoCache(t *testing.T) {
	w := start(t, `entrypoint: ok`).submittedAs(`{phase: Running, nodes: {w: {id: w, name: w, type: Pod, phase: Pending, memoizationStatus: {cacheName: theirs, key: k}}}}`)
	if w.settle().expect(`* Succeeded`); len(w.requests) > 0 {
		t.Errorf("it asked for %v", w.requests)
	}
}

func TestAConfigMapsAliasesAreBounded(t *testing.T) {
	w := start(t, `{entrypoint: ok, artifactRepositoryRef: {configMap: c, key: k}}`)
	w.answers[engine.Need{Kind: engine.NeedConfigMap, Namespace: "ns", Name: "c"}] = engine.Answer{ConfigMap: &corev1.ConfigMap{Data: map[string]string{
		"k": "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 50) + "]",
	}}}
	w.settle().expect(`* Error | * message ~ with its aliases expanded`)
}

func listOf(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func TestWhatGrowsAsAProductIsBounded(t *testing.T) {
	big := `arguments: {parameters: [{name: big, value: ` + strings.Repeat("x", 1<<20) + `}]}`
	for name, s := range map[string]scenario{
		"a sequence's width": {`steps: [[{name: a, template: ok, withSequence: {count: 1, format: "%[1]999999d"}}]]`, `* message ~ over the limit of 64 KiB`},
		"items times inputs": {
			`{steps: [[{name: a, template: t, withSequence: {count: 100}}]], templates: [{name: t, suspend: {}, inputs: {parameters: [{name: p, default: a, description: ` + strings.Repeat("x", 1<<20) + `}]}}]}`,
			`* message ~ more than 64 MiB`,
		},
		"inputs times a value": {
			`{entrypoint: t, ` + big + `, templates: [{name: t, suspend: {}, inputs: {parameters: ` + listOf(100, `{name: p%d, value: "{{workflow.parameters.big}}"}`) + `}}]}`,
			`* message ~ parameters are over the limit`,
		},
		"outputs times a value": {
			`{steps: [], ` + big + `, main: {outputs: {parameters: ` + listOf(100, `{name: p%d, valueFrom: {parameter: "{{workflow.parameters.big}}"}}`) + `}}}`,
			`* message ~ parameters are over the limit`,
		},
		"names times a value": {`{` + big + `, steps: [` + listOf(600, `{name: "s%d{{workflow.parameters.big}}", template: ok}`) + `]}`, `* message ~ limit of work`},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, s.spec)
			w.unchecked = true
			w.settle().expect(s.want)
		})
	}
}

func TestADecisionSamplesOnlySoManyMetrics(t *testing.T) {
	w := start(t, `{steps: [[{name: a, template: t, withSequence: {count: 100}}]],
		templates: [{name: t, suspend: {duration: "0"}, metrics: {prometheus: `+listOf(600, `{name: m%d, help: h, counter: {value: "1"}}`)+`}}]}`)
	w.unchecked = true
	if w.settle().expect(`* Succeeded`); len(w.last.Samples) != 50_000 || !strings.Contains(fmt.Sprint(w.wf().Status.Conditions), "too many values") {
		t.Errorf("%d samples, and the conditions %v", len(w.last.Samples), w.wf().Status.Conditions)
	}
}

func TestADecisionBuildsOnlySoManyLargePods(t *testing.T) {
	w := start(t, `{steps: [[{name: a, template: t, withSequence: {count: 100}}]],
		templates: [{name: t, metadata: {annotations: {a: `+strings.Repeat("x", 1<<20)+`}}, `+doing("ok")+`}]}`)
	w.unchecked = true
	w.refuse = func(*corev1.Pod) engine.PodFact { return engine.PodFact{CreateError: "exceeded quota"} }
	w.settle()
	if d := w.run.Decide(w.now, &turn{world: w}); len(d.Start) == 0 || len(d.Start) > 20 || !d.WakeAt.Equal(w.now) {
		t.Errorf("%d pods were offered, and it wakes at %v", len(d.Start), d.WakeAt)
	}
}
