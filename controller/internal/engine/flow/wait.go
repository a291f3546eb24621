package flow

import (
	"cmp"
	"slices"
	"time"
)

// WaitKind is the sort of thing that a run waits on.
type WaitKind string

// The kinds of wait. Users see these values.
const (
	WaitPod         WaitKind = "pod"
	WaitTimer       WaitKind = "timer"
	WaitPerson      WaitKind = "person"
	WaitParallelism WaitKind = "slot"
	WaitLock        WaitKind = "lock"
	WaitAPI         WaitKind = "api"
)

// WaitNodes is for work that waits on other nodes. No Wait has this kind, since those nodes list their own waits.
const WaitNodes WaitKind = "nodes"

// Wait names one thing that a run waits on.
type Wait struct {
	// NodeID is empty if the workflow as a whole waits.
	NodeID string
	Kind   WaitKind
	Cause  string
	Since  time.Time
	// Until says what would end the wait.
	Until string
}

// Waits collects what one walk over a workflow has found it to wait on.
type Waits struct {
	List []Wait
	// Cause is the first lasting wait. It becomes the workflow's message.
	Cause string
	// shared lists the waits that were given to AddOnce.
	shared []Wait
}

// Reset forgets what an earlier walk has found.
func (w *Waits) Reset() { *w = Waits{List: w.List[:0]} }

// Add lists a wait, and returns the result of the work that has run into it.
func (w *Waits) Add(wait Wait) Result {
	w.List = append(w.List, wait)
	return Waiting(wait.Kind)
}

// AddOnce is Add for a wait that many nodes may run into.
func (w *Waits) AddOnce(wait Wait) Result {
	if slices.Contains(w.shared, wait) {
		return Waiting(wait.Kind)
	}
	w.shared = append(w.shared, wait)
	return w.Add(wait)
}

// Explain offers the cause of a lasting wait as the workflow's message. The first offer wins.
func (w *Waits) Explain(cause string) { w.Cause = cmp.Or(w.Cause, cause) }
