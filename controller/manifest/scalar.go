package manifest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// words are the plain scalars that YAML 1.1, which kubectl reads, does not take for strings.
var words = map[string]any{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "true": true, "True": true, "TRUE": true,
	"on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "false": false, "False": false, "FALSE": false,
	"off": false, "Off": false, "OFF": false,
	"": nil, "~": nil, "null": nil, "Null": nil, "NULL": nil,
}

var notFinite = []string{".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"}

// scalar returns a string, json.Number, bool or nil.
func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		return plainScalar(n.Value)
	}
	if n.Style&yaml.TaggedStyle == 0 {
		return n.Value, nil
	}
	switch n.Tag {
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(n.Value)
		if err != nil {
			return nil, fmt.Errorf("!!binary: %w", err)
		}
		return string(data), nil
	case "!!bool", "!!int", "!!float", "!!null":
		v, err := plainScalar(n.Value)
		if _, isString := v.(string); isString {
			return nil, fmt.Errorf("%q is not a %s", expr.Excerpt(n.Value), n.Tag)
		}
		return v, err
	}
	return n.Value, nil
}

func plainScalar(text string) (any, error) {
	if v, ok := words[text]; ok {
		return v, nil
	}
	if !strings.ContainsAny(text[:1], "+-.0123456789") {
		return text, nil
	}
	digits := text
	if text[0] != '.' {
		digits = strings.ReplaceAll(text, "_", "")
	}
	if i, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return json.Number(strconv.FormatInt(i, 10)), nil
	}
	if u, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return json.Number(strconv.FormatUint(u, 10)), nil
	}
	unsigned := strings.TrimLeft(digits, "+-")
	if slices.Contains(notFinite, unsigned) {
		return nil, fmt.Errorf("JSON has no number %s; put it in quotes", text)
	}
	f, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil || strings.ContainsAny(digits, "xXnN_"): // Go also reads hexadecimal, Inf and NaN.
		return text, nil
	case !strings.ContainsAny(digits, ".eE") && unsigned[0] != '0': // Too long for 64 bits.
		return json.Number(strings.TrimPrefix(digits, "+")), nil
	}
	number, err := json.Marshal(f)
	return json.Number(number), err
}

// keyText returns a mapping's key as the string that JSON needs.
func keyText(n *yaml.Node) (string, error) {
	n = dealias(n)
	if n.Kind != yaml.ScalarNode {
		return "", errComplexKey
	}
	v, err := scalar(n)
	switch v := v.(type) {
	case string:
		return v, nil
	case nil:
		return "", cmp.Or(err, errNullKey)
	}
	return fmt.Sprint(v), nil
}
