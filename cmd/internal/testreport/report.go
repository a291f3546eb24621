// Package testreport writes the results of `oarlock test`, for a person and as JUnit XML, and keeps the tests' snapshots.
package testreport

import (
	"fmt"
	"io"
	"strings"
	"time"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/offline"
)

// A Case is one test that has run, or a file whose tests could not be read.
type Case struct {
	File, Name string
	offline.TestResult
	// Diff shows how its snapshot has changed, if it has.
	Diff []string
	Took time.Duration
}

// Passed reports whether the case has no problem.
func (c *Case) Passed() bool { return len(c.Problems) == 0 }

const (
	// treeSize is the room for one workflow's tree. Past it the nodes that succeeded are left out first.
	treeWidth, treeHeight = 160, 60
	maxTrees              = 5
)

// details returns the lines that say why a case has not passed. They are safe to print.
func (c *Case) details(theme view.Theme) (lines []string) {
	for _, p := range c.Problems {
		lines = append(lines, p.String())
	}
	for _, line := range c.Diff {
		lines = append(lines, "  "+view.Clean(line))
	}
	for _, wf := range c.Workflows[:min(len(c.Workflows), maxTrees)] {
		lines = append(append(lines, ""), theme.Final(view.NewOutline(wf), view.Size{Width: treeWidth, Height: treeHeight}, c.Now)...)
	}
	if more := len(c.Workflows) - maxTrees; more > 0 {
		lines = append(lines, "", fmt.Sprintf("and %d more workflows", more))
	}
	return lines
}

// Print writes a line for a case, and the details if it has not passed or verbose is set.
func (c *Case) Print(out io.Writer, theme view.Theme, verbose bool) {
	mark := "ok   "
	switch {
	case c.BadInput:
		mark = "ERROR"
	case !c.Passed():
		mark = "FAIL "
	}
	fmt.Fprintln(out, mark, view.Clean(strings.TrimSuffix(c.File+": "+c.Name, ": ")))
	if c.Passed() && !verbose {
		return
	}
	for _, line := range append(c.details(theme), "") {
		fmt.Fprintln(out, strings.TrimRight("      "+line, " "))
	}
}

// Totals count cases.
type Totals struct {
	Passed, Failed, Bad int
	Took                time.Duration
}

// Sum counts the cases.
func Sum(cases []Case) (t Totals) {
	for _, c := range cases {
		switch t.Took += c.Took; {
		case c.BadInput:
			t.Bad++
		case c.Passed():
			t.Passed++
		default:
			t.Failed++
		}
	}
	return t
}

func (t Totals) String() string {
	text := fmt.Sprintf("%d passed, %d failed", t.Passed, t.Failed)
	if t.Bad > 0 {
		text += fmt.Sprintf(", %d could not run", t.Bad)
	}
	return fmt.Sprintf("%s, in %.2f s", text, t.Took.Seconds())
}
