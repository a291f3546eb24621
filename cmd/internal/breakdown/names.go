package breakdown

import (
	"cmp"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// Path names the node within its workflow, without the step groups: "test.unit(2:linux)" for "wf[0].test[1].unit(2:linux)".
// The entrypoint goes by its template's name. The root's path is empty.
func (b *Bar) Path() string {
	if b.Parent == nil {
		return ""
	}
	rest := strings.TrimPrefix(b.Name, b.workflow)
	if b.Type != api.TypeStepGroup {
		rest = without(rest, true)
	}
	if path, inside := strings.CutPrefix(rest, "."); inside {
		return path
	}
	top := b
	for top.Parent.Parent != nil {
		top = top.Parent
	}
	if top.Name != b.workflow {
		return cmp.Or(rest, b.Name)
	}
	return cmp.Or(top.Template(), "entrypoint") + rest
}

// Step is what a node has in common with its other attempts and items, in this run and in others: its name without the
// workflow's, and without step groups, items and attempts. It is empty for the entrypoint and for the root.
func (b *Bar) Step() string {
	return strings.TrimPrefix(without(strings.TrimPrefix(b.Name, b.workflow), false), ".")
}

// without removes the step groups from a name. Items and attempts go too, unless they are to be kept. An item's label may
// hold any character but a parenthesis.
func without(name string, keepItems bool) string {
	var out strings.Builder
	for {
		open := strings.IndexAny(name, "[(")
		if open < 0 {
			break
		}
		closer := byte(']')
		if name[open] == '(' {
			closer = ')'
		}
		end := strings.IndexByte(name[open:], closer) + open + 1
		if end == open {
			break
		}
		if keepItems && closer == ')' {
			open = end
		}
		out.WriteString(name[:open])
		name = name[end:]
	}
	return out.String() + name
}

// Who is the bar's path, or some words for the root.
func (b *Bar) Who() string {
	if b.Parent == nil {
		return "the workflow"
	}
	return b.Path()
}

// label names the bar in a tree, below the bar that contains it.
func (b *Bar) label() string {
	switch {
	case b.Name == b.workflow && b.Parent != nil || b.depth == 2 && b.Parent.Name == b.workflow && b.Flag.Retried:
		return b.Path()
	case b.Type == api.TypeStepGroup:
		return "group " + strings.Trim(b.Name[strings.LastIndexByte(b.Name, '[')+1:], "]")
	case b.depth == 1:
		return b.Path()
	}
	return cmp.Or(b.DisplayName, b.Name)
}
