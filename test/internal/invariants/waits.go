package invariants

import "time"

// Wait is a time in which a workflow needed only its controller.
type Wait struct {
	Workflow string
	// For says what ended the wait.
	For      string
	From, To time.Time
}

// Length is how long the wait was.
func (w Wait) Length() time.Duration { return w.To.Sub(w.From) }

// Waits returns the waits of a finished workflow whose pods run one after another: from its creation,
// and from each pod's exit, until the next pod is ungated or the workflow finishes. The node's time is left out.
func (w *Checker) Waits(name string) (waits []Wait) {
	wf := w.Workflow(name)
	from := wf.Created
	for _, p := range w.Pods(name) {
		if !p.Started.IsZero() {
			waits = append(waits, Wait{name, "pod " + p.Name, from, p.Ungated})
			from = p.Exited
		}
	}
	return append(waits, Wait{name, "its end", from, wf.Finished})
}
