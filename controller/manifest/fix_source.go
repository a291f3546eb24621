package manifest

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// source is the text of a file that has been read without error. The parser says where each node starts,
// and these methods find where it ends. They know enough YAML for the files that people write, and verify catches the rest.
type source struct {
	text    string
	offsets map[*yaml.Node]int
	// newline is how the first line ends.
	newline string
}

func newSource(text []byte, docs []Document) *source {
	s := &source{text: string(text), offsets: map[*yaml.Node]int{}}
	firstLine := s.text[:s.lineEnd(0)]
	s.newline = cmp.Or(firstLine[len(strings.TrimRight(firstLine, "\r\n")):], "\n")

	var nodes []*yaml.Node
	var collect func(n *yaml.Node)
	collect = func(n *yaml.Node) {
		if _, seen := s.offsets[n]; seen || n == nil {
			return
		}
		s.offsets[n] = 0
		nodes = append(nodes, n)
		collect(n.Alias) // An item of a List may refer to an anchor outside it.
		for _, inner := range n.Content {
			collect(inner)
		}
	}
	for i := range docs {
		collect(docs[i].root)
	}
	// Only the YAML parser gives nodes a tag, and only it ends lines at more than \n.
	breaks := "\n"
	if dealias(nodes[0]).Tag != "" {
		breaks = "\n\r\u0085\u2028\u2029"
	}
	slices.SortFunc(nodes, func(a, b *yaml.Node) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	offset, line, column := 0, 1, 1
	for _, n := range nodes {
		for offset < len(s.text) && (line < n.Line || line == n.Line && column < n.Column) {
			r, size := utf8.DecodeRuneInString(s.text[offset:])
			column++
			if strings.ContainsRune(breaks, r) && !strings.HasPrefix(s.text[offset:], "\r\n") {
				line, column = line+1, 1
			}
			offset += size
		}
		s.offsets[n] = offset
	}
	return s
}

// lineEnd returns where the next line starts.
func (s *source) lineEnd(offset int) int {
	i := strings.IndexAny(s.text[offset:], "\r\n")
	switch {
	case i < 0:
		return len(s.text)
	case strings.HasPrefix(s.text[offset+i:], "\r\n"):
		return offset + i + 2
	}
	return offset + i + 1
}

// indentBefore returns the white space before an offset, and whether that is all that its line has before it.
func (s *source) indentBefore(offset int) (indent string, startsLine bool) {
	before := strings.TrimRight(s.text[:offset], " \t")
	return s.text[len(before):offset], before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, "\r")
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

const space = " \t\r\n"

// token returns the next quoted string, comment, punctuation mark or word. It is empty at the end of the text.
func (s *source) token(offset int) (start, end int) {
	rest := strings.TrimLeft(s.text[offset:], space)
	start = len(s.text) - len(rest)
	if rest == "" {
		return start, start
	}
	switch rest[0] {
	case '#':
		return start, start + len(strings.TrimRight(s.text[start:s.lineEnd(start)], "\r\n"))
	case '[', ']', '{', '}', ',', ':':
		return start, start + 1
	case '"', '\'':
		// A doubled single quote reads as two strings in a row, which comes to the same.
		for i := 1; i < len(rest); i++ {
			if rest[i] == rest[0] {
				return start, start + i + 1
			} else if rest[i] == '\\' && rest[0] == '"' {
				i++
			}
		}
	}
	if i := strings.IndexAny(rest, space+"[]{},"); i >= 0 {
		return start, start + i
	}
	return start, len(s.text)
}

// comments returns those between two offsets.
func (s *source) comments(from, to int) (comments []string) {
	for start, end := s.token(from); start < to; start, end = s.token(end) {
		if s.text[start] == '#' {
			comments = append(comments, s.text[start:end])
		}
	}
	return comments
}

// flowEnd returns where a member or value in flow style ends, and where the comma after it is, or else -1.
func (s *source) flowEnd(offset int) (last, comma int) {
	last = offset
	depth, closed := 0, false
	for start, end := s.token(offset); start < end; start, end = s.token(end) {
		switch c := s.text[start]; {
		case c == '#':
			continue
		case c == ',' && depth == 0:
			return last, start
		case closed, depth == 0 && (c == ']' || c == '}'):
			return last, -1
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
			closed = depth == 0
		}
		last = end
	}
	return last, -1
}

// blockEnd returns the end of the last line of a member of a block mapping. The comments after that are not its own.
func (s *source) blockEnd(m member) int {
	if isFlow(m.value) {
		last, _ := s.flowEnd(s.offsets[m.value])
		return s.lineEnd(last)
	}
	end, keyIndent := s.lineEnd(s.offsets[m.key]), m.key.Column-1
	for next := end; next < len(s.text); {
		line := s.text[next:s.lineEnd(next)]
		next += len(line)
		content := strings.Trim(line, space)
		isItem := content == "-" || strings.HasPrefix(content, "- ")
		switch indent := indentOf(line); {
		case content == "" || content[0] == '#':
		case indent > keyIndent || indent == keyIndent && isItem:
			end = next
		default:
			return end
		}
	}
	return end
}

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }
