package engine

import (
	"encoding/json"
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// gathered is the outputs of a loop's successful items, as JSON lists in item order.
type gathered struct {
	// ran says that some item was not skipped.
	ran                 bool
	results, parameters string
	byName              map[string]string
	// badResult is set if some item's result is not JSON.
	badResult error
}

func (s *scope) loopOutput(src source, field string) (string, bool) {
	g := s.gather(src)
	switch field {
	case "outputs.result":
		if g.badResult != nil {
			s.fault = g.badResult
		}
		return g.results, g.badResult == nil
	case "outputs.parameters":
		return g.parameters, true
	}
	name, isParameter := strings.CutPrefix(field, outputPrefix)
	if !isParameter {
		return "", false
	}
	if values, ok := g.byName[name]; ok {
		return values, true
	}
	if value, ok := s.declaredDefault(src, field); ok && !g.ran {
		return value, true
	}
	return "[]", findParameter(s.declaredOutputs(src), name) != nil
}

func (s *scope) gather(src source) *gathered {
	if src.gathered != nil {
		return src.gathered
	}
	g := &gathered{byName: map[string]string{}}
	results, parameters, byName := []json.RawMessage{}, []map[string]string{}, map[string][]string{}
	settled := src.node.Phase.Finished()
	for _, n := range s.p.numbered(src.node, src.name) {
		settled = settled && n.Phase.Finished()
		g.ran = g.ran || result(n) != api.Skipped
		if result(n) != api.Succeeded || n.Outputs == nil {
			continue
		}
		values := map[string]string{}
		for _, output := range outputsOf(n).Parameters {
			values[output.Name] = text(output.Value)
			byName[output.Name] = append(byName[output.Name], text(output.Value))
		}
		if len(values) > 0 {
			parameters = append(parameters, values)
		}
		switch printed := n.Outputs.Result; {
		case printed == nil:
		case json.Valid([]byte(*printed)):
			results = append(results, json.RawMessage(*printed))
		case g.badResult == nil:
			g.badResult = fmt.Errorf("the results of a loop must be JSON, and that of %s is not: %s", n.DisplayName, excerpt(*printed))
		}
	}
	g.results, g.parameters = toJSON(results), toJSON(parameters)
	for name, values := range byName {
		g.byName[name] = listOfValues(values)
	}
	if settled {
		src.gathered = g
	}
	return g
}

// listOfValues is a JSON list of strings, or of objects and lists if every value is one.
func listOfValues(values []string) string {
	decoded := make([]any, len(values))
	for i, value := range values {
		trimmed := strings.TrimSpace(value)
		if !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") || !json.Valid([]byte(value)) {
			return toJSON(values)
		}
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded[i]) // It is valid.
	}
	return toJSON(decoded)
}
