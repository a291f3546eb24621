package invariants

import "time"

// Wait is a period in which a workflow was waiting for the controller and for nothing else.
type Wait struct {
	Workflow string
	// For says what ended the wait.
	For      string
	From, To time.Time
}

// Length is how long the wait was.
func (w Wait) Length() time.Duration { return w.To.Sub(w.From) }

// Waits returns the waits of a finished workflow whose pods run one after another. A wait starts when the workflow is
// created or a pod exits. It ends when the next pod is ungated or the workflow finishes, so the kubelet's time is not
// included.
func (c *Checker) Waits(name string) (waits []Wait) {
	wf := c.Workflow(name)
	from := wf.Created
	for _, p := range c.Pods(name) {
		if !p.Started.IsZero() {
			waits = append(waits, Wait{name, "pod " + p.Name, from, p.Ungated})
			from = p.Exited
		}
	}
	return append(waits, Wait{name, "its end", from, wf.Finished})
}
