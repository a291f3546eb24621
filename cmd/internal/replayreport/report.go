// Package replayreport sums up the verdicts of `oarlock replay`. It groups differences by template and cause, and keeps
// only a count and an example of each group, so its size does not grow with the number of workflows.
package replayreport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/offline"
)

// A Result is how a workflow came out. Scripts rely on these values.
type Result string

// The results, from the worst.
const (
	// Different has a difference that is not listed. Listed has only those that are.
	Different Result = "different"
	Listed    Result = "listed"
	NotJudged Result = "not-judged"
	Same      Result = "same"
)

// ResultOf returns the worst that a verdict holds.
func ResultOf(v offline.Verdict) Result {
	switch {
	case slices.ContainsFunc(v.Differences, func(d offline.Difference) bool { return d.Listed == "" }):
		return Different
	case len(v.Differences) > 0:
		return Listed
	case len(v.NotJudged) > 0:
		return NotJudged
	}
	return Same
}

// JSONLine returns a verdict and its result as one line of JSON, in which all that a terminal would act on is escaped.
func JSONLine(v offline.Verdict) string {
	data, _ := json.Marshal(struct { // It holds only strings and a number.
		Result Result `json:"result"`
		offline.Verdict
	}{ResultOf(v), v})
	var line strings.Builder
	for _, r := range string(data) {
		if unicode.IsPrint(r) || r > math.MaxUint16 {
			line.WriteRune(r)
		} else {
			fmt.Fprintf(&line, `\u%04x`, r)
		}
	}
	return line.String()
}

// maxGroups bounds the groups that are kept, since causes hold names that users choose.
const maxGroups = 1000

type groupKey struct {
	result                  Result
	template, cause, listed string
}

type group struct {
	workflows int
	// example is the first of them, and difference is the group's there, if it has one.
	example    string
	difference *offline.Difference
}

// A Report is empty at first.
type Report struct {
	// Counts has the number of workflows with each result.
	Counts map[Result]int
	groups map[groupKey]*group
	// pods counts those that were compared, and ungrouped what found no room among the groups.
	pods, ungrouped int
}

// Add counts a verdict.
func (r *Report) Add(v offline.Verdict) {
	if r.Counts == nil {
		r.Counts, r.groups = map[Result]int{}, map[groupKey]*group{}
	}
	r.Counts[ResultOf(v)]++
	r.pods += v.Pods
	counted := map[groupKey]bool{}
	add := func(key groupKey, d *offline.Difference) {
		switch {
		case counted[key]:
		case r.groups[key] != nil:
			r.groups[key].workflows++
		case len(r.groups) == maxGroups:
			r.ungrouped++
		default:
			r.groups[key] = &group{1, strings.TrimPrefix(v.Namespace+"/"+v.Name, "/"), d}
		}
		counted[key] = true
	}
	for _, d := range v.Differences {
		key := groupKey{Listed, d.Template, d.Cause, d.Listed}
		if d.Listed == "" {
			key.result = Different
		}
		add(key, &d)
	}
	for _, reason := range v.NotJudged {
		add(groupKey{result: NotJudged, cause: reason}, nil)
	}
}

// Total returns the number of workflows.
func (r *Report) Total() int {
	return r.Counts[Same] + r.Counts[NotJudged] + r.Counts[Listed] + r.Counts[Different]
}

var headings = []struct {
	result Result
	text   string
}{
	{NotJudged, "Not judged"},
	{Listed, "Differences that docs/reference/compatibility.md lists"},
	{Different, "Differences with no explanation"},
}

// Print writes the groups, with the worst last, and a line of totals.
func (r *Report) Print(out io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintln(out, view.Clean(fmt.Sprintf(format, args...))) }
	keys := slices.SortedFunc(maps.Keys(r.groups), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(a.listed, b.listed), r.groups[b].workflows-r.groups[a].workflows,
			cmp.Compare(a.template, b.template), cmp.Compare(a.cause, b.cause))
	})
	for _, heading := range headings {
		own := slices.DeleteFunc(slices.Clone(keys), func(key groupKey) bool { return key.result != heading.result })
		for i, key := range own {
			if i == 0 {
				line("%s:", heading.text)
			}
			if key.listed != "" && (i == 0 || key.listed != own[i-1].listed) {
				line("  %q", key.listed)
			}
			g, subject := r.groups[key], ""
			if key.template != "" {
				subject = "template " + key.template + ": "
			}
			line("    %s%s (%s, such as %s)", subject, key.cause, workflows(g.workflows), g.example)
			if d := g.difference; d != nil {
				was, is := excerpts(d.Recorded, d.Replayed)
				line("      %s", cmp.Or(d.Node, "the workflow"))
				line("        recorded: %s", was)
				line("        replayed: %s", is)
			}
		}
		if len(own) > 0 {
			line("")
		}
	}
	if r.ungrouped > 0 {
		line("%d more findings are not shown; -o json has them all.", r.ungrouped)
	}
	line("%s: %d the same, %d with only listed differences, %d different, %d not judged. %d pods were compared.",
		workflows(r.Total()), r.Counts[Same], r.Counts[Listed], r.Counts[Different], r.Counts[NotJudged], r.pods)
}

func workflows(n int) string {
	if n == 1 {
		return "1 workflow"
	}
	return fmt.Sprint(n, " workflows")
}

// excerpts shows two values, each of which may be nil. Of long ones it shows where they first differ.
func excerpts(a, b *string) (string, string) {
	const most, before = 160, 40
	same := 0
	for a != nil && b != nil && same < min(len(*a), len(*b)) && (*a)[same] == (*b)[same] {
		same++
	}
	show := func(value *string) string {
		if value == nil {
			return "nothing"
		}
		text, lead := *value, ""
		if same > most-before {
			text, lead = text[same-before:], "..."
		}
		if len(text) > most {
			return lead + strconv.Quote(text[:most]) + "..."
		}
		return lead + strconv.Quote(text)
	}
	return show(a), show(b)
}
