package submission

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"oarlock.dev/oarlock/controller/manifest"
)

// ReadParameters reads a YAML or JSON map of names to values.
// A value that is left out is empty, and any other that is no string becomes its JSON.
func ReadParameters(name string, r io.Reader) (map[string]string, error) {
	docs, problems := manifest.Read(name, r)
	for _, problem := range problems {
		if !problem.Warning {
			return nil, errors.New(problem.String())
		}
	}
	values := map[string]string{}
	for _, d := range docs {
		var raw map[string]json.RawMessage
		if json.Unmarshal(d.JSON, &raw) != nil {
			return nil, fmt.Errorf("%s: expected a map of parameters' names to their values", name)
		}
		for key, value := range raw {
			var text string
			if json.Unmarshal(value, &text) != nil {
				text = string(value)
			}
			values[key] = text
		}
	}
	return values, nil
}

// SetPairs adds NAME=VALUE arguments to a map.
func SetPairs(values map[string]string, pairs []string) error {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return fmt.Errorf("%q is not of the form NAME=VALUE", pair)
		}
		if !utf8.ValidString(pair) {
			return fmt.Errorf("%q is not UTF-8 text", pair)
		}
		values[name] = value
	}
	return nil
}
