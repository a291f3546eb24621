package store

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Objects is every request that starts workflows on a schedule, or clears finished ones away.
// Of a workflow that they write, only the metadata comes back.
type Objects interface {
	Get(ctx context.Context, resource Resource, namespace, name string) (*Object, error)
	CreateWorkflow(ctx context.Context, namespace string, body []byte) (*Object, error)
	// Patch changes an object, on the condition of its UID.
	Patch(ctx context.Context, resource Resource, key Key, change Change) (*Object, error)
	// DeleteWorkflow deletes one version of a workflow, and fails with a conflict for any other.
	// An empty policy means Background.
	DeleteWorkflow(ctx context.Context, key Key, resourceVersion string, policy metav1.DeletionPropagation) error
}

// Change is a merge patch. A label or annotation that is nil is removed.
type Change struct {
	// ResourceVersion, if set, is a further condition.
	ResourceVersion     string
	Labels, Annotations map[string]*string
	Spec, Status        any
}

// CreateWorkflow implements Objects.
func (k *Kube) CreateWorkflow(ctx context.Context, namespace string, body []byte) (*Object, error) {
	return sendForMetadata(ctx, k.request(http.MethodPost, Workflows, namespace).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

// Patch implements Objects.
func (k *Kube) Patch(ctx context.Context, resource Resource, key Key, change Change) (*Object, error) {
	type metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	}
	body, err := json.Marshal(struct {
		Metadata metadata `json:"metadata"`
		Spec     any      `json:"spec,omitempty"`
		Status   any      `json:"status,omitempty"`
	}{metadata{key.UID, change.ResourceVersion, change.Labels, change.Annotations}, change.Spec, change.Status})
	if err != nil {
		return nil, err
	}
	request := k.request(http.MethodPatch, resource, key.Namespace).Name(key.Name).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Content-Type", string(types.MergePatchType)).Body(body)
	if resource == Workflows {
		return sendForMetadata(ctx, request)
	}
	return sendForObject(ctx, request)
}

// DeleteWorkflow implements Objects.
func (k *Kube) DeleteWorkflow(ctx context.Context, key Key, resourceVersion string, policy metav1.DeletionPropagation) error {
	body, err := json.Marshal(metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &key.UID, ResourceVersion: &resourceVersion},
		PropagationPolicy: new(cmp.Or(policy, metav1.DeletePropagationBackground)),
	})
	if err == nil {
		_, err = send(ctx, k.request(http.MethodDelete, Workflows, key.Namespace).Name(key.Name).
			SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	}
	return err
}
