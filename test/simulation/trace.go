package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// shortTrace is how many of the trace's last lines a failure shows, in addition to the faults and the clients' actions.
const shortTrace = 40

// A weight says how much a line of the trace matters.
type weight int

const (
	routine weight = iota
	ordinary
	notable
)

// A Trace is everything that happened in a run. Few traces are ever read, so lines are formatted only on demand.
type Trace struct {
	began time.Time
	lines []line
}

type line struct {
	at     time.Duration
	weight weight
	format string
	args   []any
}

func (l line) String() string {
	return fmt.Sprintf("%11.6f  ", l.at.Seconds()) + fmt.Sprintf(l.format, l.args...)
}

// note adds a line. The arguments are formatted later, so they must never change.
func (t *Trace) note(weight weight, format string, args ...any) {
	t.lines = append(t.lines, line{time.Since(t.began), weight, format, args})
}

// String returns every line.
func (t *Trace) String() string {
	var text strings.Builder
	for _, l := range t.lines {
		fmt.Fprintln(&text, l)
	}
	return text.String()
}

// Short returns the notable lines, and the last few ordinary ones.
func (t *Trace) Short() string {
	var kept []string
	for _, l := range slices.Backward(t.lines) {
		if l.weight == notable || l.weight == ordinary && len(kept) < shortTrace {
			kept = append(kept, l.String())
		}
	}
	slices.Reverse(kept)
	return strings.Join(kept, "\n")
}

// podChange and workflowChange describe a new version in the trace.
type (
	podChange      struct{ pod *corev1.Pod }
	workflowChange struct{ before, after *api.Workflow }
)

func (c podChange) String() string {
	p := c.pod
	words := []string{p.Namespace + "/" + p.Name, string(p.UID), "v" + p.ResourceVersion, string(p.Status.Phase)}
	for word, holds := range map[string]bool{
		"gated": gated(p), "held": len(p.Finalizers) > 0, "bound": p.Spec.NodeName != "",
		"deleting": p.DeletionTimestamp != nil, "stopping": p.Spec.ActiveDeadlineSeconds != nil,
	} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words[4:])
	return strings.Join(words, " ")
}

func (c workflowChange) String() string {
	wf := c.after
	words := []string{fmt.Sprintf("%s/%s v%s %s %q epoch %d",
		wf.Namespace, wf.Name, wf.ResourceVersion, cmp.Or(wf.Status.Phase, "-"), wf.Status.Message, stampOf(wf).epoch)}
	if starting := wf.Annotations[api.AnnotationStarting]; starting != "" {
		words = append(words, "starting "+starting)
	}
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		if n, was := wf.Status.Nodes[id], c.before.Status.Nodes[id]; was == nil || was.Phase != n.Phase || was.Message != n.Message {
			words = append(words, strings.TrimSpace(fmt.Sprintf("%s %s %s", n.Name, n.Phase, n.Message)))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.before.Status.Nodes)) {
		if wf.Status.Nodes[id] == nil {
			words = append(words, c.before.Status.Nodes[id].Name+" dropped")
		}
	}
	return strings.Join(words, "; ")
}

func (t *Trace) noteChange(c apimodel.Change) {
	p, isPod := c.After.(*corev1.Pod)
	switch {
	case c.Resource == apimodel.Leases:
	case c.After == nil:
		t.note(ordinary, "  %s removes %s", c.User, c.Key)
	case isPod:
		t.note(ordinary, "  %s writes pod %s", c.User, podChange{p})
	case c.Resource == apimodel.Events:
		t.note(ordinary, "  %s sends the Event %q", c.User, c.After.(*corev1.Event).Message)
	case c.Resource != apimodel.Workflows: // Those are noted once they are decoded.
		t.note(ordinary, "  %s writes %s", c.User, c.Key)
	}
}
