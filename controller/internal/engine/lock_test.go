package engine_test

import (
	"cmp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// lockTable stands in for etcd. A lock has one permit, unless it says otherwise.
type lockTable struct {
	limits map[permit.Lock]int
	// taken are held by another workflow, and broken cannot be read.
	taken, broken permit.Lock
}

func (l lockTable) judge(wf *api.Workflow, requests []permit.Request) map[string]permit.Verdict {
	if len(requests) == 0 {
		return nil
	}
	used, verdicts := map[permit.Lock]int{l.taken: 1}, map[string]permit.Verdict{}
	for _, held := range permit.RecordOf(wf).Held() {
		used[held.Lock]++
	}
	for _, request := range requests {
		full := slices.IndexFunc(request.Locks, func(lock permit.Lock) bool { return used[lock] >= cmp.Or(l.limits[lock], 1) })
		switch {
		case slices.Contains(request.Locks, l.broken):
			verdicts[request.Holder] = permit.Verdict{Lock: l.broken, Obstacle: "no such ConfigMap", Permanent: true}
		case full >= 0:
			lock := request.Locks[full]
			verdicts[request.Holder] = permit.Verdict{Lock: lock, Limit: cmp.Or(l.limits[lock], 1), Holders: map[permit.Lock][]string{l.taken: {"ns/other"}}}
		default:
			verdicts[request.Holder] = permit.Verdict{Granted: true}
			for _, lock := range request.Locks {
				used[lock]++
			}
		}
	}
	return verdicts
}

const (
	mutex     permit.Lock = "ns/Mutex/m"
	semaphore permit.Lock = "ns/ConfigMap/limits/s"

	takesMutex     = `synchronization: {mutexes: [{name: m}]}`
	takesSemaphore = `synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: s}}]}`
	waitsForMutex  = `Waiting for ns/Mutex/m lock. Lock status: 0/1`
)

func doing(what string) string {
	return `container: {image: i, command: [c], env: [{name: DO, value: "` + what + `"}]}`
}

func (w *world) lockedOut(lock permit.Lock) *world { w.locks.taken = lock; return w }

func (w *world) expectLocks(want string) *world {
	w.t.Helper()
	if got := string(encode(w.t, w.wf().Status.Synchronization)); got != want {
		w.t.Fatalf("status.synchronization is %s, want %s", got, want)
	}
	return w
}

// mostAtOnce runs the world to its end, and returns the most pods that it had at one time.
func (w *world) mostAtOnce() (most int) {
	w.until(func() bool { most = max(most, len(w.pods)); return w.finished() })
	return most
}

func TestWorkflowLock(t *testing.T) {
	w := start(t, "steps: [[{name: a, template: slow}]]\nactiveDeadlineSeconds: 200\n"+takesMutex).lockedOut(mutex)
	w.reconcile()
	w.now = w.now.AddDate(0, 0, 1)
	w.reconcile()
	w.expect(`* Pending | w absent | * message = ` + waitsForMutex).expectLocks(`{"mutex":{"waiting":[{"mutex":"ns/Mutex/m","holder":"ns/other"}]}}`)
	if w.commits != 1 {
		t.Errorf("waiting cost %d commits", w.commits)
	}
	w.lockedOut("").reach("a", api.Running).expectLocks(`{"mutex":{"holding":[{"mutex":"ns/Mutex/m","holder":"ns/w"}]}}`)
	w.settle().expect(`* Succeeded`).expectLocks(`null`)
	if mark := w.wf().Annotations[api.AnnotationPermits]; mark != "" {
		t.Errorf("a finished workflow bears the mark %s", mark)
	}
}

func TestEveryKindOfNodeWaitsForItsLock(t *testing.T) {
	for kind, body := range map[string]string{
		"Pod":     doing("ok"),
		"Retry":   doing("ok") + `, retryStrategy: {limit: 1}`,
		"Steps":   `steps: [[{name: inner, template: ok}]]`,
		"DAG":     `dag: {tasks: [{name: inner, template: ok}]}`,
		"Suspend": `suspend: {duration: "1"}`,
	} {
		rest := `templates: [{name: t, ` + takesMutex + `, ` + body + `}]`
		t.Run(kind, func(t *testing.T) {
			inBoth(t, rest, []string{`a, template: t`, `b, template: t`}, func(w *world) {
				w.lockedOut(mutex).settle().expect(`* Running | * pods = | a Pending | a type = ` + kind + ` | a message = ` + waitsForMutex)
				if got := w.node("a").Synchronization.Waiting; got != string(mutex) {
					t.Errorf("the node waits for %q", got)
				}
				w.lockedOut("").settle().expect(`* Succeeded | a message = | b Succeeded`)
			})
			inBoth(t, rest, []string{`a, template: t`}, func(w *world) {
				w.lockedOut(mutex).settle().patchSpec("shutdown", "Terminate").settle().expect(`* Failed | a Failed | * pods =`).expectLocks(`null`)
				if kind != "Suspend" {
					w.argoRetry().settle().expect(`a Pending | * pods =`).lockedOut("").settle().expect(`* Succeeded`)
				}
			})
		})
	}
}

func TestLimitsHoldTogether(t *testing.T) {
	for name, c := range map[string]struct {
		rest string
		want int
	}{
		"the semaphore":          {``, 3},
		"spec.parallelism":       {`parallelism: 2`, 2},
		"a template parallelism": {`main: {parallelism: 2}`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			rest := `templates: [{name: t, ` + takesSemaphore + `, ` + doing("sleep 5") + "}]\n" + c.rest
			inBoth(t, rest, []string{`a, template: t, withSequence: {count: "9"}`}, func(w *world) {
				w.locks.limits = map[permit.Lock]int{semaphore: 3}
				if got := w.mostAtOnce(); got != c.want {
					t.Errorf("%d pods ran at once, want %d", got, c.want)
				}
				w.expect(`* Succeeded | * pods = xxxxxxxxx`)
			})
		})
	}
}

