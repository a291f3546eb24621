package engine_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// epoch is not on a whole second, as stored times are.
var epoch = time.Date(2030, 1, 2, 3, 4, 5, 700_000_000, time.UTC)

// world stands in for the reconciler and the cluster. Every reconcile is made twice, by the
// kept Run and by one loaded from the last commit, and checked against the invariants.
type world struct {
	t   testing.TB
	cfg *config.Config
	now time.Time
	run *engine.Run
	// stored is the last commit.
	stored []byte
	// unchecked leaves out the checks, whose cost follows the size of the workflow.
	unchecked bool

	pods   map[string]*fakePod
	behave func(*corev1.Pod) behaviour
	// refuse, if set, may give a fact in place of creating a pod.
	refuse  func(*corev1.Pod) engine.PodFact
	answers map[engine.Need]engine.Answer
	room    int
	locks   lockTable

	last     engine.Decision
	commits  int
	started  []*fakePod
	events   []engine.Event
	requests []engine.Request
}

func newWorld(t testing.TB, workflow []byte) *world {
	t.Helper()
	cfg, _, err := config.Parse(nil, config.Settings{HelperImage: "helper"})
	if err != nil {
		t.Fatal(err)
	}
	wf := decode(t, workflow)
	wf.Namespace, wf.UID, wf.CreationTimestamp = "ns", "uid", metav1.NewTime(epoch)
	return &world{
		t: t, cfg: cfg, now: epoch, stored: encode(t, wf), room: 500,
		pods: map[string]*fakePod{}, behave: scripted, answers: map[engine.Need]engine.Answer{},
	}
}

func decode(t testing.TB, data []byte) *api.Workflow {
	t.Helper()
	wf := &api.Workflow{}
	if err := json.Unmarshal(data, wf); err != nil {
		t.Fatal(err)
	}
	return wf
}

