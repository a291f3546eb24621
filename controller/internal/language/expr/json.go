package expr

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/evilmonkeyinc/jsonpath"
)

// maxExactInteger is where a float64 starts to round whole numbers.
const maxExactInteger = 1 << 53

func toJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// fromJSON gives each number as a float64, except a whole one that would lose digits.
func fromJSON(text string) (any, error) {
	// A decoder alone would accept text after the first value.
	var whole json.RawMessage
	if err := json.Unmarshal([]byte(text), &whole); err != nil {
		return nil, err
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return withNumbers(value), err
}

// withNumbers replaces each json.Number, in place.
func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := strconv.Atoi(string(v)); err == nil && (n > maxExactInteger || n < -maxExactInteger) {
			return n
		}
		f, _ := v.Float64()
		return f
	case []any:
		for i := range v {
			v[i] = withNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = withNumbers(v[key])
		}
	}
	return value
}

// plainText prints a value as Go does, but a whole number without an exponent.
func plainText(value any) string {
	if f, ok := value.(float64); ok && f == math.Trunc(f) && math.Abs(f) <= maxExactInteger {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func (e *evaluation) jsonPath(text, path string) (any, error) {
	document, err := fromJSON(text)
	if err != nil {
		return nil, fmt.Errorf("jsonpath: the text is not JSON: %w", err)
	}
	whole, err := measure(document)
	if err == nil {
		// The library's parser goes back over the path for each operator.
		err = e.spend(float64(scanCost*len(path)*len(path)) + whole.total()*passes(path, document, whole))
	}
	if err != nil {
		return nil, err
	}
	return jsonpath.Query(path, document)
}

// passes returns an upper bound on how many times a JSONPath query goes over its document.
func passes(path string, document any, whole size) float64 {
	n := 1.0
	if descents := strings.Count(path, ".."); descents > 0 {
		// Each value is reached once from each of its ancestors.
		n *= math.Pow(float64(2*depthOf(document)+1), float64(descents))
	}
	for selector := range strings.SplitSeq(path, "[") {
		// A union may name the same child again and again.
		n *= float64(1 + strings.Count(selector, ","))
	}
	if !strings.Contains(path, "(") {
		return n
	}
	n *= 1 + float64(len(path))/8
	if strings.Contains(path, "=~") && strings.Contains(path, "{") {
		n *= maxRepeat
	}
	// A filter that searches from the root does so for every value.
	for i, fromRoot := range strings.Split(path, "$") {
		if i > 1 && (strings.ContainsAny(fromRoot, "*?:") || strings.Contains(fromRoot, "..")) {
			n *= whole.structure / itemSize
		}
	}
	return n
}

// maxRepeat is the most that {n} can multiply a regular expression by.
const maxRepeat = 1000

func depthOf(value any) int {
	deepest := 0
	switch children := value.(type) {
	case []any:
		for _, child := range children {
			deepest = max(deepest, 1+depthOf(child))
		}
	case map[string]any:
		for _, child := range children {
			deepest = max(deepest, 1+depthOf(child))
		}
	}
	return deepest
}
