package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/itchyny/gojq"
	"k8s.io/client-go/util/jsonpath"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// maxFilterOutput ends a jqFilter that would never stop.
const maxFilterOutput = 16 << 20

// takeOutputs answers each query from the one object, or from a List of them all.
// As with kubectl get, a jsonPath sees managedFields and the JSON that a jqFilter reads has none.
func takeOutputs(ctx context.Context, queries []job.Query, from output) (map[string]string, error) {
	values := map[string]string{}
	for _, q := range queries {
		var err error
		switch {
		case !from.isList && len(from.objects) == 0:
			values[q.Name] = q.Default
		case q.JSONPath != "":
			values[q.Name], err = byJSONPath(q.JSONPath, from.subject())
		default:
			values[q.Name], err = byJQ(ctx, q.JQFilter, from.withoutManagedFields().subject())
		}
		if err != nil {
			return nil, fmt.Errorf("output parameter %s: %w", q.Name, err)
		}
	}
	return values, nil
}

// withoutManagedFields returns a deep copy, which also keeps gojq from converting the original's numbers in place.
func (out output) withoutManagedFields() output {
	bare := output{isList: out.isList}
	for _, o := range out.objects {
		o = o.DeepCopy()
		o.SetManagedFields(nil)
		bare.objects = append(bare.objects, o)
	}
	return bare
}

// subject returns what a query reads: the one object, or a List.
func (out output) subject() any {
	items := make([]any, len(out.objects))
	for i, o := range out.objects {
		items[i] = o.Object
	}
	if !out.isList {
		return items[0]
	}
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
}

func byJSONPath(template string, subject any) (string, error) {
	path := jsonpath.New("jsonPath").AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		return "", err
	}
	var out strings.Builder
	err := path.Execute(&out, subject)
	return out.String(), err
}

// byJQ puts each result on a line: a string bare, and anything else as JSON.
func byJQ(ctx context.Context, filter string, subject any) (string, error) {
	query, err := gojq.Parse(filter)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for results := query.RunWithContext(ctx, subject); out.Len() <= maxFilterOutput; out.WriteByte('\n') {
		switch result, more := results.Next(); result := result.(type) {
		case error:
			return "", result
		case string:
			out.WriteString(result)
		default:
			if !more {
				return strings.TrimSpace(out.String()), nil
			}
			text, err := json.Marshal(result)
			if err != nil {
				return "", err
			}
			out.Write(text)
		}
	}
	return "", errors.New("the filter gives more than a step's outputs can hold")
}
