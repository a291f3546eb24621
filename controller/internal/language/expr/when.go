package expr

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Knetic/govaluate"
)

// When evaluates a `when` whose tags are already expanded. It is govaluate's language,
// with bare words read as strings. An empty one holds.
func When(text string) (holds bool, err error) { return MeteredWhen(text, nil) }

// MeteredWhen is When, and charges the meter unless that is nil.
func MeteredWhen(text string, meter *Meter) (holds bool, err error) {
	if text == "" {
		return true, nil
	}
	defer recoverMalformed(text, &err)
	condition, err := parseWhen(text, meter)
	if err != nil {
		return false, invalidWhen(text, err)
	}
	result, err := condition.Evaluate(nil)
	if err != nil {
		return false, fmt.Errorf("failed to evaluate 'when' expression '%s': %s", Excerpt(text), Excerpt(err.Error()))
	}
	holds, ok := result.(bool)
	if !ok {
		return false, fmt.Errorf("'when' expression '%s' gives %s, not true or false", Excerpt(text), Excerpt(fmt.Sprint(result)))
	}
	return holds, nil
}

// CheckWhenSyntax returns the error that When gives for a text that does not parse. It evaluates nothing.
func CheckWhenSyntax(text string) (err error) {
	defer recoverMalformed(text, &err)
	if _, err := parseWhen(text, nil); err != nil {
		return invalidWhen(text, err)
	}
	return nil
}

// recoverMalformed must be deferred. govaluate panics on some malformed text, such as a final backslash.
func recoverMalformed(text string, err *error) {
	if recover() != nil {
		*err = invalidWhen(text, errors.New("it is malformed"))
	}
}

func invalidWhen(text string, cause error) error {
	return fmt.Errorf("invalid 'when' expression '%s': %w", Excerpt(text), cause)
}

func parseWhen(text string, meter *Meter) (*govaluate.EvaluableExpression, error) {
	words, err := splitWhen(text)
	if err == nil {
		err = payForWhen(words, len(text), meter)
	}
	if err != nil {
		return nil, err
	}
	parsed, err := govaluate.NewEvaluableExpression(withZones(words))
	if err != nil {
		return nil, fmt.Errorf("%s (values with spaces or punctuation, and empty ones, need quotes)",
			Excerpt(strings.TrimSpace(err.Error())))
	}
	tokens := parsed.Tokens()
	for i := range tokens {
		if tokens[i].Kind == govaluate.VARIABLE {
			tokens[i].Kind = govaluate.STRING
		}
	}
	return govaluate.NewEvaluableExpressionFromTokens(tokens)
}

// word is a stretch of a `when`: a string in quotes or brackets, or the code between two.
type word struct {
	source string
	quoted bool
	// value is a string's content, without its escapes.
	value string
}

// splitWhen finds strings as govaluate does, for which either kind of quote ends one.
func splitWhen(text string) (words []word, err error) {
	for text != "" {
		if len(words) > maxSource {
			return nil, errLongSource
		}
		var w word
		switch text[0] {
		case '\'', '"':
			w = firstString(text, `'"`)
		case '[':
			w = firstString(text, `]`)
		default:
			_, end := readUntil(text, `'"[`)
			w = word{source: text[:end]}
		}
		words, text = append(words, w), text[len(w.source):]
	}
	return words, nil
}

func firstString(text, closers string) word {
	value, end := readUntil(text[1:], closers)
	return word{source: text[:min(end+2, len(text))], quoted: true, value: value}
}

// readUntil reads up to the first of the stops that no backslash escapes.
func readUntil(text, stops string) (value string, end int) {
	var out strings.Builder
	for ; end < len(text) && strings.IndexByte(stops, text[end]) < 0; end++ {
		if text[end] == '\\' && end+1 < len(text) {
			end++
		}
		out.WriteByte(text[end])
	}
	return out.String(), end
}

// whenByteCost is for a byte that govaluate reads, and tries as a time in many layouts.
const whenByteCost = 128

// payForWhen pays for what can cost more than the length of the text: joining strings, and regular expressions.
func payForWhen(words []word, length int, meter *Meter) error {
	b := budget{meter: meter}
	code, subject := 0, 0.0
	for i, w := range words {
		subject += float64(len(w.source))
		if w.quoted {
			continue
		}
		code += len(w.source)
		if code > maxSource {
			return errLongSource
		}
		if err := b.spend(float64(length * strings.Count(w.source, "+"))); err != nil {
			return err
		}
		for range strings.Count(w.source, "~") {
			if err := b.payForOperand(words[i:], subject); err != nil {
				return err
			}
		}
	}
	return b.spend(float64(whenByteCost * length))
}

// payForOperand pays for a =~ or !~ in the first word, against a subject of at most the given length.
func (b *budget) payForOperand(words []word, subject float64) error {
	before := strings.TrimSpace(words[0].source)
	joined := len(words) > 2 && strings.HasPrefix(strings.TrimSpace(words[2].source), "+")
	if len(words) > 1 && strings.HasSuffix(before, "~") && !joined {
		return b.payForSearch(words[1].value, subject)
	}
	// The pattern is a bare word or is computed, so it could be made of anything that follows.
	size, repeat := 0.0, 1.0
	for _, w := range words {
		size += float64(len(w.source))
		if strings.ContainsAny(w.value, `{\`) {
			repeat = maxRepeat
		}
	}
	return b.spend(size * repeat * (instructionCost + searchCost*subject))
}

// zoneless are the layouts that govaluate would read in the machine's zone.
var zoneless = []string{time.ANSIC, time.UnixDate, time.Kitchen, time.DateOnly, "2006-01-02 15:04", time.DateTime}

// withZones joins the words again, with such times marked as UTC.
func withZones(words []word) string {
	var text strings.Builder
	for _, w := range words {
		for _, layout := range zoneless {
			if !w.quoted || w.source[0] == '[' || len(w.value) > 2*len(layout) {
				continue
			}
			if t, err := parseInUTC(layout, w.value); err == nil {
				w.source = strings.Replace(w.source, w.value, t.Format(time.RFC3339Nano), 1)
				break
			}
		}
		text.WriteString(w.source)
	}
	return text.String()
}