func encode(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (w *world) wf() *api.Workflow {
	if w.run == nil {
		w.run = engine.Load(decode(w.t, w.stored), w.cfg)
	}
	return w.run.Workflow()
}

// edit writes the workflow as a client does, which costs the reconciler its Run.
func (w *world) edit(change func(*api.Workflow)) {
	wf := decode(w.t, encode(w.t, w.wf()))
	change(wf)
	w.stored, w.run = encode(w.t, wf), nil
}

// turn is the facts of one reconcile.
type turn struct {
	*world
	created  map[string]*fakePod
	refused  map[string]engine.PodFact
	answered map[engine.Need]bool
	// verdicts are keyed by holder.
	verdicts map[string]permit.Verdict
	// decision sums up the reconcile's decisions.
	decision engine.Decision
}

func (t *turn) Room() int { return t.room - len(t.created) }

func (t *turn) PhasesDue() time.Time { return time.Time{} }

func (t *turn) Answer(need engine.Need) (engine.Answer, bool) {
	if need.Kind == engine.NeedPermits {
		verdict, ok := t.verdicts[need.Name]
		return engine.Answer{Verdict: verdict}, ok
	}
	answer, ok := t.answers[need]
	if !ok {
		answer.NotFound = true
	}
	return answer, t.answered[need]
}

func (t *turn) Pod(id string) engine.PodFact {
	if p := t.created[id]; p != nil {
		return p.fact
	}
	if p := t.pods[id]; p != nil {
		return p.fact
	}
	return t.refused[id]
}

func (w *world) takeTurn(run *engine.Run) *turn {
	t := &turn{world: w, created: map[string]*fakePod{}, refused: map[string]engine.PodFact{}, answered: map[engine.Need]bool{}}
	for range 1000 {
		d := run.Decide(w.now, t)
		sum := &t.decision
		sum.Changed, sum.Stuck, sum.Waits, sum.WakeAt = sum.Changed || d.Changed, d.Stuck, d.Waits, d.WakeAt
		sum.Start, sum.Needs, sum.Events = append(sum.Start, d.Start...), append(sum.Needs, d.Needs...), append(sum.Events, d.Events...)
		sum.Samples = append(sum.Samples, d.Samples...)
		if len(d.Start)+len(d.Needs) == 0 {
			return t
		}
		t.verdicts = w.locks.judge(run.Workflow(), d.LockRequests)
		for _, need := range d.Needs {
			t.answered[need.Need] = true
		}
		for _, start := range d.Start {
			t.create(start)
		}
	}
	w.t.Fatal("the reconcile does not converge")
	return nil
}

func (t *turn) create(start engine.Start) {
	if t.created[start.NodeID] != nil {
		t.t.Fatalf("%s was offered twice", start.Pod.Name)
	}
	if t.refuse != nil {
		if fact := t.refuse(start.Pod); fact.CreateError != "" {
			t.refused[start.NodeID] = fact
			return
		}
	}
	t.created[start.NodeID] = newFakePod(start.Pod, fmt.Sprint(len(t.started), "-", start.NodeID), t.now, t.behave(start.Pod))
}

// reconcile makes one reconcile and commits it.
func (w *world) reconcile() {
	w.t.Helper()
	wf := w.wf()
	for _, p := range w.pods {
		p.advance(w.now)
	}
	t := w.takeTurn(w.run)
	if !w.unchecked {
		w.check(t)
	}
	w.last = t.decision
	w.events, w.requests = append(w.events, w.last.Events...), append(w.requests, w.last.Needs...)
	if w.last.Changed {
		w.commits++
	}
	for _, start := range w.last.Start {
		if p := t.created[start.NodeID]; p != nil && !wf.Status.Nodes[start.NodeID].Phase.Finished() {
			w.pods[start.NodeID], w.started = p, append(w.started, p)
		}
	}
	maps.DeleteFunc(w.pods, func(id string, _ *fakePod) bool {
		n := wf.Status.Nodes[id]
		return n == nil || n.Phase.Finished() || n.AwaitsPod()
	})
}

// next returns when something next happens by itself, or zero.
func (w *world) next() time.Time {
	next := w.last.WakeAt
	if len(w.last.Start) >= w.room {
		return w.now
	}
	for _, p := range w.pods {
		if at := p.nextChange(); !at.IsZero() && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

// until runs the world until the condition holds or nothing more happens, and reports whether it holds.
func (w *world) until(condition func() bool) bool {
	w.t.Helper()
	for range 100_000 {
		if w.reconcile(); condition() {
			return true
		}
		next := w.next()
		if next.IsZero() || w.finished() {
			return false
		}
		if next.After(w.now) {
			w.now = next
		}
	}
	w.t.Fatalf("the workflow does not end:\n%s", w.tree())
	return false
}

func (w *world) finished() bool { return w.wf().Status.Phase.Finished() }

// settle runs the world until nothing more happens by itself.
func (w *world) settle() *world {
	w.t.Helper()
	w.until(w.finished)
	return w
}

// reach runs the world until a node is in a phase.
func (w *world) reach(name string, phase api.Phase) *world {
	w.t.Helper()
	if !w.until(func() bool { return w.node(name) != nil && w.node(name).Phase == phase }) {
		w.t.Fatalf("%s never became %s:\n%s", name, phase, w.tree())
	}
	return w
}

// node finds a node by the end of its name, taking the shortest such name.
func (w *world) node(name string) (found *api.Node) {
	for _, n := range w.wf().Status.Nodes {
		if (n.Name == name || n.DisplayName == name || strings.HasSuffix(n.Name, "."+name)) && (found == nil || len(n.Name) < len(found.Name)) {
			found = n
		}
	}
	return found
}

func (w *world) tree() string {
	status := w.wf().Status
	var lines []string
	for _, n := range status.Nodes {
		lines = append(lines, fmt.Sprintf("  %s %s %s %q", n.Name, n.Type, n.Phase, n.Message))
	}
	slices.Sort(lines)
	return fmt.Sprintf("%s %q, waiting on %v\n%s", status.Phase, status.Message, w.last.Waits, strings.Join(lines[:min(len(lines), 200)], "\n"))
}
