package kubectl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/jsonpath"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// object is a Kubernetes object of any kind.
type object = unstructured.Unstructured

// output is what a command printed.
type output struct {
	// text comes before any object: the names that delete prints, or the word of replace --force that it has deleted.
	text    string
	objects []*object
	// isList is true for several objects, and for a List of any length.
	isList bool
}

var startOfJSON = regexp.MustCompile(`(?m)^\{|\z`)

func parseOutput(printed []byte) (output, error) {
	start := startOfJSON.FindIndex(printed)[0]
	out := output{text: string(printed[:start])}
	for decoder := json.NewDecoder(bytes.NewReader(printed[start:])); decoder.More(); {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return out, fmt.Errorf("reading kubectl's output: %w", err)
		}
		objects, whole, err := decode(document)
		if err != nil {
			return out, fmt.Errorf("reading kubectl's output: %w", err)
		}
		out.objects = append(out.objects, objects...)
		out.isList = out.isList || meta.IsListType(whole) || len(out.objects) > 1
	}
	return out, nil
}

func describe(o *object) string {
	return o.GetKind() + " " + path.Join(o.GetNamespace(), o.GetName())
}

// refresh reads again an object that the command printed, from the same cluster and as the same user.
func (c *command) refresh(o *object) error {
	mapping, subresource, err := c.locate(o)
	if err != nil {
		return err
	}
	client, err := c.factory.UnstructuredClientForMapping(mapping)
	if err != nil {
		return err
	}
	live, err := resource.NewHelper(client, mapping).WithSubresource(subresource).Get(o.GetNamespace(), o.GetName())
	if live, ok := live.(*object); ok && err == nil {
		o.Object = live.Object
	}
	return err
}

// locate finds where an object is served.
func (c *command) locate(o *object) (_ *meta.RESTMapping, subresource string, err error) {
	if flag := c.action.Flag("subresource"); flag != nil {
		subresource = flag.Value.String()
	}
	if subresource == "" {
		mapper, err := c.factory.ToRESTMapper()
		if err != nil {
			return nil, "", err
		}
		kind := o.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		return mapping, "", err
	}
	// A subresource may be of a kind of its own, such as Scale, so only the command's arguments say whose it is.
	files := resource.FilenameOptions{Filenames: cmdutil.GetFlagStringSlice(c.action, "filename")}
	owners, err := c.factory.NewBuilder().Unstructured().NamespaceParam(o.GetNamespace()).
		FilenameParam(false, &files).ResourceTypeOrNameArgs(true, c.names...).Flatten().Do().Infos()
	if i := slices.IndexFunc(owners, func(owner *resource.Info) bool { return owner.Name == o.GetName() }); i >= 0 {
		return owners[i].Mapping, subresource, nil
	}
	if err == nil {
		err = apierrors.NewNotFound(schema.GroupResource{Resource: subresource}, o.GetName())
	}
	return nil, "", err
}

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
