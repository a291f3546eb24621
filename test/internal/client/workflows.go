package client

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"oarlock.dev/oarlock/controller/api"
)

// maxPlainSize is the size of workflow above which clients compress its nodes.
const maxPlainSize = 1 << 20

// Resource returns the resource of Argo's API with this plural name.
func Resource(plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: plural}
}

// Decode returns a workflow with its nodes expanded. With an error, it returns as much as could be read.
func Decode(object *unstructured.Unstructured) (*api.Workflow, error) {
	wf := &api.Workflow{}
	data, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(data, wf)
	}
	if err != nil {
		return wf, err
	}
	return wf, wf.Status.ExpandNodes()
}

func encode(wf api.Workflow) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(wf)
	if err != nil {
		return nil, err
	}
	if len(data) > maxPlainSize && wf.Status.Nodes != nil {
		nodes, _ := json.Marshal(wf.Status.Nodes) // They have just been encoded.
		wf.Status.Nodes, wf.Status.CompressedNodes = nil, api.CompressNodes(nodes)
		return encode(wf)
	}
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(data)
}

func get(ctx context.Context, workflows dynamic.ResourceInterface, name string) (*api.Workflow, error) {
	object, err := workflows.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return Decode(object)
}

// create makes a new object of wf, and returns its name.
func create(ctx context.Context, workflows dynamic.ResourceInterface, wf *api.Workflow) (string, error) {
	wf.ObjectMeta = metav1.ObjectMeta{Name: wf.Name, Labels: wf.Labels, Annotations: wf.Annotations}
	object, err := encode(*wf)
	if err == nil {
		_, err = workflows.Create(ctx, object, metav1.CreateOptions{})
	}
	return wf.Name, err
}
