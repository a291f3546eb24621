package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

var (
	loadMemo = engine.Need{Kind: engine.NeedMemo, Name: "cache", Key: "k-1"}
	saveMemo = engine.Need{Kind: engine.SaveMemo, Name: "cache", Key: "k-1"}
)

// memoized bodies all give the output "fresh".
var memoized = map[api.NodeType]string{
	api.TypePod:   `outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}, container: {image: i, command: [c], env: [{name: SAY, value: fresh}]}`,
	api.TypeSteps: `outputs: {parameters: [{name: out, value: fresh}]}, steps: [[{name: inner, template: ok}]]`,
	api.TypeRetry: `outputs: {parameters: [{name: out, value: fresh}]}, retryStrategy: {limit: 1}, dag: {tasks: [{name: inner, template: ok}]}`,
}

// startMemoized runs a memoized step a, and then b, which reads one of its variables.
func startMemoized(t *testing.T, body, reads string, entry *engine.Memo) *world {
	w := start(t, `
steps: [[{name: a, template: cached}], [{name: b, say({{steps.a.outputs.`+reads+`}})!}]]
templates:
- {name: cached, inputs: {parameters: [{name: id, default: 1}]}, `+body+`,
   memoize: {key: "k-{{inputs.parameters.id}}", maxAge: 1h, cache: {configMap: {name: cache}}}}`)
	w.answers[loadMemo] = engine.Answer{Memo: entry}
	return w
}

func entryOfAge(age time.Duration) *engine.Memo {
	out := api.Parameter{Name: "out", GlobalName: "shared", Value: new(api.Text("cached"))}
	return &engine.Memo{NodeID: "earlier", CreatedAt: metav1.NewTime(epoch.Add(-age)), Outputs: &api.Outputs{Parameters: []api.Parameter{out}}}
}

func (w *world) saved() *engine.Memo {
	if i := slices.IndexFunc(w.requests, func(r engine.Request) bool { return r.Need == saveMemo }); i >= 0 {
		return w.requests[i].Memo
	}
	return nil
}

func TestAHitStandsInForTheTemplate(t *testing.T) {
	for kind, body := range memoized {
		w := startMemoized(t, body, "parameters.out", entryOfAge(time.Minute)).settle()
		a, b := w.node("a"), w.node("b")
		if a.Type != kind || *a.Memoization != (api.Memoization{Hit: true, Key: "k-1", CacheName: "cache"}) || len(w.started) != 1 || w.saved() != nil {
			t.Errorf("%s: %d pods, %+v\n%s", kind, len(w.started), a.Memoization, w.tree())
		}
		if *b.Inputs.Parameters[0].Value != "cached" || *w.wf().Status.Outputs.Parameters[0].Value != "cached" {
			t.Errorf("%s: the cached output did not reach the next step and the workflow", kind)
		}
	}
}

func TestAnOldEntryIsReplaced(t *testing.T) {
	for kind, body := range memoized {
		w := startMemoized(t, body, "parameters.out", entryOfAge(2*time.Hour)).settle()
		if saved := w.saved(); w.node("a").Memoization.Hit || saved == nil || *saved.Outputs.Parameters[0].Value != "fresh" || w.wf().Status.Phase != api.Succeeded {
			t.Errorf("%s: saved %+v\n%s", kind, saved, w.tree())
		}
	}
}

func TestAnEntryWithoutTheResultThatIsReadIsAMiss(t *testing.T) {
	w := startMemoized(t, memoized[api.TypePod], "result", entryOfAge(0)).settle()
	if w.node("a").Memoization.Hit || w.wf().Status.Phase != api.Succeeded {
		t.Error(w.tree())
	}
}

func TestAFailureIsNotSaved(t *testing.T) {
	w := startMemoized(t, strings.Replace(memoized[api.TypePod], "SAY, value: fresh", "DO, value: fail", 1), "parameters.out", nil).settle()
	if w.saved() != nil || w.wf().Status.Phase != api.Failed {
		t.Error(w.tree())
	}
}

func TestASaveIsWaitedForUnlessItCanNeverSucceed(t *testing.T) {
	for _, kind := range []api.NodeType{api.TypePod, api.TypeSteps} {
		w := startMemoized(t, memoized[kind], "parameters.out", nil)
		w.answers[saveMemo] = engine.Answer{Err: "EOF"}
		if w.settle(); w.node("a").Phase.Finished() || !strings.Contains(w.wf().Status.Message+w.node("a").Message, "write cache cache: EOF") {
			t.Errorf("%s: %s", kind, w.tree())
		}
		w.answers[saveMemo] = engine.Answer{Err: "too long", Permanent: true}
		if a := w.settle().node("a"); a.Phase != api.Error || a.Message != "too long" {
			t.Errorf("%s: %s", kind, w.tree())
		}
	}
}

func TestABadKeyEndsItsNode(t *testing.T) {
	w := start(t, `main: {suspend: {}, memoize: {key: "a/b", cache: {configMap: {name: cache}}}}`).settle()
	if status := w.wf().Status; status.Phase != api.Error || !strings.Contains(status.Message, "invalid cache key: a/b") {
		t.Error(w.tree())
	}
}
