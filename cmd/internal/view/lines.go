package view

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"oarlock.dev/oarlock/controller/api"
)

// A label leaves most of a line to the log.
const (
	maxLabelWidth = 40
	maxItemWidth  = 20
)

var (
	groupIndex = regexp.MustCompile(`\[\d+\]\.`)
	loopItem   = regexp.MustCompile(`\(\d+:[^()]*`)
)

// Label shortens a node's full name, such as wf[0].test[1].unit(2:linux), to test.unit(2:linux).
func Label(workflow, nodeName string) string {
	label := cell(nodeName)
	if rest := groupIndex.ReplaceAllString(strings.TrimPrefix(label, workflow), "."); strings.HasPrefix(rest, ".") {
		label = rest[1:]
	}
	label = loopItem.ReplaceAllStringFunc(label, func(item string) string { return clip(item, maxItemWidth) })
	if excess := lipgloss.Width(label) - maxLabelWidth; excess > 0 {
		return ansi.TruncateLeft(label, excess+1, "…")
	}
	return label
}

// LogPrefix starts each line of a container's log.
func (t Theme) LogPrefix(workflow, nodeName, container string) string {
	label := Label(workflow, nodeName)
	if container != "main" {
		label += "/" + cell(container)
	}
	return t.label(label) + t.faint(" | ")
}

// Note draws a line that Oarlock itself has to say.
func (t Theme) Note(text string) string { return t.faint(Clean(text)) }

// Events has a line for each step whose phase or message has changed. Before may be nil.
func Events(before map[string]*api.Node, wf *api.Workflow) []string {
	var changed []*api.Node
	for id, n := range wf.Status.Nodes {
		old := before[id]
		if old != nil && old.Phase == n.Phase && old.Message == n.Message && old.Daemoned == n.Daemoned {
			continue
		}
		// A group gets a line only if it says something that its members' lines do not.
		if !isGroup(n) || n.Message != "" && n.Type != api.TypeStepGroup {
			changed = append(changed, n)
		}
	}
	slices.SortFunc(changed, func(a, b *api.Node) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt.Time), cmp.Compare(progression(b), progression(a)), naturalOrder(a.Name, b.Name))
	})
	lines := make([]string, len(changed))
	for i, n := range changed {
		lines[i] = Label(wf.Name, n.Name) + ": " + cell(string(n.Phase))
		if n.Phase.Completed() && !n.StartedAt.IsZero() {
			lines[i] += " after " + span(n.FinishedAt.Sub(n.StartedAt.Time))
		}
		if n.Daemoned {
			lines[i] += ", serving at " + cell(n.PodIP)
		}
		if n.Message != "" {
			lines[i] += ": " + cell(n.Message)
		}
	}
	return lines
}

// progression orders nodes that started in the same second. Finished ones come first, because they caused the others to
// start.
func progression(n *api.Node) int {
	return slices.Index([]api.Phase{api.Pending, api.Running, api.Omitted, api.Skipped, api.Error, api.Failed, api.Succeeded}, n.Phase)
}
