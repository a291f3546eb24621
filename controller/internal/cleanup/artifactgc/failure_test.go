package artifactgc

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

var storeRefused = exited(1, `{"done": "0", "error": "Access Denied"}`)

func TestWhatFailsOnCompletionIsTriedAgainOnDeletion(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("a"), artifact("b"), artifact("c")))
	failed := w.start()
	w.setStatus(failed, exited(1, `{"done": "101", "error": "Access Denied"}`))
	w.expectStuck(failed.Name + ": Access Denied")
	w.expectMarked("w", "a", "c")
	if w.expectDeletes(); len(w.pods()) != 1 {
		t.Error("the pod that failed is not kept for its log")
	}
	w.delete()
	if w.expectDeletes("b"); w.workflow() != nil {
		t.Error("the workflow is still there")
	}
}

func TestAPodThatAccountsForNothingMarksNothing(t *testing.T) {
	for name, c := range map[string]struct{ status, cause string }{
		"crashed":      {exited(2, "panic: oops"), "exit code 2): panic: oops"},
		"silent":       {exited(0, ""), "exit code 0"},
		"not admitted": {"phase: Failed, reason: OutOfcpu, message: Node didn't have enough", "Node didn't have enough"},
		"empty result": {exited(0, "{}"), "does not account"},
		"short result": {exited(0, `{"done": "1"}`), "does not account"},
		"long result":  {exited(0, `{"done": "110"}`), "does not account"},
		"no cause":     {exited(0, `{"done": "00"}`), "does not account"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := finished(t, onCompletion, podNode("w", artifact("a"), artifact("b")))
			w.setStatus(w.start(), c.status)
			w.expectStuck(c.cause)
			w.expectMarked("w")
		})
	}
}

func TestAfterAFailureOnlyForceRemovesTheFinalizer(t *testing.T) {
	for name, c := range map[string]struct {
		rule          string
		deleted, held bool
	}{
		"on completion":         {onCompletion, false, true},
		"on completion, forced": {onCompletion + forced, false, false},
		"on deletion":           {onDeletion, true, true},
		"on deletion, forced":   {onDeletion + forced, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := finished(t, c.rule, podNode("w", artifact("key")))
			if c.deleted {
				w.delete()
			}
			p := w.start()
			if !w.held() {
				t.Fatal("the finalizer went before the pod had ended")
			}
			w.setStatus(p, storeRefused)
			if w.work(); w.held() != c.held || w.workflow() != nil && !strings.Contains(w.failure(), "Access Denied") {
				t.Errorf("held: %t, with %q", w.held(), w.failure())
			}
		})
	}
}

func TestForceDoesNotGiveUpWhatAwaitsTheDeletion(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion+forced, podNode("w", artifact("early"), artifact("late", "artifactGC: {"+onDeletion+"}")))
	w.setStatus(w.start(), storeRefused)
	w.expectStuck("Access Denied")
	w.delete()
	w.expectDeletes("early", "late")
}

func TestAPodThatIsTakenAwayIsReplaced(t *testing.T) {
	const disruption = `conditions: [{type: DisruptionTarget, status: "True", reason: TerminationByKubelet}], `
	remove := func(w *world, p *corev1.Pod, grace int64) {
		w.check(w.podAPI.Delete(w.Context(), p.Name, *metav1.NewDeleteOptions(grace)))
	}
	for name, takeAway := range map[string]func(*world, *corev1.Pod){
		"deleted by force": func(w *world, p *corev1.Pod) { remove(w, p, 0) },
		"drained": func(w *world, p *corev1.Pod) {
			remove(w, p, 30)
			w.work()
			w.setStatus(p, exited(143, ""))
			w.work()
			remove(w, p, 0)
		},
		"evicted by its kubelet": func(w *world, p *corev1.Pod) {
			w.setStatus(p, disruption+exited(137, ""))
			w.work()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := finished(t, onDeletion+forced, podNode("w", artifact("key")))
			w.delete()
			p := w.start()
			w.bind(p)
			takeAway(w, p)
			w.expectDeletes("key")
			w.expectClean()
		})
	}
}

func TestAPodThatDoesNotStartIsExplained(t *testing.T) {
	t.Parallel()
	w := finished(t, onDeletion+forced, podNode("w", artifact("key")))
	w.delete()
	p := w.start()
	w.setStatus(p, "containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff, message: no such image}}}]")
	w.skew = 2 * slowStart
	w.expectStuck(p.Name + " has not started: ImagePullBackOff: no such image")
	w.expectDeletes("key")
	w.expectClean()
}

func TestAStatusThatCannotBeReadDeletesNothing(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")), "damaged: {type: Pod, memoizationStatus: yes}")
	w.expectStuck("cannot be read")
	w.expectDeletes()
	w.delete()
	w.expectStuck("cannot be read")
	w.patch("spec: {artifactGC: {forceFinalizerRemoval: true}}")
	w.expectDeletes()
	w.expectClean()
}

