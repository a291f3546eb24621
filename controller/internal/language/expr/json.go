package expr

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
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
