package store

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// untrackedManager is the manager that the API server makes up when `kubectl apply` meets an object whose fields were not tracked.
const untrackedManager = "before-first-apply"

// EverCommitted reports whether a workflow shows that it has had a commit, whatever a client has removed since.
// The API server tracks the fields of every new object. A commit turns that off, and `kubectl replace` leaves it off.
func (o *Object) EverCommitted() bool {
	var object struct {
		Metadata struct {
			ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(o.JSON, &object) // Its metadata has been decoded before.
	entries := object.Metadata.ManagedFields
	wasUntracked := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == untrackedManager }
	return len(entries) == 0 || slices.ContainsFunc(entries, wasUntracked)
}

// WithStatusOf returns a copy of a workflow that has the given spec, and the status of an earlier version.
func (o *Object) WithStatusOf(earlier *Object, spec json.RawMessage) (*Object, error) {
	var now, before fields
	if err := json.Unmarshal(o.JSON, &now); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(earlier.JSON, &before); err != nil {
		return nil, err
	}
	now["spec"], now["status"] = spec, before["status"]
	return &Object{ObjectMeta: *o.DeepCopy(), JSON: now.object()}, nil
}
