package expr

import (
	"fmt"
	"math"
	"strings"

	"github.com/evilmonkeyinc/jsonpath"
)

func (e *evaluation) jsonPath(text, path string) (any, error) {
	document, err := e.parse(parse{function: "jsonpath", texts: [2]string{text}}, parseForPath)
	if err == nil {
		// The library's parser goes back over the path for each operator.
		err = e.spend(float64(scanCost*len(path)*len(path)) + document.size.total()*passes(path, document.value, document.size))
	}
	if err != nil {
		return nil, err
	}
	return jsonpath.Query(path, document.value)
}

func parseForPath(call parse) (document parsed, err error) {
	if document.value, err = fromJSON(call.texts[0]); err != nil {
		return document, fmt.Errorf("jsonpath: the text is not JSON: %w", err)
	}
	document.size, err = measure(document.value)
	return document, err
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
