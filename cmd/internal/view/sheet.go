package view

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"oarlock.dev/oarlock/controller/api"
)

// maxBrief is how many bytes of a name or message a report shows.
const maxBrief = 600

// Brief cleans text, and makes one line of bounded length of it. It keeps both ends of a longer one.
func Brief(text string) string { return cell(shorten(text)) }

// LogLine is Brief for text whose spaces matter.
func LogLine(text string) string { return strings.ReplaceAll(Clean(shorten(text)), "\t", "    ") }

func shorten(text string) string {
	if len(text) > maxBrief {
		head, tail := maxBrief*2/3, len(text)-maxBrief/3
		for i := 1; i < utf8.UTFMax && !utf8.RuneStart(text[head]); i++ {
			head--
		}
		for i := 1; i < utf8.UTFMax && !utf8.RuneStart(text[tail]); i++ {
			tail++
		}
		text = text[:head] + "…" + text[tail:]
	}
	return text
}

func briefPhase(phase api.Phase) api.Phase { return api.Phase(Brief(string(phase))) }

// A sheet collects the lines of a report, none of them wider than it is. What it is given must be clean.
type sheet struct {
	Theme
	width int
	lines []string
}

// row adds a line that is cut if it is too long.
func (s *sheet) row(line string) { s.lines = append(s.lines, clip(line, s.width)) }

// add adds text that is wrapped if it is too long, unless it is empty.
func (s *sheet) add(indent, text string) {
	if text == "" {
		return
	}
	indent = indent[:min(len(indent), s.width/4)]
	if ansi.StringWidth(text) <= s.width-len(indent) {
		s.lines = append(s.lines, indent+text)
		return
	}
	room := max(s.width-len(indent)-2, 2)
	// Wrap breaks at hyphens too, and can then leave a line too long.
	for i, line := range strings.Split(ansi.Hardwrap(ansi.Wrap(text, room, ""), room, true), "\n") {
		if i == 1 {
			indent += "  "
		}
		s.row(indent + line)
	}
}

func (s *sheet) heading(text string) {
	s.row("")
	s.add("", s.bold(text))
}

// more says how many things have been left out, if any.
func (s *sheet) more(indent string, n int, what string) {
	if n > 0 {
		s.add(indent, fmt.Sprintf("… %s: %d", what, n))
	}
}
