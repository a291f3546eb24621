package kubectl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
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
