//go:build linux

package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"oarlock.dev/oarlock/controller/internal/job"
)

// answer takes the outputs from the one object, or from a List of them all.
func answer(ctx context.Context, queries []job.Query, objects []*object, isList bool) (map[string]string, error) {
	items := make([]any, len(objects))
	for i, o := range objects {
		var u unstructured.Unstructured
		if err := u.UnmarshalJSON(o.live); err != nil {
			return nil, err
		}
		u.SetManagedFields(nil)
		items[i] = u.Object
	}
	var subject any
	if isList {
		subject = map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	} else if len(items) > 0 {
		subject = items[0]
	}
	values := map[string]string{}
	for _, q := range queries {
		var err error
		switch {
		case subject == nil:
			values[q.Name] = q.Default
		case q.JSONPath != "":
			values[q.Name], err = byJSONPath(q.JSONPath, subject)
		default:
			values[q.Name], err = byJQ(ctx, q.JQFilter, subject)
		}
		if err != nil {
			return nil, fmt.Errorf("output parameter %s: %w", q.Name, err)
		}
	}
	return values, nil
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
	for results := query.RunWithContext(ctx, subject); out.Len() <= maxReply; out.WriteByte('\n') {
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
