package view

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
)

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// Clean makes one line of text safe for a terminal. Colour codes are dropped, tabs
// stay, and other control characters are written as Go would quote them.
func Clean(text string) string {
	if !strings.ContainsFunc(text, needsQuoting) {
		return text
	}
	var out strings.Builder
	for text = colourCode.ReplaceAllString(text, ""); text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		if needsQuoting(r) {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func needsQuoting(r rune) bool {
	return r == utf8.RuneError || r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// CleanLines is Clean for text of several lines.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = Clean(lines[i])
	}
	return strings.Join(lines, "\n")
}

// cell cleans text for a place where its width must be known.
func cell(text string) string { return Clean(strings.Join(strings.Fields(text), " ")) }

func clip(text string, width int) string { return ansi.Truncate(text, width, "…") }

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(width-lipgloss.Width(text), 0))
}

// span prints a duration in its two largest units.
func span(d time.Duration) string {
	seconds := int(max(d, 0) / time.Second)
	switch minutes, hours := seconds/60, seconds/3600; {
	case minutes == 0:
		return fmt.Sprintf("%ds", seconds)
	case hours == 0:
		return fmt.Sprintf("%dm%02ds", minutes, seconds%60)
	case hours < 24:
		return fmt.Sprintf("%dh%02dm", hours, minutes%60)
	default:
		return fmt.Sprintf("%dd%02dh", hours/24, hours%24)
	}
}

// elapsed is empty for what has not started.
func elapsed(started, finished, now time.Time) string {
	switch {
	case started.IsZero():
		return ""
	case finished.IsZero():
		return span(now.Sub(started))
	}
	return span(finished.Sub(started))
}

var plainWord = regexp.MustCompile(`^[\w./=-]+$`)

// ShellWord quotes text, if it needs it, for a command that a person is to copy.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(Clean(text), "'", `'\''`) + "'"
}
