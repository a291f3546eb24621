package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Problem is something wrong with a file. Line and Column count from 1, and are 0 for an object that is in no file.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Path names the field, as in spec.templates[1].steps[0][2].template, if there is one.
	Path  string `json:"path,omitempty"`
	Cause string `json:"cause"`
	// Warning marks what does not stop a workflow from running.
	Warning bool `json:"warning"`
}

// String returns "file:line:column: path: cause" as one line that is safe to print.
func (p Problem) String() string {
	text := fmt.Sprintf("%s:%d:%d: ", p.File, p.Line, p.Column)
	if p.Line == 0 {
		text = p.File + ": "
	}
	if p.Warning {
		text += "warning: "
	}
	if p.Path != "" {
		text += p.Path + ": "
	}
	return printable(text + p.Cause)
}

// Problems are all that was found.
type Problems []Problem

// Failed reports whether any is more than a warning.
func (ps Problems) Failed() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning })
}

// warningIf returns the problem as a warning if a condition holds, and as an error otherwise.
func (p Problem) warningIf(holds bool) Problem {
	p.Warning = holds
	return p
}

func (p Problem) asWarning() Problem { return p.warningIf(true) }

func problemAt(file string, n *yaml.Node, cause string) Problem {
	return Problem{File: file, Line: n.Line, Column: n.Column, Cause: printable(cause)}
}

// printable spells out the characters that a terminal would act on.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// cursor turns byte offsets, which must not decrease, into lines and columns.
type cursor struct {
	text   []byte
	offset int
	// lines and columns are those passed.
	lines, columns int
}

// at returns an empty node that lies at the offset.
func (c *cursor) at(offset int) *yaml.Node {
	for ; c.offset < offset; c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.lines, c.columns = c.lines+1, 0
		} else if utf8.RuneStart(b) {
			c.columns++
		}
	}
	return &yaml.Node{Line: c.lines + 1, Column: c.columns + 1}
}
