// Package quantity keeps costly resource quantities away from Kubernetes' parser.
//
// That parser works out every digit, so 1e-999999999 keeps a core busy for hours, and nothing can interrupt it.
// Call [Check] on any JSON from a tenant before decoding it into a type that can hold a resource.Quantity.
package quantity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxLength   = 64
	maxExponent = 99
)

// ErrOutOfRange is the cause of every error of this package.
var ErrOutOfRange = fmt.Errorf("a quantity may have at most %d characters, and an exponent from -%d to %[2]d", maxLength, maxExponent)

var quantityType = reflect.TypeFor[resource.Quantity]()

// Check returns an error that names the first quantity out of range which decoding data into a T would parse.
// Every other fault, bad syntax included, is left for the decoder to report.
func Check[T any](data []byte) error { return CheckType(data, reflect.TypeFor[T]()) }

// CheckType is Check for a type that is known only at run time.
func CheckType(data []byte, t reflect.Type) error {
	if !hasCostlyNumber(data) || !json.Valid(data) {
		return nil
	}
	// Tokens show both values of a repeated key, and a decoder parses both.
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	path, found := find(tokens, t)
	switch {
	case !found:
		return nil
	case path == "":
		return ErrOutOfRange
	}
	return fmt.Errorf("%s: %w", strings.TrimPrefix(path, "."), ErrOutOfRange)
}

// hasCostlyNumber is a quick test that spares nearly all input the full walk. It is true of any text with a quantity
// that is slow to parse: one with a long run of digits, or three digits in its exponent.
func hasCostlyNumber(data []byte) bool {
	start := 0
	for i, c := range data {
		if c < '0' || c > '9' {
			start = i + 1
		} else if digits := i + 1 - start; digits >= maxLength/2-2 || digits == 3 && endsInExponentMark(data[:start]) {
			return true
		}
	}
	return false
}

func endsInExponentMark(text []byte) bool {
	text = bytes.TrimRight(text, "+-")
	return bytes.HasSuffix(text, []byte("e")) || bytes.HasSuffix(text, []byte("E"))
}

// find reads one value of valid JSON, and returns the path within it of a quantity that is out of range.
// t is nil for a value that the decoder would pass over.
func find(tokens *json.Decoder, t reflect.Type) (path string, found bool) {
	t = indirect(t)
	token, _ := tokens.Token()
	opening, isNested := token.(json.Delim)
	if !isNested {
		return "", t == quantityType && !inRange(fmt.Sprint(token))
	}
	for i := 0; tokens.More(); i++ {
		step, key := "["+strconv.Itoa(i)+"]", ""
		if opening == '{' {
			token, _ = tokens.Token()
			key = fmt.Sprint(token)
			step = "." + key
		}
		if path, found := find(tokens, memberType(t, key)); found {
			return step + path, true
		}
	}
	_, _ = tokens.Token() // The closing bracket.
	return "", false
}

// memberType returns the type of an element or of a field, or nil. It ignores case, as the most lenient decoder does.
func memberType(t reflect.Type, key string) reflect.Type {
	switch {
	case t == nil:
		return nil
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		return t.Elem()
	case t.Kind() != reflect.Struct:
		return nil
	}
	var promoted reflect.Type
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			if inner := memberType(indirect(field.Type), key); inner != nil {
				promoted = inner
			}
		} else if strings.EqualFold(name, key) || name == "" && strings.EqualFold(field.Name, key) {
			return field.Type
		}
	}
	return promoted
}

func indirect(t reflect.Type) reflect.Type {
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func inRange(text string) bool {
	text = strings.TrimSpace(text)
	if len(text) > maxLength {
		return false
	}
	// What follows the last E is empty or "i" for the suffixes E and Ei, and then reads as 0.
	mark := strings.LastIndexAny(text, "eE")
	exponent, _ := strconv.ParseInt(text[mark+1:], 10, 64)
	return mark < 0 || -maxExponent <= exponent && exponent <= maxExponent
}