func TestWaitersGiveWayToTheHolder(t *testing.T) {
	const templates = `templates: [{name: waiter, ` + takesMutex + `, container: {image: i, command: [c]}},
	  {name: nested, ` + takesMutex + `, steps: [[{name: x, template: ok}], [{name: z, template: ok}]]},
	  {name: retried, ` + takesMutex + `, retryStrategy: {limit: 1, backoff: {duration: 5s}},
	   container: {image: i, command: [c], env: [{name: DO, value: "{{=retries == '0' ? 'fail' : 'ok'}}"}]}}]
`
	runScenarios(t, map[string]scenario{
		"its steps":        {templates + "parallelism: 1\nsteps: [[{name: a, template: nested}, {name: b, template: waiter}]]", `* Succeeded`},
		"its next attempt": {templates + "main: {parallelism: 1}\nsteps: [[{name: a, template: retried}, {name: b, template: waiter}]]", `* Succeeded`},
	})
	start(t, templates+`steps: [[{name: a, template: retried}, {name: b, template: waiter}]]`).reach("a(1)", api.Pending).expect(`b pods =`)
	start(t, templates+"parallelism: 1\nsteps: [[{name: a, template: waiter}, {name: b, template: ok}]]").lockedOut(mutex).settle().expect(`a Pending | b Succeeded`)
}

func TestPodsBearTheLocksAroundThem(t *testing.T) {
	w := start(t, takesSemaphore+`
podMetadata: {annotations: {oarlock.dev/permits: forged}}
steps: [[{name: a, template: t, arguments: {parameters: [{name: in, value: x}]}}], [{name: b, template: ok}]]
templates: [{name: t, inputs: {parameters: [{name: in}]}, steps: [[{name: inner, template: flaky}]],
  synchronization: {mutexes: [{name: "{{workflow.name}}-{{inputs.parameters.in}}", namespace: there}]}}]`)
	var got [][]permit.Permit
	w.behave = func(p *corev1.Pod) behaviour { got = append(got, permit.OnPod(&p.ObjectMeta)); return scripted(p) }
	w.settle().expect(`* Succeeded`)
	outer := []permit.Permit{{Lock: semaphore}}
	if both := append(slices.Clip(outer), permit.Permit{Holder: w.node("a").ID, Lock: "there/Mutex/w-x"}); !slices.Equal(got[0], both) {
		t.Errorf("the inner pod bears %v, want %v", got[0], both)
	}
	if last := got[len(got)-1]; !slices.Equal(last, outer) {
		t.Errorf("the last pod bears %v, want %v", last, outer)
	}
}

func TestWaitersEnd(t *testing.T) {
	const waiter = `templates: [{name: t, ` + takesMutex + `, timeout: 10s, container: {image: i, command: [c]}}]` + "\n"
	start(t, waiter+`entrypoint: t`).lockedOut(mutex).settle().expect(`* Failed | * message = timeout`)
	start(t, waiter+"main: {failFast: true}\nsteps: [[{name: a, template: t}, {name: b, template: fail}]]").lockedOut(mutex).settle().
		expect(`* Failed | a message ~ failFast`)

	for _, verb := range []string{"Stop", "Terminate"} {
		start(t, "entrypoint: ok\n"+takesMutex).lockedOut(mutex).settle().patchSpec("shutdown", verb).settle().expect(`* Failed | * message ~ ` + verb)
	}
	start(t, "steps: [[{name: a, template: ok, onExit: ok}]]\nmain: {"+takesMutex+"}").lockedOut(mutex).settle().
		patchSpec("shutdown", "Stop").settle().expect(`* Failed | a Failed | * pods =`)
	// The exit handler needs the lock as much as the rest.
	w := start(t, "entrypoint: ok\nonExit: ok\n"+takesMutex).lockedOut(mutex).settle().patchSpec("shutdown", "Stop").settle().expect(`* Pending`)
	w.lockedOut("").settle().expect(`* Failed | w.onExit Succeeded | * pods = x`)
}

