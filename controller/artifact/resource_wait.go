//go:build linux

package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/itchyny/gojq"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/jsonpath"

	"oarlock.dev/oarlock/controller/internal/job"
)

// firstLook is soon, for what is quick. Looks then grow rarer, to longestAPIWait. They need only the right to get.
const firstLook = 250 * time.Millisecond

// fields shows an object to a label selector, whose keys are then GJSON paths.
type fields []byte

func (f fields) Has(path string) bool   { return gjson.GetBytes(f, path).Exists() }
func (f fields) Get(path string) string { return gjson.GetBytes(f, path).String() }

func (f fields) Lookup(path string) (string, bool) {
	found := gjson.GetBytes(f, path)
	return found.String(), found.Exists()
}

// await returns once every object has met all the terms of success, or one has met a term of failure.
// It outlasts any trouble of the API server's: the step's deadline is what bounds it.
func (r *resource) await(ctx context.Context, objects []*object) error {
	open := slices.Clone(objects)
	for wait := firstLook; ; wait = min(wait*3/2, longestAPIWait) {
		for _, o := range open {
			if i := slices.IndexFunc(r.Failure, func(term labels.Requirement) bool { return term.Matches(fields(o.live)) }); i >= 0 {
				return fmt.Errorf("failure condition '%s' evaluated true for %s", r.Failure[i].String(), o)
			}
		}
		if open = slices.DeleteFunc(open, r.succeeded); len(open) == 0 {
			return nil
		}
		if wait == firstLook {
			r.helper.say("waiting for %s to meet %s", open[0], r.call.Resource.SuccessCondition)
		}
		if !pause(ctx, wait) {
			return ctx.Err()
		}
		for _, o := range open {
			switch live, err := once(ctx, r.part(o, http.MethodGet)); {
			case apierrors.IsNotFound(err), err == nil && uidOf(live) != uidOf(o.live):
				return fmt.Errorf("%s was deleted while its status was still being checked", o)
			case err == nil:
				o.live = live
			case !passing(err):
				return err
			}
		}
	}
}

func (r *resource) succeeded(o *object) bool {
	return !slices.ContainsFunc(r.Success, func(term labels.Requirement) bool { return !term.Matches(fields(o.live)) })
}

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
