package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/parse/jsonwalk"
)

// Key names one workflow for all time. It takes all three parts, because names are reused, and because an object in
// another namespace can forge a reference to a UID.
type Key struct {
	Namespace, Name string
	UID             types.UID
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Compare orders keys by namespace, name and UID.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name), cmp.Compare(k.UID, other.UID))
}

// Object is a custom resource of which only the metadata is decoded. The API server
// vouches for that much, so no user's mistake can break a list or a watch.
// An Object is never changed once it is shared.
type Object struct {
	metav1.ObjectMeta
	// JSON is nil if only the metadata was sent.
	JSON []byte
}

// Key returns the object's identity.
func (o *Object) Key() Key { return Key{o.Namespace, o.Name, o.UID} }

// Dissolving reports whether the garbage collector is deleting or orphaning the object's dependants. A workflow that is
// being deleted under any other finalizer runs on, since that finalizer may be waiting for it to finish.
func (o *Object) Dissolving() bool {
	return o.DeletionTimestamp != nil &&
		(slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents) || slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents))
}

// UnmarshalJSON keeps a copy of data.
func (o *Object) UnmarshalJSON(data []byte) error {
	o.JSON = slices.Clone(data)
	return o.decodeMetadata()
}

// errMetadataRead ends the reading of an object early.
var errMetadataRead = errors.New("the metadata has been read")

// decodeMetadata reads no further than the metadata, which the API server puts before the spec and the status.
func (o *Object) decodeMetadata() error {
	d := json.NewDecoder(bytes.NewReader(o.JSON))
	err := jsonwalk.Members(d, func(name string) error {
		if name != "metadata" {
			return d.Decode(new(json.RawMessage))
		}
		return cmp.Or(d.Decode(&o.ObjectMeta), errMetadataRead)
	})
	o.ManagedFields = nil
	if errors.Is(err, errMetadataRead) {
		return nil
	}
	return err
}

// GetObjectKind is part of runtime.Object, which informers require.
func (o *Object) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject is part of runtime.Object.
func (o *Object) DeepCopyObject() runtime.Object {
	return &Object{ObjectMeta: *o.DeepCopy(), JSON: o.JSON}
}

// ObjectList is the reply to a list of custom resources.
type ObjectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []*Object `json:"items"`
}

// DeepCopyObject is part of runtime.Object.
func (l *ObjectList) DeepCopyObject() runtime.Object {
	return &ObjectList{ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
}

// Version is a resourceVersion. Kubernetes orders those of one resource as integers.
type Version uint64

// VersionOf parses a resourceVersion; the empty one is older than any other.
func VersionOf(resourceVersion string) Version {
	v, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return Version(v)
}
