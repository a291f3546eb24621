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

// problem returns an error at a path of the document, or as near to that path as the file goes.
func (d *Document) problem(path, cause string) Problem {
	p := problemAt(d.File, locate(d.root, path), cause)
	p.Path = printable(path)
	return p
}

// locate follows a plan.Fault's path, and returns the key of a field or else the item of a list.
func locate(root *yaml.Node, path string) *yaml.Node {
	if root == nil {
		return &yaml.Node{Line: 1, Column: 1}
	}
	found, n := root, root
	for path != "" {
		var step string
		var isIndex bool
		step, isIndex, path = cutStep(path)
		var key *yaml.Node
		if !isIndex {
			key, n = child(n, step)
		} else if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i < len(n.Content) {
			key, n = n.Content[i], dealias(n.Content[i])
		}
		if key == nil {
			break
		}
		found = key
	}
	return found
}

// cutStep takes name, [0] or ["name"] off the front of a path.
func cutStep(path string) (step string, isIndex bool, rest string) {
	path = strings.TrimPrefix(path, ".")
	inner, bracketed := strings.CutPrefix(path, "[")
	if !bracketed {
		if end := strings.IndexAny(path, ".["); end >= 0 {
			return path[:end], false, path[end:]
		}
		return path, false, ""
	}
	if quoted, err := strconv.QuotedPrefix(inner); err == nil {
		step, _ = strconv.Unquote(quoted)
		return step, false, strings.TrimPrefix(inner[len(quoted):], "]")
	}
	step, rest, _ = strings.Cut(inner, "]")
	return step, true, rest
}

// child returns the key and the value of the member of a mapping that counts, or nils.
func child(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if m := findMember(mapping, name); m.key != nil {
		return m.key, dealias(m.value)
	}
	return nil, nil
}

// member is a key and its value, which may be an alias, in the mapping where they are written.
type member struct{ mapping, key, value *yaml.Node }

// findMember returns the member of a mapping that wins among those with a name, or a zero member. The mapping must have
// been converted to JSON, which proves that its merge keys form no cycle.
func findMember(mapping *yaml.Node, name string) member {
	mapping = dealias(mapping)
	if mapping.Kind != yaml.MappingNode {
		return member{}
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if key.Tag != "!!merge" {
			if text, _ := keyText(key); text == name {
				return member{mapping, key, value}
			}
			continue
		}
		for _, source := range mergeSources(value) {
			if m := findMember(source, name); m.key != nil {
				return m
			}
		}
	}
	return member{}
}
