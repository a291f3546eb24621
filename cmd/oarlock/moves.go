package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/split"
)

// moves is how an installation stands towards Argo.
type moves struct {
	install.DesiredState
	// state is nil if there is no split.
	state *split.State
}

// readMoves leaves out what the caller may not read.
func readMoves(ctx context.Context, client *kubeclient.Client, namespace string) (m moves) {
	m.DesiredState, _ = install.ReadDesiredState(ctx, client, namespace)
	if m.Split != "" {
		m.state, _, _ = m.Split.Read(ctx, client)
	}
	return m
}

const pausedForRelease = "`oarlock release` is handing the workflows back, so Oarlock starts no step"

func (m moves) paused() bool { return m.Release == install.Finishing || m.Release == install.Stopped }

// lines says which namespaces are whose, and what waits. It is empty for an installation that runs everything.
func (m moves) lines() (lines []string) {
	if m.state != nil {
		for _, phase := range []split.Phase{split.Oarlock, split.Adopting, split.Returning, split.Argo} {
			if keys := m.state.Sides.In(phase); len(keys) > 0 {
				lines = append(lines, fmt.Sprintf("%s: %s", phase, nameNamespaces(keys, m.state.Sides.All(phase))))
			}
		}
		if m.state.Begun > 0 {
			lines = append(lines, fmt.Sprintf("Oarlock is finishing %s in the namespaces that are returning.", countOf(m.state.Begun, "workflow")))
		}
	}
	for _, cause := range m.waits() {
		lines = append(lines, "Waiting: "+cause)
	}
	if m.Release == install.Released {
		lines = append(lines, "The installation has been released.")
	}
	return lines
}

// nameNamespaces lists some keys of a split.Sides. If they are all of its keys, split.Others covers the rest.
func nameNamespaces(keys []string, all bool) string {
	switch {
	case !slices.Contains(keys, split.Others):
		return strings.Join(keys, ", ")
	case all:
		return "all namespaces"
	}
	return "all other namespaces"
}

func (m moves) waits() (causes []string) {
	if m.paused() {
		causes = append(causes, pausedForRelease)
	}
	if m.Waiting != "" && m.Release != install.Released {
		causes = append(causes, m.Waiting)
	}
	if m.state != nil {
		for _, wait := range m.state.Waits {
			causes = append(causes, describeWait(wait))
		}
	}
	return slices.Compact(causes)
}

func describeWait(wait split.Wait) string {
	if wait.Namespace == "" {
		return wait.Cause
	}
	return "in namespace " + wait.Namespace + ", " + wait.Cause
}

// addTo says in an explanation what a move has to do with the workflow.
func (m moves) addTo(e *ownedExplanation) {
	if e.Phase.Finished() || slices.ContainsFunc(e.Waits, func(w controller.Wait) bool { return w.Kind == "move" }) {
		return
	}
	phase := split.Oarlock
	if m.state != nil {
		phase = m.state.Sides.Of(e.Namespace).Phase
	}
	wait := controller.Wait{Kind: "move"}
	switch {
	case phase == split.Argo || m.Release == install.Released || phase == split.Returning && e.LastWriter == "":
		e.Argo, e.Shard, e.Replica = true, "", nil
		for i, w := range e.Waits {
			if w.Kind == "owner" {
				e.Waits[i].Cause, e.Waits[i].Until = "its next move is Argo's", "Argo's controller looks at it"
				if phase == split.Returning && e.Phase == "" {
					e.Waits[i].Cause = "its namespace is being returned, so a replica or `oarlock return` gives it to Argo"
				}
			}
		}
		return
	case m.paused():
		wait.Cause, wait.Until = pausedForRelease, "the running pods have ended, and Argo's controller runs"
	case m.Waiting != "":
		wait.Cause, wait.Until = "Oarlock does not run it, since "+m.Waiting, "that is done"
	case phase == split.Adopting:
		wait.Cause, wait.Until = "its namespace is being adopted", "Argo's controller runs with a filter that hides it; see `oarlock shards`"
	default:
		return
	}
	e.Waits = slices.Insert(e.Waits, 0, wait)
}

// printLines prints text that a tenant may have had a part in.
func printLines(out io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(out, view.Clean(line))
	}
}
