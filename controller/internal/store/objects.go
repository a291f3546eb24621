package store

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Objects is every request that is made to start workflows on a schedule, or to clean up finished ones.
// When one of them patches a workflow, only the metadata comes back.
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

// CreateWorkflow implements Objects. A new workflow has managedFields, so its metadata alone would cost the API server more to send.
func (k *Kube) CreateWorkflow(ctx context.Context, namespace string, body []byte) (*Object, error) {
	return sendForObject(ctx, unvalidated(k.write(http.MethodPost, Workflows, namespace)).Body(body))
}

// Patch implements Objects.
func (k *Kube) Patch(ctx context.Context, resource Resource, key Key, change Change) (*Object, error) {
	metadata := metadataPatch{key.UID, change.ResourceVersion, PodMarks{Labels: change.Labels, Annotations: change.Annotations}}
	body, err := json.Marshal(struct {
		Metadata metadataPatch `json:"metadata"`
		Spec     any           `json:"spec,omitempty"`
		Status   any           `json:"status,omitempty"`
	}{metadata, change.Spec, change.Status})
	if err != nil {
		return nil, err
	}
	request := unvalidated(k.write(http.MethodPatch, resource, key.Namespace)).Name(key.Name).Body(body)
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
		_, err = send(ctx, k.write(http.MethodDelete, Workflows, key.Namespace).Name(key.Name).Body(body))
	}
	return err
}