func TestOffloadedNodesAreWaitedFor(t *testing.T) {
	t.Parallel()
	w, database := offloaded(t, onDeletion+forced)
	w.delete()
	database.err = errors.New("connection refused")
	if polls := w.work(); !polls || !w.held() || len(w.events) != 1 || !strings.Contains(w.events[0], "connection refused") {
		t.Fatalf("polled: %t, held: %t, with Events %q", polls, w.held(), w.events)
	}
	database.err = nil
	w.expectDeletes("key")
}

func TestANamespaceThatIsBeingDeletedIsNotHeldUp(t *testing.T) {
	deletedFirst := func(w *world) *world { w.delete(); return w }
	usual := func(t *testing.T, rule string) *world { return finished(t, rule, podNode("w", artifact("key"))) }
	for name, prepare := range map[string]func(*testing.T) *world{
		"awaiting its deletion": func(t *testing.T) *world { return usual(t, onDeletion) },
		"failed": func(t *testing.T) *world {
			w := deletedFirst(usual(t, onDeletion))
			w.setStatus(w.start(), storeRefused)
			return w
		},
		"denied":     func(t *testing.T) *world { return deletedFirst(usual(t, onDeletion+", serviceAccountName: missing")) },
		"bad patch":  func(t *testing.T) *world { return deletedFirst(usual(t, onDeletion+", podSpecPatch: '['")) },
		"unreadable": func(t *testing.T) *world { return deletedFirst(finished(t, onDeletion, "w: {outputs: 1}")) },
		"database down": func(t *testing.T) *world {
			w, database := offloaded(t, onDeletion)
			database.err = errors.New("connection refused")
			return deletedFirst(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := prepare(t)
			// A workflow that is already being deleted does not change when its namespace is.
			if polls := w.work(); !w.held() || polls != (w.workflow().DeletionTimestamp != nil) {
				t.Fatalf("polled: %t, held: %t", polls, w.held())
			}
			w.check(admin.CoreV1().Namespaces().Delete(w.Context(), w.key.Namespace, metav1.DeleteOptions{}))
			w.await("admission to hear of it", func() bool { return w.controller.namespaceTerminating(w.Context(), w.key) })
			if w.workflow().DeletionTimestamp == nil {
				w.delete() // The namespace's controller would, in its own time.
			}
			if w.work(); w.workflow() != nil {
				t.Errorf("the workflow stays, with %q", w.failure())
			}
		})
	}
}

// stalling is the API of a replica that stalls before it creates a pod.
type stalling struct {
	store.API
	meanwhile func()
}

func (s stalling) CreatePod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	s.meanwhile()
	return s.API.CreatePod(ctx, p)
}

// reconcileLate has another replica plan a pod from the workflow as it is now, and go on after meanwhile.
func (w *world) reconcileLate(meanwhile func()) {
	deposed := *w.controller
	deposed.API = stalling{kube, meanwhile}
	deposed.Reconcile(w.Context(), w.key)
}

func TestADeposedOwnerDeletesNothingOfARetriedWorkflow(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	w.reconcileLate(func() { w.patch("{metadata: {labels: {" + api.LabelCompleted + ": null}}, status: {phase: Running}}") })
	if w.runnable() != nil {
		t.Fatal("its pod may run")
	}
	if len(w.pods()) > 0 {
		t.Error("its gated pod is left behind")
	}
}

func TestADeposedOwnerRepeatsNothing(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	w.reconcileLate(func() { w.expectDeletes("key") })
	w.expectClean()
}

func TestRivalOwnersShareOnePod(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	var first *corev1.Pod
	w.reconcileLate(func() { first = w.start() })
	if pods := w.pods(); len(pods) != 1 || pods[0].UID != first.UID {
		t.Fatalf("there are %d pods", len(pods))
	}
	w.expectDeletes("key")
	w.expectClean()
}

func TestAnEarlierEndsPodDoesNotCountAfterARetry(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("first")))
	w.succeed(w.start())
	w.patch("{metadata: {annotations: {" + api.AnnotationFinished + ": 1/9}}, status: {nodes: {" + podNode("w", artifact("second")) + "}}}")
	w.expectDeletes("second")
}

func TestNothingIsDeletedWhileArtifactGCIsTurnedOff(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	w.cfg.Switches.KeepArtifacts = true
	if w.work(); len(w.pods()) > 0 || !w.held() {
		t.Errorf("%d pods were made, and the finalizer is there: %t", len(w.pods()), w.held())
	}
	w.cfg.Switches.KeepArtifacts = false
	w.expectDeletes("key")
}
