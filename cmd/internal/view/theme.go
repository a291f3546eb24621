package view

import (
	"hash/crc32"
	"time"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/controller/api"
)

// The terminal's own colours, which suit both light and dark backgrounds.
const (
	red     = lipgloss.Color("1")
	green   = lipgloss.Color("2")
	yellow  = lipgloss.Color("3")
	blue    = lipgloss.Color("4")
	magenta = lipgloss.Color("5")
	cyan    = lipgloss.Color("6")
)

var labelColours = []lipgloss.Color{cyan, magenta, blue, yellow, green}

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// FrameInterval is how long each picture of the spinner lasts.
const FrameInterval = 100 * time.Millisecond

// Theme draws for one output, in colour if that output takes it.
type Theme struct{ base lipgloss.Style }

// NewTheme returns the theme for a renderer's output.
func NewTheme(renderer *lipgloss.Renderer) Theme { return Theme{base: renderer.NewStyle()} }

func (t Theme) paint(colour lipgloss.Color, text string) string {
	return t.base.Foreground(colour).Render(text)
}

func (t Theme) bold(text string) string { return t.base.Bold(true).Render(text) }

func (t Theme) faint(text string) string {
	if text == "" {
		return ""
	}
	return t.base.Faint(true).Render(text)
}

func (t Theme) label(text string) string {
	return t.paint(labelColours[crc32.ChecksumIEEE([]byte(text))%uint32(len(labelColours))], text)
}

// mark is a node's state in one character, which tells it without colour too.
func (t Theme) mark(n *api.Node, now time.Time) string {
	switch {
	case n.Phase == api.Succeeded:
		return t.paint(green, "✔")
	case n.Phase == api.Failed:
		return t.paint(red, "✖")
	case n.Phase == api.Error:
		return t.paint(red, "!")
	case n.Phase.Finished():
		return t.faint("○")
	case n.Phase != api.Running:
		return t.paint(yellow, "◷")
	case n.Type == api.TypeSuspend:
		return t.paint(yellow, "‖")
	case n.Daemoned:
		return t.paint(cyan, "◉")
	case now.IsZero():
		return t.paint(cyan, "●")
	}
	return t.paint(cyan, string(spinner[now.UnixMilli()/FrameInterval.Milliseconds()%int64(len(spinner))]))
}

func (t Theme) phase(phase api.Phase) string {
	colour := cyan
	switch {
	case phase == "":
		phase = "Submitted"
	case phase == api.Succeeded:
		colour = green
	case phase.Unsuccessful():
		colour = red
	}
	return t.base.Bold(true).Foreground(colour).Render(cell(string(phase)))
}
