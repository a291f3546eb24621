package runner

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/times"
)

// A Workflow is one that was submitted to a Cluster. Only Cluster.Edit may change it.
type Workflow struct {
	*api.Workflow
	// Edited says that a client has written it.
	Edited bool

	run *engine.Run
	// decision is the engine's latest.
	decision engine.Decision
	// pods are those of the open nodes, by node ID.
	pods map[string]*virtualPod
	// due says that something has happened which the engine has not seen.
	due bool
	// permits are those that it held or asked for after its last reconcile.
	permits sets.Set[permit.Permit]
}

// Finished reports whether the workflow has ended.
func (w *Workflow) Finished() bool { return w.Status.Phase.Finished() }

// Waits returns what the workflow waits on.
func (w *Workflow) Waits() []engine.Wait { return w.decision.Waits }

// IsRunning reports whether a node's pod runs. A short step's node is never written as Running.
func (w *Workflow) IsRunning(n *api.Node) bool {
	p := w.pods[n.ID]
	return p != nil && !p.StartedAt.IsZero()
}

// notePermits reports whether the workflow has released a permit, or has ceased to ask for one that it did not get.
func (w *Workflow) notePermits() (gaveUp bool) {
	before := w.permits
	w.permits = sets.New(permit.RecordOf(w.Workflow).Held()...)
	for _, r := range w.decision.LockRequests {
		w.permits.Insert(r.Permits()...)
	}
	return w.Finished() || !w.permits.IsSuperset(before)
}

// next returns when something next happens to the workflow by itself, or zero.
func (w *Workflow) next() time.Time {
	next := w.decision.WakeAt
	for _, p := range w.pods {
		next = times.Earliest(next, p.changesAt)
	}
	return next
}

// catchUp brings the pods up to a time, and notes whether the engine has to look.
func (w *Workflow) catchUp(now time.Time) {
	reached := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	w.due = w.due || reached(w.decision.WakeAt)
	for _, p := range w.pods {
		for reached(p.changesAt) {
			p.update(p.changesAt)
			w.due = true
		}
	}
}

// stopPods does what a replica does after a commit: it stops the pods that their nodes no longer need.
func (w *Workflow) stopPods(now time.Time) {
	maps.DeleteFunc(w.pods, func(id string, p *virtualPod) bool {
		n := w.Status.Nodes[id]
		unneeded := n == nil || n.Phase.Finished() || n.AwaitsPod()
		if unneeded || n.Stopping() && p.EndedAt.IsZero() {
			p.stop(now)
			w.due = w.due || !unneeded
		}
		return unneeded
	})
}

// Edit writes a workflow as a client does: the engine then starts afresh from what is stored. If change fails, nothing is written.
func (c *Cluster) Edit(w *Workflow, change func(*api.Workflow) error) error {
	data, err := json.Marshal(w.Workflow)
	if err != nil {
		return err
	}
	edited := &api.Workflow{}
	if err := json.Unmarshal(data, edited); err != nil {
		return err
	}
	if err := change(edited); err != nil {
		return err
	}
	edited.Generation++
	w.Workflow, w.run, w.due, w.Edited = edited, engine.Load(edited, c.Config), true, true
	if !slices.Contains(c.open, w) {
		c.open = append(c.open, w)
	}
	return nil
}

// facts are those of one reconcile.
type facts struct {
	pods    map[string]*virtualPod
	answers map[engine.Need]engine.Answer
}

// podsPerDecision bounds the work between two checks of the limits.
const podsPerDecision = 1000

func (f *facts) Room() int            { return podsPerDecision }
func (f *facts) PhasesDue() time.Time { return time.Time{} }

func (f *facts) Answer(need engine.Need) (engine.Answer, bool) {
	answer, ok := f.answers[need]
	return answer, ok
}

func (f *facts) Pod(id string) engine.PodFact {
	if p := f.pods[id]; p != nil {
		return p.fact
	}
	return engine.PodFact{}
}
