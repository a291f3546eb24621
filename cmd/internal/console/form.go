package console

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"oarlock.dev/oarlock/cmd/internal/follow"
	"oarlock.dev/oarlock/cmd/internal/view"
)

const (
	keyInterrupt = 0x03
	keyClearLine = 0x15
	keyEscape    = 0x1b
	keyDelete    = 0x7f
)

// form asks for a pause's outputs one by one or, if it has none, whether to go on.
type form struct {
	pause
	values  map[string]string
	typed   []rune
	problem string
	// escaped counts the characters read so far of an escape sequence, such as an arrow key's.
	escaped int
}

func (f *form) question() view.Question {
	var q view.Question
	if len(f.values) < len(f.outputs) {
		q = f.outputs[len(f.values)]
	}
	q.Subject, q.Typed, q.Problem = f.subject, string(f.typed), f.problem
	return q
}

// press takes one key, and returns the answer once it is complete.
func (f *form) press(key rune) *follow.Answer {
	switch {
	case key == keyEscape:
		f.escaped = 1
	case f.escaped == 1 && (key == '[' || key == 'O'), f.escaped > 1 && key < '@':
		f.escaped++
	case f.escaped > 1:
		f.escaped = 0
	default:
		f.escaped = 0
		return f.edit(key)
	}
	return nil
}

func (f *form) edit(key rune) *follow.Answer {
	switch {
	case key == '\r' || key == '\n':
		text := string(f.typed)
		f.typed, f.problem = nil, ""
		return f.enter(text)
	case key == keyDelete || key == '\b':
		f.typed = f.typed[:max(len(f.typed)-1, 0)]
	case key == keyClearLine:
		f.typed = nil
	case !unicode.IsControl(key):
		f.typed = append(f.typed, key)
	}
	return nil
}

func (f *form) enter(text string) *follow.Answer {
	q := f.question()
	if q.Name == "" {
		return f.confirm(text)
	}
	if text == "" && q.Default != nil {
		text = *q.Default
	}
	if len(q.Choices) > 0 && !slices.Contains(q.Choices, text) {
		number, err := strconv.Atoi(text)
		if err != nil || number < 1 || number > len(q.Choices) {
			f.problem = "Type one of the choices, or its number."
			return nil
		}
		text = q.Choices[number-1]
	}
	if f.values == nil {
		f.values = map[string]string{}
	}
	f.values[q.Name] = text
	if len(f.values) < len(f.outputs) {
		return nil
	}
	return &follow.Answer{NodeID: f.nodeID, Values: f.values}
}

func (f *form) confirm(text string) *follow.Answer {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "y", "yes":
		return &follow.Answer{NodeID: f.nodeID}
	case "n", "no":
		return &follow.Answer{NodeID: f.nodeID, Refused: true}
	}
	f.problem = "Type y to go on, or n to fail."
	return nil
}
