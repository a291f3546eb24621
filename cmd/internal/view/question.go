package view

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
)

// Question is one thing that a person is asked.
type Question struct {
	// Subject is what waits for the answer.
	Subject string
	// Name is empty if there is no value to give, and Enter alone goes on.
	Name        string
	Description string
	Choices     []string
	Default     *string
	// Typed is the answer so far, and Problem what was wrong with the last one.
	Typed, Problem string
}

// Question draws a question. The cursor belongs at the end of the last line.
func (t Theme) Question(q Question, width int) []string {
	lines := []string{t.paint(yellow, "‖ ") + t.bold(cell(q.Subject)) + " is waiting for you. " + cell(q.Description)}
	if len(q.Choices) > 0 {
		var choices []string
		for i, choice := range q.Choices {
			choices = append(choices, t.faint(fmt.Sprintf("%d) ", i+1))+cell(choice))
		}
		lines = append(lines, strings.Split(ansi.Wrap(strings.Join(choices, "  "), width, ""), "\n")...)
	}
	if q.Problem != "" {
		lines = append(lines, t.paint(red, cell(q.Problem)))
	}
	prompt := "Resume? [Y/n] "
	if q.Name != "" {
		prompt = t.paint(cyan, cell(q.Name))
		if q.Default != nil {
			prompt += " [" + cell(*q.Default) + "]"
		}
		prompt = clip(prompt, width/2) + ": "
	}
	typed := Clean(q.Typed)
	if excess := lipgloss.Width(prompt+typed) - width; excess > 0 {
		typed = ansi.TruncateLeft(typed, excess+1, "…")
	}
	lines = append(lines, prompt+typed)
	for i := range lines {
		lines[i] = clip(lines[i], width)
	}
	return lines
}
