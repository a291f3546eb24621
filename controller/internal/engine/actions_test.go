package engine_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

func TestShutdownsFromEveryState(t *testing.T) {
	const backingOff = `{name: t, retryStrategy: {backoff: {duration: 1h}}, container: {image: i, command: [c], env: [{name: DO, value: fail}]}}`
	states := map[string]struct {
		call  string
		reach func(*world)
	}{
		"not started": {`template: slow`, func(*world) {}},
		"running":     {`template: slow`, func(w *world) { w.reach("a", api.Running) }},
		"pulling":     {`do(stuck)!`, func(w *world) { w.settle() }},
		"in back-off": {`template: t`, func(w *world) { w.reach("a(0)", api.Failed) }},
		"paused":      {`template: pause`, func(w *world) { w.settle() }},
		"suspended":   {`template: slow`, func(w *world) { w.reach("a", api.Running).patchSpec("suspend", true).reconcile() }},
		"excused":     {`template: slow, continueOn: {failed: true}`, func(w *world) { w.reach("a", api.Running) }},
		"in a loop":   {`template: slow, withSequence: {count: 1000}`, func(w *world) { w.reach("a(0:0)", api.Running) }},
		"in a hook":   {`template: ok, hooks: {h: {expression: "true", template: slow}}`, func(w *world) { w.reach("a.hooks.h", api.Running) }},
		"refused a pod": {`template: slow`, func(w *world) {
			w.refuse = func(*corev1.Pod) engine.PodFact { return engine.PodFact{CreateError: "quota"} }
			w.settle().refuse = nil
		}},
	}
	for name, state := range states {
		for way, want := range []string{
			stop:         `* message = Stopped with strategy 'Stop' | w.onExit Succeeded`,
			terminate:    `* message = Stopped with strategy 'Terminate' | w.onExit absent`,
			zeroDeadline: `w.onExit Succeeded`,
		} {
			t.Run(name, func(t *testing.T) {
				inBoth(t, "onExit: ok\nparallelism: 2\ntemplates: ["+backingOff+"]", []string{"a, " + state.call, `b, template: ok`}, func(w *world) {
					state.reach(w)
					before := len(w.started)
					w.shutDown(way).reconcile()
					w.expect(`w Failed | a(2:2) absent`).settle().expect(`* Failed | ` + want)
					if extra := w.started[before:]; len(extra) > 1 || len(extra) == 1 && extra[0].nodeName != "w.onExit" {
						w.t.Errorf("%s started after the shutdown", extra[0].nodeName)
					}
				})
			})
		}
	}
}

func TestShutdownMessages(t *testing.T) {
	start(t, `entrypoint: slow`).reach("w", api.Running).shutDown(stop).settle().expect(`w message = workflow shutdown with strategy:  Stop`)
	start(t, `entrypoint: slow`).shutDown(stop).settle().expect(`w message = workflow shutdown with strategy: Stop`)
	start(t, `{entrypoint: pause, activeDeadlineSeconds: 5}`).settle().expect(`* Failed | * message = Step exceeded its deadline`)
	start(t, `{entrypoint: ok, suspend: true, activeDeadlineSeconds: 5}`).settle().expect(`* Failed | * pods =`)
}

func TestShutdownDoesNotWaitForAFailingRequest(t *testing.T) {
	const fromConfigMap = `arguments: {parameters: [{name: say, valueFrom: {configMapKeyRef: {name: x, key: k}}}]}`
	for _, spec := range []string{`workflowTemplateRef: {name: x}`, "entrypoint: job\n" + fromConfigMap, `steps: [[{name: a, template: job, ` + fromConfigMap + `}]]`} {
		for way := range zeroDeadline + 1 {
			w := start(t, spec)
			for _, kind := range []engine.NeedKind{engine.NeedTemplate, engine.NeedConfigMap} {
				w.answers[engine.Need{Kind: kind, Name: "x"}] = engine.Answer{Err: "timed out"}
			}
			w.settle().expect(`* message ~ timed out`).shutDown(way).settle().expect(`* Failed`)
		}
	}
}

// A stop covers the Steps node, but not the exit hook inside it, so the hook's failing request must not end that node.
func TestAStopWaitsForTheRequestOfAnExitHook(t *testing.T) {
	w := start(t, `steps: [[{name: a, template: slow, hooks: {exit: {template: job,
	  arguments: {parameters: [{name: say, valueFrom: {configMapKeyRef: {name: x, key: k}}}]}}}}]]`)
	w.answers[engine.Need{Kind: engine.NeedConfigMap, Name: "x"}] = engine.Answer{Err: "timed out"}
	w.reach("a", api.Running).shutDown(stop).settle().expect(`* Running | a Failed | * message ~ timed out`)
	w.offerConfigMap("x", "Parameter", "bye").settle().expect(`* Failed | a.onExit Succeeded`)
}