func TestUnreadableLimitFailsOnlyANewcomer(t *testing.T) {
	for _, spec := range []string{"entrypoint: ok\n" + takesSemaphore, `{entrypoint: t, templates: [{name: t, ` + takesSemaphore + `, ` + doing("ok") + `}]}`} {
		newcomer := start(t, spec)
		newcomer.locks.broken = semaphore
		if newcomer.settle().expect(`* message ~ no such ConfigMap`); !newcomer.wf().Status.Phase.Unsuccessful() {
			t.Error(newcomer.tree())
		}
		waiter := start(t, spec).lockedOut(semaphore).settle()
		waiter.locks = lockTable{broken: semaphore}
		waiter.settle().expect(`* message ~ lock: no such ConfigMap`).locks = lockTable{}
		waiter.settle().expect(`* Succeeded`)
	}
}

func TestBadLocksAreRefused(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"twice":   {"entrypoint: ok\nsynchronization: {mutexes: [{name: m}, {name: m, namespace: ns}]}", `* Failed | * message ~ duplicate synchronization item`},
		"no name": {"entrypoint: ok\nsynchronization: {mutexes: [{namespace: a}]}", `* Failed | * message ~ spec.synchronization: mutexes[0]: the lock has no name`},
		"neither": {"entrypoint: ok\nsynchronization: {semaphores: [{namespace: a}]}", `* Failed | * message ~ exactly one of`},
	})
}

func TestACopyHoldsNothing(t *testing.T) {
	w := start(t, "steps: [[{name: a, template: pause}], [{name: b, template: ok}]]\nmain: {"+takesMutex+"}").reach("a", api.Running)
	w.edit(func(wf *api.Workflow) { wf.UID = "another" })
	w.lockedOut(mutex).resume().settle().expect(`w Pending | b absent`).expectLocks(`{"mutex":{"waiting":[{"mutex":"ns/Mutex/m","holder":"ns/other"}]}}`)
	w.lockedOut("").settle().expect(`* Succeeded`)
}

func TestLocksThatArgoGrantedStayHeld(t *testing.T) {
	const held = `{"mutex":{"holding":[{"mutex":"ns/Mutex/m","holder":"ns/w"}]}}`
	w := start(t, "steps: [[{name: a, template: pause}], [{name: b, template: ok}]]\n"+takesMutex).reach("a", api.Running)
	w.edit(func(wf *api.Workflow) { delete(wf.Annotations, api.AnnotationPermits) })
	w.lockedOut(mutex).settle().expect(`* Running`).expectLocks(held)
	if _, marked := permit.MarkOf(&w.wf().ObjectMeta); !marked {
		t.Error("it was not marked")
	}
	w.resume().settle().expect(`* Succeeded`)
}

func TestControllerParallelism(t *testing.T) {
	all, own := permit.ParallelismLock(""), permit.ParallelismLock("ns")
	expectParallelismPermits := func(w *world, want ...permit.Lock) {
		t.Helper()
		if got := permit.RecordOf(w.wf()).Held(); !slices.Equal(got, permit.Request{Holder: permit.Admission, Locks: want}.Permits()) {
			t.Errorf("it holds %v, want %v", got, want)
		}
	}
	w := start(t, `steps: [[{name: a, template: pause}], [{name: b, template: fail}]]`).lockedOut(own)
	w.cfg.Parallelism, w.cfg.NamespaceParallelism = 5, 1
	expectParallelismPermits(w.settle().expect(`* Pending | * message ~ has been postponed`).expectLocks(`null`))
	expectParallelismPermits(w.lockedOut("").reach("a", api.Running), all, own)
	w.resume().settle().expect(`* Failed`).lockedOut(own).argoRetry().settle().expect(`* Pending`)
	w.cfg.NamespaceOverrides = map[string]int{"ns": 0}
	w.settle().expect(`* Failed | b pods = xx`)

	running := start(t, `entrypoint: pause`).settle().lockedOut(all)
	running.cfg.Parallelism = 1
	expectParallelismPermits(running.settle().expect(`* Running`), all)

	// One that only waited for a lock was not under way, and queues for a new limit.
	waiting := start(t, "steps: [[{name: a, template: pause}]]\n"+takesMutex).lockedOut(mutex).settle().lockedOut(all)
	waiting.cfg.Parallelism = 1
	expectParallelismPermits(waiting.settle().expect(`* Pending | * message ~ has been postponed`))
}

func TestTheCacheIsReadOnlyUnderTheLock(t *testing.T) {
	w := start(t, `{entrypoint: t, templates: [{name: t, `+takesMutex+`, memoize: {key: k, cache: {configMap: {name: c}}}, `+doing("ok")+`}]}`)
	w.lockedOut(mutex).settle()
	w.answers[engine.Need{Kind: engine.NeedMemo, Name: "c", Key: "k"}] = engine.Answer{Memo: &engine.Memo{NodeID: "the holder's", CreatedAt: metav1.NewTime(w.now)}}
	w.lockedOut("").settle().expect(`* Succeeded | * pods =`)
}
