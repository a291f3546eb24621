package vars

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

	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

// maxFormatted bounds one item of a withSequence.
const maxFormatted = 64 << 10

// List is a loop's items. They are made one at a time, when they are needed.
type List struct {
	Length int
	At     func(int) *calls.Item
}

// parsedList is a withParam, as text and parsed.
type parsedList struct {
	text     string
	elements []json.RawMessage
}

// htmlEscapes undoes what a JSON encoder may have done for the sake of browsers.
var htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

var errTooManyItems = fmt.Errorf("a loop may have at most %d items", plan.MaxItems)

// List returns the items of a call that loops.
func (src *Sources) List(c *calls.Call) (List, error) {
	s := src.atCall(c)
	if _, holds, read, err := s.when(); err != nil || holds || read&readItem != 0 {
		return s.listOf(c.Step)
	}
	// No item will run. Argo then leaves the outputs of other steps unread, and takes
	// a list that it cannot work out for an empty one.
	if l, err := s.seenAs(withoutSteps).listOf(c.Step); err == nil {
		return l, nil
	}
	return List{}, nil
}

// listOf expands the list of a step that loops.
func (s *Scope) listOf(step *spec.Step) (l List, err error) {
	switch {
	case len(step.WithItems) > 0:
		var elements []json.RawMessage
		elements, err = requireTree(s, step.WithItems, "withItems")
		l = List{len(elements), func(i int) *calls.Item {
			it := parseItem(elements[i])
			it.Source = step.WithItems[i]
			return it
		}}
	case step.WithParam != "":
		l, err = s.parameterList(step.WithParam)
	default:
		var sequence spec.Sequence
		if sequence, err = requireTree(s, *step.WithSequence, "withSequence"); err == nil {
			l, err = sequenceList(sequence)
		}
	}
	if err == nil && l.Length > plan.MaxItems {
		err = errTooManyItems
	}
	return l, err
}

func (s *Scope) parameterList(source string) (List, error) {
	spent := s.src.Meter.Spent
	text, err := s.require(source, "withParam")
	if err != nil || text == "" {
		return List{}, err
	}
	if cached := &s.src.Cache.lastList; cached.text != text {
		if jsonsize.Of([]byte(text)).Outer > plan.MaxItems && strings.HasPrefix(strings.TrimSpace(text), "[") {
			return List{}, errTooManyItems
		}
		var elements []json.RawMessage
		if err := json.Unmarshal([]byte(text), &elements); err != nil {
			excerpt := values.Excerpt(strings.TrimSpace(text))
			return List{}, fmt.Errorf("withParam value could not be parsed as a JSON list: %s: %w", excerpt, err)
		}
		*cached = parsedList{text, elements}
	} else {
		// This copy is not kept, and thousands of nested loops may each make one.
		s.src.Meter.Spent = max(spent, s.src.Meter.Spent-float64(expr.InsertCost*len(text)))
	}
	elements := s.src.Cache.lastList.elements
	return List{len(elements), func(i int) *calls.Item { return parseItem(elements[i]) }}, nil
}

func sequenceList(sequence spec.Sequence) (List, error) {
	start, errStart := bound("start", sequence.Start)
	end, errEnd := bound("end", sequence.End)
	count, errCount := bound("count", sequence.Count)
	err := cmp.Or(errStart, errEnd, errCount, checkFormat(sequence.Format))
	switch {
	case err != nil:
		return List{}, err
	case sequence.End != nil:
	case sequence.Count == nil:
		return List{}, errors.New("neither end nor count was specified in withSequence")
	case count == 0:
		return List{}, nil
	default:
		end = start + count - 1
	}
	direction := int64(1)
	if end < start {
		direction = -1
	}
	return List{int(min((end-start)*direction, plan.MaxItems)) + 1, func(i int) *calls.Item {
		value := fmt.Sprintf(cmp.Or(sequence.Format, "%d"), start+int64(i)*direction)
		return &calls.Item{Value: value, Label: value}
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
		return 0, fmt.Errorf("withSequence.%s '%s' is not an integer", field, values.Excerpt(value.String()))
	}
	return n, nil
}

// parseItem takes valid JSON, so decoding it cannot fail. Numbers keep their digits.
func parseItem(raw json.RawMessage) *calls.Item {
	raw = bytes.TrimSpace(raw)
	switch raw[0] {
	case '{':
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(raw, &fields)
		it := &calls.Item{Value: values.JSON(fields), Fields: make(map[string]string, len(fields))}
		var labels []string
		for key, field := range fields {
			it.Fields[key] = scalar(field)
			labels = append(labels, key+":"+label(field))
		}
		slices.Sort(labels)
		it.Label = strings.Join(labels, ",")
		return it
	case '[', 'n':
		var elements []json.RawMessage
		_ = json.Unmarshal(raw, &elements)
		labels := make([]string, len(elements))
		for i, element := range elements {
			labels[i] = label(element)
		}
		return &calls.Item{Value: values.JSON(elements), Label: "[" + strings.Join(labels, " ") + "]"}
	}
	return &calls.Item{Value: scalar(raw), Label: label(raw)}
}

// label is a value's compact JSON, without a string's quotes.
func label(raw json.RawMessage) string {
	text := values.JSON(raw)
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

// itemValue looks up item, or item.key.
func (s *Scope) itemValue(it *calls.Item, name string) (string, bool) {
	if s.late != nil && it.Source != nil && mayName(string(it.Source), lateVariables) {
		if again, err := expr.ExpandTree(it.Source, s.at(s.frame, nil).Env("withItems")); err == nil {
			it = parseItem(again)
		}
	}
	key, isField := strings.CutPrefix(name, "item.")
	if !isField {
		return it.Value, true
	}
	value, ok := it.Fields[key]
	return value, ok
}
