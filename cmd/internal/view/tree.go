package view

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/controller/api"
)

// Size is the room for a drawing, in characters.
type Size struct{ Width, Height int }

// Unlimited is the room in a file or a pipe.
var Unlimited = Size{Width: math.MaxInt32, Height: math.MaxInt32}

const (
	// maxIndent keeps a deep recursion from pushing its names out of sight.
	maxIndent = 8
	// maxNameWidth keeps one long loop item from pushing every row's details away.
	maxNameWidth = 64
	barWidth     = 20
)

// Live draws a running workflow: its tree, and a line of progress.
func (t Theme) Live(o *Outline, room Size, now time.Time) []string {
	wf := o.workflow
	status := t.phase(wf.Status.Phase)
	var done, total int
	if _, err := fmt.Sscanf(wf.Status.Progress, "%d/%d", &done, &total); err == nil && total > 0 {
		filled := int(barWidth * min(max(float64(done)/float64(total), 0), 1))
		status += fmt.Sprintf(" %s%s %d/%d", t.paint(green, strings.Repeat("━", filled)),
			t.faint(strings.Repeat("─", barWidth-filled)), done, total)
	}
	details := slices.DeleteFunc([]string{
		elapsed(wf.Status.StartedAt.Time, wf.Status.FinishedAt.Time, now), owner(wf), cell(wf.Status.Message),
	}, func(detail string) bool { return detail == "" })
	status += "  " + t.faint(strings.Join(details, " · "))
	return append(t.tree(o, Size{room.Width, room.Height - 1}, now, now), clip(status, room.Width))
}

// Final draws how a workflow ended, or how it stands: its tree, its outputs, and who ran it.
// Only the tree is cut to the room.
func (t Theme) Final(o *Outline, room Size, now time.Time) []string {
	wf := o.workflow
	lines := t.tree(o, room, now, time.Time{})
	if outputs := t.outputs(wf); len(outputs) > 0 {
		lines = append(append(lines, "", t.bold("Outputs")), outputs...)
	}
	verdict := cell(wf.Name) + " " + t.phase(wf.Status.Phase)
	if took := elapsed(wf.Status.StartedAt.Time, wf.Status.FinishedAt.Time, now); took != "" {
		verdict += " after " + took
	}
	if who := owner(wf); who != "" {
		verdict += ", on " + who
	}
	lines = append(lines, "", verdict)
	if wf.Status.Message != "" {
		lines = append(lines, strings.Split(CleanLines(wf.Status.Message), "\n")...)
	}
	return lines
}

func owner(wf *api.Workflow) string {
	replica, shard := wf.Annotations[api.AnnotationReplica], wf.Labels[api.LabelShard]
	if replica == "" || shard == "" {
		return ""
	}
	return cell(replica + ", shard " + shard)
}

// tree draws spinners as they are at spin, or not at all if that is zero.
func (t Theme) tree(o *Outline, room Size, now, spin time.Time) []string {
	if room.Height < 2 {
		return nil
	}
	rows, hidden := o.choose(room.Height)
	lines := guides(rows)
	nameWidth := 0
	for i, r := range rows {
		name := cell(cmp.Or(r.node.DisplayName, r.node.Name))
		if r.depth == 0 {
			name = t.bold(name)
		}
		lines[i] = clip(t.faint(lines[i])+t.mark(r.node, spin)+" "+name, min(room.Width*3/5, maxNameWidth))
		nameWidth = max(nameWidth, lipgloss.Width(lines[i]))
	}
	for i, r := range rows {
		lines[i] = clip(strings.TrimRight(pad(lines[i], nameWidth)+t.details(r.node, now), " "), room.Width)
	}
	if hidden != nil {
		lines = append(lines, clip(t.faint(hiddenLine(hidden)), room.Width))
	}
	return lines
}

func (t Theme) details(n *api.Node, now time.Time) string {
	took := ""
	if n.Type != api.TypeSkipped {
		took = elapsed(n.StartedAt.Time, n.FinishedAt.Time, now)
	}
	note := t.faint(cell(n.Message))
	switch {
	case n.Message != "" && n.Phase.Unsuccessful():
		note = t.paint(red, cell(n.Message))
	case n.Message == "" && n.Daemoned:
		note = t.faint(cell("serving at " + n.PodIP))
	case n.Message == "" && n.Type.RunsPod() && n.Phase == api.Running && n.Progress != "0/1":
		note = t.faint(cell(n.Progress))
	}
	return t.faint(fmt.Sprintf(" %6s", took)) + "  " + note
}

// guides draws the branches to the left of each row.
func guides(rows []row) []string {
	lines := make([]string, len(rows))
	// continues says, for each depth, whether a sibling comes further down.
	var continues []bool
	for i, r := range slices.Backward(rows) {
		for len(continues) <= r.depth {
			continues = append(continues, false)
		}
		continues = continues[:r.depth+1]
		for depth := max(1, r.depth-maxIndent+1); depth <= r.depth; depth++ {
			switch {
			case depth < r.depth && continues[depth]:
				lines[i] += "│ "
			case depth < r.depth:
				lines[i] += "  "
			case continues[depth]:
				lines[i] += "├ "
			default:
				lines[i] += "└ "
			}
		}
		continues[r.depth] = true
	}
	return lines
}

func hiddenLine(hidden map[api.Phase]int) string {
	var counts []string
	for _, phase := range slices.Sorted(maps.Keys(hidden)) {
		counts = append(counts, fmt.Sprintf("%d %s", hidden[phase], cell(strings.ToLower(string(phase)))))
	}
	return "… and " + strings.Join(counts, ", ")
}

// outputs are the entrypoint's and the global ones.
func (t Theme) outputs(wf *api.Workflow) []string {
	values := map[string]string{}
	sources := []*api.Outputs{wf.Status.Outputs}
	if root := wf.Status.Nodes[wf.Name]; root != nil {
		sources = append(sources, root.Outputs)
	}
	for _, outputs := range sources {
		if outputs == nil {
			continue
		}
		if outputs.Result != nil {
			values["result"] = *outputs.Result
		}
		for _, parameter := range outputs.Parameters {
			if parameter.Value != nil {
				values[parameter.Name] = string(*parameter.Value)
			}
		}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lead := "  " + t.paint(cyan, cell(name)) + ": "
		for line := range strings.SplitSeq(CleanLines(values[name]), "\n") {
			lines = append(lines, lead+line)
			lead = pad("", lipgloss.Width(lead))
		}
	}
	return lines
}
