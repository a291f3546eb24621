package kubectl

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// manifest returns the text that kubectl reads. It is the author's own where it can be.
func (s Step) manifest() ([]byte, error) {
	switch {
	case s.SetOwnerReference:
		return toJSON(s.Manifest, &metav1.OwnerReference{
			APIVersion: api.APIVersion, Kind: api.KindWorkflow, Name: s.Workflow, UID: types.UID(s.WorkflowUID),
			Controller: new(true), BlockOwnerDeletion: new(true),
		})
	case s.Action == job.Patch:
		// kubectl takes any patch that starts with a brace for JSON, though it may be YAML.
		return toJSON(s.Manifest, nil)
	}
	return []byte(s.Manifest), nil
}

// toJSON returns the documents of a manifest as a stream of JSON, and gives each object the owner, if there is one.
// A document that is no object, such as a JSON patch, is left for kubectl to judge.
func toJSON(manifest string, owner *metav1.OwnerReference) (stream []byte, err error) {
	manifest = strings.TrimPrefix(manifest, "\uFEFF")
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), len(manifest)+1)
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return stream, nil
		} else if err != nil {
			return nil, err
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		if objects, whole, err := decode(document); err == nil && owner != nil {
			for _, o := range objects {
				o.SetOwnerReferences(append(o.GetOwnerReferences(), *owner))
			}
			if document, err = json.Marshal(whole); err != nil {
				return nil, err
			}
		}
		stream = append(append(stream, document...), '\n')
	}
}

// decode returns the one object of a document, or the items of a List. Changes to them show in whole.
func decode(document []byte) (objects []*object, whole runtime.Object, err error) {
	whole, err = runtime.Decode(unstructured.UnstructuredJSONScheme, document)
	switch whole := whole.(type) {
	case *object:
		objects = append(objects, whole)
	case *unstructured.UnstructuredList:
		for i := range whole.Items {
			objects = append(objects, &whole.Items[i])
		}
	}
	return objects, whole, err
}