func TestExitHandlersOutliveAllButTerminate(t *testing.T) {
	for way, want := range []api.Phase{stop: api.Succeeded, terminate: api.Failed, zeroDeadline: api.Succeeded} {
		const handler = `templates: [{name: t, dag: {tasks: [{name: x, template: slow}, {name: z, template: ok, depends: x}]}}]`
		start(t, "entrypoint: ok\nonExit: t\n"+handler).reach("x", api.Running).shutDown(way).settle().expect(`* ` + string(want))
		inBoth(t, handler, []string{`a, template: ok, onExit: t`, `b, template: ok`}, func(w *world) {
			w.reach("x", api.Running).shutDown(way).settle().expect(`* Failed | a.onExit ` + string(want))
		})
	}
}

var retryKinds = map[string]func(*world) *world{
	"argo":     func(w *world) *world { return w.argoRetry() },
	"kfp":      (*world).kfpRetry,
	"memoized": (*world).resubmitMemoized,
}

// mend makes every pod succeed from now on.
func (w *world) mend() *world {
	w.behave = func(p *corev1.Pod) behaviour {
		b := scripted(p)
		b.exitCode = 0
		return b
	}
	return w
}

func TestRetryResumes(t *testing.T) {
	const client = `{name: client, inputs: {parameters: [{name: ip}]}, steps: [[{name: first, template: ok}],
	  [{name: use, template: job, arguments: {parameters: [{name: say, value: "{{inputs.parameters.ip}}"}, {name: do, value: fail}]}}]]}`
	const scoped = `{name: scoped, steps: [[{name: inner, template: server}], [{name: x, template: ok}]]}`
	const nest = `{name: nest, dag: {tasks: [{name: db, template: server},
	  {name: b, template: client, depends: db, arguments: {parameters: [{name: ip, value: "{{tasks.db.ip}}"}]}}]}}`
	const templates = "templates: [" + client + "," + scoped + "," + nest + "]\n"
	useDB := `b, template: client, arguments: {parameters: [{name: ip, value: "{{S.db.ip}}"}]}`
	chains := map[string]chain{
		"outputs are kept": {
			[]string{`a, say({{item}})!, withItems: [1, 2]`, `b, do({{item}})!, withItems: [ok, fail]`, `c, say({{S.a.outputs.parameters.out}})!`}, `onExit: ok`,
			`a(0:1) pods = x | b(0:ok) pods = x | b(1:fail) pods = xx | c say = ["1","2"] | w.onExit pods = xx`,
		},
		"a daemon comes back with a new address": {
			[]string{`db, template: server`, `a, template: ok`, useDB}, templates, `db pods = xx | a pods = x | first pods = x | use say = 10.0.0.4`,
		},
		"so does one with a retry strategy": {
			[]string{`db, template: server`, useDB}, templates + `retryStrategy: {limit: 0}`, `db(0) pods = xx | use(0) say = 10.0.0.3`,
		},
		"and one under a limit": {[]string{`db, template: server`, useDB}, templates + `main: {parallelism: 1}`, `use say = 10.0.0.3`},
		"and a nested one": {
			[]string{`outer, template: server`, `a, template: nest`}, templates, `outer pods = xx | db pods = xx | use say = 10.0.0.5`,
		},
		"a daemon whose template is done does not": {[]string{`a, template: scoped`, `b, template: fail`}, templates, `inner pods = x`},
		"what was omitted behind a retried template runs": {
			[]string{`a, template: t`, `b, template: ok`}, `templates: [{name: t, retryStrategy: {limit: 1}, steps: [[{name: x, template: fail}]]}]`, `b Succeeded`,
		},
		"what failFast cut short goes on": {
			[]string{`a, do({{item}})!, withItems: [fail, ok]`}, `main: {failFast: true, parallelism: 1}`, `a(1:ok) Succeeded`,
		},
	}
	for kind, retry := range retryKinds {
		for name, c := range chains {
			t.Run(kind+"/"+name, func(t *testing.T) {
				inBoth(t, c.rest, c.calls, func(w *world) {
					retry(w.settle().expect(`* Failed`).mend()).settle().expect(`* Succeeded | ` + c.want)
				})
			})
		}
		t.Run(kind+"/a daemon that no remaining task follows stays down", func(t *testing.T) {
			w := start(t, `dag: {tasks: [{name: db, template: server}, {name: a, template: ok, depends: db}, {name: b, template: fail}]}`)
			retry(w.settle().mend()).settle().expect(`* Succeeded | db pods = x`)
		})
		t.Run(kind+"/after Terminate", func(t *testing.T) {
			inBoth(t, `parallelism: 1`, []string{`a, template: slow, withItems: [1, 2, 3]`, `b, template: ok`}, func(w *world) {
				retry(w.reach("a(1:2)", api.Running).shutDown(terminate).settle()).settle().expect(`* Succeeded | a(0:1) pods = x | a(2:3) Succeeded | b Succeeded`)
			})
		})
	}
}

func TestRetryOfASuccessWithNewParameters(t *testing.T) {
	rest := "arguments: {parameters: [{name: p, value: old}]}\nmain: {inputs: {parameters: [{name: p}]}}"
	inBoth(t, rest, []string{`a, template: ok`, `b, say({{inputs.parameters.p}})!`}, func(w *world) {
		w.settle().argoRetry("b").patchSpec("arguments", map[string]any{"parameters": []any{map[string]any{"name": "p", "value": "new"}}})
		w.settle().expect(`* Succeeded | a pods = x | b say = new | w p = new`)
	})
}
