package manifest

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// textEdit puts a text in the place of the bytes from start up to end.
type textEdit struct {
	start, end int
	text       string
}

// textEditor gathers the edits of one file.
type textEditor struct {
	*source
	edits []textEdit
	// leaving are the keys whose members are taken out.
	leaving map[*yaml.Node]bool
	// dashIndents holds, for each document, how far its lists are indented under their keys.
	dashIndents map[*Document]int
}

// rewriteText returns the text with the rewrites carried out.
func rewriteText(s *source, rewrites []*rewrite) []byte {
	e := textEditor{source: s, leaving: map[*yaml.Node]bool{}, dashIndents: map[*Document]int{}}
	for _, r := range rewrites {
		switch r.action {
		case remove, prepend:
			e.leaving[r.key] = true
		case replaceList:
			e.leaving[r.listMember.key] = true
		}
	}
	for _, r := range rewrites {
		switch r.action {
		case rename:
			e.rename(r)
		case wrap:
			e.wrap(r)
		case remove:
			e.remove(r.member, span{})
		case replaceList:
			e.remove(r.listMember, span{})
			e.wrap(r)
		case prepend:
			e.prepend(r)
		}
	}
	slices.SortStableFunc(e.edits, func(a, b textEdit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out []byte
	done := 0
	for _, edit := range e.edits {
		// An edit that overlaps another is left out, and verify then refuses the result.
		if edit.start >= done && edit.end >= edit.start {
			out = append(append(out, s.text[done:edit.start]...), edit.text...)
			done = edit.end
		}
	}
	return append(out, s.text[done:]...)
}

func (e *textEditor) replace(start, end int, text string) {
	e.edits = append(e.edits, textEdit{start, end, text})
}

func (e *textEditor) insert(offset int, text string) { e.replace(offset, offset, text) }

// rename replaces the old field's name by that of its list, and keeps any quotes around it.
func (e *textEditor) rename(r *rewrite) {
	start, end := e.token(e.offsets[r.key])
	if i := strings.Index(e.text[start:end], r.name); i >= 0 {
		e.replace(start+i, start+i+len(r.name), r.list)
	}
}

func (e *textEditor) wrap(r *rewrite) {
	e.rename(r)
	start := e.offsets[r.value]
	if isFlow(r.mapping) || isFlow(r.value) {
		end, _ := e.flowEnd(start)
		e.insert(start, "[")
		e.insert(end, "]")
		return
	}
	if _, known := e.dashIndents[r.doc]; !known {
		e.dashIndents[r.doc], _ = dashIndent(r.doc.root)
	}
	dash, end := r.key.Column-1+e.dashIndents[r.doc], e.blockEnd(r.member)
	indent, startsLine := e.indentBefore(start)
	if startsLine {
		// Where the dash fits into the indentation, the other lines need not move.
		e.replace(start-len(indent), end, e.blockItem(start, end, max(dash, len(indent)-len("- "))))
	} else {
		e.replace(start-len(indent), end, e.newline+e.blockItem(start, end, dash))
	}
}

// dashIndent returns how far the first list in block style is indented under its key. With no such list, it returns 2.
func dashIndent(n *yaml.Node) (indent int, found bool) {
	for i, inner := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && isBareBlockList(inner) {
			return max(0, inner.Column-n.Content[i-1].Column), true
		}
		if indent, found := dashIndent(inner); found {
			return indent, true
		}
	}
	return 2, false
}

// isBareBlockList reports whether a node is a list that starts with its first dash.
func isBareBlockList(n *yaml.Node) bool {
	return n.Kind == yaml.SequenceNode && n.Style == 0 && n.Anchor == ""
}

// blockItem returns the lines of a value as an item of a list, whose dash is indented as given.
func (e *textEditor) blockItem(start, end, dash int) string {
	next := e.lineEnd(start)
	var item strings.Builder
	item.WriteString(strings.Repeat(" ", dash) + "- " + e.text[start:next])
	// The other lines keep their place relative to the first of the value's lines that has an indentation of its own.
	indent, anchored := e.indentBefore(start)
	base := len(indent)
	for next < end {
		line := e.text[next:e.lineEnd(next)]
		next += len(line)
		if content := strings.Trim(line, space); content != "" {
			if !anchored && content[0] != '#' {
				base, anchored = indentOf(line), true
			}
			if anchored {
				line = strings.Repeat(" ", max(0, indentOf(line)-base+dash+len("- "))) + line[indentOf(line):]
			}
		}
		item.WriteString(line)
	}
	return item.String()
}

func (e *textEditor) prepend(r *rewrite) {
	list, value := r.listMember.value, span{start: e.offsets[r.value]}
	if !isFlow(list) {
		value.end = e.blockEnd(r.member)
		item := e.blockItem(value.start, value.end, list.Column-1)
		if strings.TrimRight(item, "\r\n") == item {
			item += e.newline
		}
		e.insert(e.lineEnd(e.offsets[r.listMember.key]), item)
		e.remove(r.member, value)
		return
	}
	var item string
	if isFlow(r.value) {
		value.end, _ = e.flowEnd(value.start)
		item = e.text[value.start:value.end]
	} else {
		text, _ := yaml.Marshal(inFlowStyle(r.value)) // If it fails, so does verify.
		item, value = strings.TrimSpace(string(text)), span{}
	}
	first := e.offsets[list.Content[0]]
	e.insert(first, item+","+e.separatorBefore(first))
	e.remove(r.member, value)
}

// separatorBefore returns what to put between an offset and something that is inserted there.
func (e *textEditor) separatorBefore(offset int) string {
	if indent, startsLine := e.indentBefore(offset); startsLine {
		return e.newline + indent
	}
	return " "
}

// inFlowStyle returns a copy of a node, without its comments.
func inFlowStyle(n *yaml.Node) *yaml.Node {
	flow := &yaml.Node{Kind: n.Kind, Style: n.Style, Value: n.Value, Anchor: n.Anchor, Alias: n.Alias}
	for _, inner := range n.Content {
		flow.Style = yaml.FlowStyle
		flow.Content = append(flow.Content, inFlowStyle(inner))
	}
	return flow
}

// span is a stretch of the text.
type span struct{ start, end int }

// remove takes a member out of the text, and leaves its comments. moved is a part of it that has been copied elsewhere,
// with the comments in it.
func (e *textEditor) remove(m member, moved span) {
	key := e.offsets[m.key]
	gone := span{start: key}
	if isFlow(m.mapping) {
		gone = e.flowMember(m)
	} else {
		gone.end = e.blockEnd(m)
	}
	comments := e.comments(gone.start, gone.end)
	if moved != (span{}) {
		comments = append(e.comments(gone.start, moved.start), e.comments(moved.end, gone.end)...)
	}
	var kept strings.Builder
	if isFlow(m.mapping) {
		for _, comment := range comments {
			kept.WriteString(" " + comment + e.newline + strings.Repeat(" ", m.key.Column-1))
		}
	} else {
		indent, _ := e.indentBefore(key)
		gone.start -= len(indent)
		for _, comment := range comments {
			kept.WriteString(indent + comment + e.newline)
		}
	}
	e.replace(gone.start, gone.end, kept.String())
}

// flowMember returns the span of a member of a flow mapping, with one comma. That is the comma after it, or the one
// before it if no later member stays, since JSON allows no comma at the end.
func (e *textEditor) flowMember(m member) span {
	members := m.mapping.Content
	i := slices.Index(members, m.key)
	gone := span{start: e.offsets[m.key]}
	var comma int
	gone.end, comma = e.flowEnd(gone.start)
	for later := i + 2; later < len(members); later += 2 {
		if !e.leaving[members[later]] && comma >= 0 {
			gone.end, _ = e.token(comma + 1)
			return gone
		}
	}
	if i > 0 {
		if _, comma := e.flowEnd(e.offsets[members[i-2]]); comma >= 0 {
			gone.start = comma
		}
	}
	return gone
}
