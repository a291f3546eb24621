package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

// item is one element of a loop's list.
type item struct {
	value string
	// fields is set for a JSON object.
	fields map[string]string
	// label stands for the item in its node's name.
	label string
	// source is set if the author wrote the item, and has its tags unexpanded.
	source json.RawMessage
}

// list is a loop's items. They are made one at a time, when they are needed.
type list struct {
	length int
	at     func(int) *item
}

// parsedList is a withParam, as text and parsed.
type parsedList struct {
	text     string
	elements []json.RawMessage
}

var (
	// htmlEscapes undoes what a JSON encoder may have done for the sake of browsers.
	htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
	parentheses = strings.NewReplacer("(", "", ")", "")
)

var errTooManyItems = fmt.Errorf("a loop may have at most %d items", plan.MaxItems)

// listOf expands the list of a step that loops.
func (s *scope) listOf(step *spec.Step) (l list, err error) {
	switch {
	case len(step.WithItems) > 0:
		l, err = s.writtenList(step.WithItems)
	case step.WithParam != "":
		l, err = s.parameterList(step.WithParam)
	default:
		l, err = s.sequence(step.WithSequence)
	}
	if err == nil && l.length > plan.MaxItems {
		err = errTooManyItems
	}
	return l, err
}

func (s *scope) writtenList(written []json.RawMessage) (list, error) {
	elements, err := requireTree(s, written, "withItems")
	return list{len(elements), func(i int) *item {
		it := parseItem(elements[i])
		it.source = written[i]
		return it
	}}, err
}

func (s *scope) parameterList(source string) (list, error) {
	spent := s.p.meter.Spent
	text, err := s.require(source, "withParam")
	if err != nil || text == "" {
		return list{}, err
	}
	if cached := &s.p.lastList; cached.text != text {
		if jsonsize.Of([]byte(text)).Outer > plan.MaxItems && strings.HasPrefix(strings.TrimSpace(text), "[") {
			return list{}, errTooManyItems
		}
		var elements []json.RawMessage
		if err := json.Unmarshal([]byte(text), &elements); err != nil {
			return list{}, fmt.Errorf("withParam value could not be parsed as a JSON list: %s: %w", excerpt(strings.TrimSpace(text)), err)
		}
		*cached = parsedList{text, elements}
	} else {
		// This copy is not kept, and thousands of nested loops may each make one.
		s.p.meter.Spent = max(spent, s.p.meter.Spent-float64(expr.InsertCost*len(text)))
	}
	elements := s.p.lastList.elements
	return list{len(elements), func(i int) *item { return parseItem(elements[i]) }}, nil
}

func (s *scope) sequence(written *spec.Sequence) (list, error) {
	sequence, err := requireTree(s, *written, "withSequence")
	if err != nil {
		return list{}, err
	}
	start, errStart := bound("start", sequence.Start)
	end, errEnd := bound("end", sequence.End)
	count, errCount := bound("count", sequence.Count)
	switch err := cmp.Or(errStart, errEnd, errCount, checkFormat(sequence.Format)); {
	case err != nil:
		return list{}, err
	case sequence.End != nil:
	case sequence.Count == nil:
		return list{}, errors.New("neither end nor count was specified in withSequence")
	case count == 0:
		return list{}, nil
	default:
		end = start + count - 1
	}
	direction := int64(1)
	if end < start {
		direction = -1
	}
	return list{int(min((end-start)*direction, plan.MaxItems)) + 1, func(i int) *item {
		value := fmt.Sprintf(cmp.Or(sequence.Format, "%d"), start+int64(i)*direction)
		return &item{value: value, label: value}
	}}, nil
}

// formatVerb finds what lies between a % and its letter: flags, widths and argument numbers.
var (
	formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*`)
	digits     = regexp.MustCompile(`\d+`)
)

// checkFormat refuses a withSequence.format that would pad a number to any length: "%1000000d" makes a megabyte.
func checkFormat(format string) error {
	size := len(format)
	for _, verb := range formatVerb.FindAllString(format, maxFormatted) {
		if strings.Contains(verb, "*") {
			return errors.New("withSequence.format may not take a width from its number")
		}
		for _, number := range digits.FindAllString(verb, maxFormatted) {
			width, _ := strconv.ParseInt(number, 10, 32) // One that is too large reads as the largest.
			size += int(width)
		}
	}
	if size > maxFormatted {
		return fmt.Errorf("withSequence.format, with its widths, is over the limit of %d KiB", maxFormatted>>10)
	}
	return nil
}

// bound reads a number of a sequence, leaving bits spare for arithmetic. An absent one is 0.
func bound(field string, value *intstr.IntOrString) (int64, error) {
	if value == nil {
		return 0, nil
	}
	n, err := strconv.ParseInt(value.String(), 10, 62)
	if err != nil {
		return 0, fmt.Errorf("withSequence.%s '%s' is not an integer", field, excerpt(value.String()))
	}
	return n, nil
}

// parseItem takes valid JSON, so decoding it cannot fail. Numbers keep their digits.
func parseItem(raw json.RawMessage) *item {
	switch raw = bytes.TrimSpace(raw); raw[0] {
	case '{':
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(raw, &fields)
		it := &item{value: toJSON(fields), fields: make(map[string]string, len(fields))}
		var labels []string
		for key, field := range fields {
			it.fields[key] = scalar(field)
			labels = append(labels, key+":"+label(field))
		}
		slices.Sort(labels)
		it.label = strings.Join(labels, ",")
		return it
	case '[', 'n':
		var elements []json.RawMessage
		_ = json.Unmarshal(raw, &elements)
		labels := make([]string, len(elements))
		for i, element := range elements {
			labels[i] = label(element)
		}
		return &item{value: toJSON(elements), label: "[" + strings.Join(labels, " ") + "]"}
	}
	return &item{value: scalar(raw), label: label(raw)}
}

// label is a value's compact JSON, without a string's quotes.
func label(raw json.RawMessage) string {
	text := toJSON(raw)
	if text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	return htmlEscapes.Replace(text)
}

// scalar is a string's own text, or the compact JSON of anything else.
func scalar(raw json.RawMessage) string {
	var text string
	if raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
		return text
	}
	return label(raw)
}

// toJSON encodes a value that is known to have an encoding.
func toJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// excerpt keeps a value from swamping the message that quotes it.
func excerpt(value string) string {
	const limit = 512
	if len(value) <= limit {
		return value
	}
	return strings.ToValidUTF8(value[:limit], "") + "..."
}

// itemValue looks up item, or item.key.
func (s *scope) itemValue(it *item, name string) (string, bool) {
	if s.late != nil && it.source != nil && mayName(string(it.source), lateVariables) {
		if again, err := expr.ExpandTree(it.source, s.at(s.frame, nil).env("withItems")); err == nil {
			it = parseItem(again)
		}
	}
	key, isField := strings.CutPrefix(name, "item.")
	if !isField {
		return it.value, true
	}
	value, ok := it.fields[key]
	return value, ok
}
