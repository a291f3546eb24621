//go:build linux

package artifact

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/job"
)

// maxManifest is what the API server takes in one request.
const maxManifest = 3 << 20

// object is one that a resource template acts on.
type object struct {
	kind            *kind
	namespace, name string
	// written is nil if the flags name it.
	written *unstructured.Unstructured
	// live is the object as last seen, or nil.
	live []byte
}

func (o *object) String() string { return o.kind.Kind + " " + o.name }

func (o *object) collection(k *kube, verb string) *rest.Request {
	return k.Verb(verb).AbsPath(groupPath(o.kind.at)).NamespaceIfScoped(o.namespace, o.kind.Namespaced && o.namespace != "").Resource(o.kind.Name)
}

func (o *object) request(k *kube, verb string) *rest.Request {
	return o.collection(k, verb).Name(o.name)
}

func uidOf(live []byte) types.UID {
	var o struct{ Metadata struct{ UID types.UID } }
	_ = json.Unmarshal(live, &o) // What is no object has no UID.
	return o.Metadata.UID
}

// manifest returns the documents of a template's manifest, each as JSON.
func (h *helper) manifest(ctx context.Context, r *job.Resource) (documents []json.RawMessage, err error) {
	text := []byte(r.Manifest)
	if r.ManifestFrom != nil {
		if text, err = h.readArtifact(ctx, r.ManifestFrom); err != nil {
			return nil, storeError{err}
		}
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)+1); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("manifest: %w", err)
		}
		if len(document) > 0 && string(document) != "null" {
			documents = append(documents, document)
		}
	}
}

func (h *helper) readArtifact(ctx context.Context, from *job.ManifestFrom) ([]byte, error) {
	const name = "manifest"
	if err := h.loadAll(ctx, []job.File{{Artifact: *from.Artifact, Volume: h.scratchDir, Within: name}}); err != nil {
		return nil, err
	}
	scratch, err := os.OpenRoot(h.scratchDir)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	content, done, err := openSection(scratch, name)
	if err != nil {
		return nil, err
	}
	defer done()
	if content.Size() > maxManifest {
		return nil, fmt.Errorf("artifact %s is over the limit of %d MiB for a manifest", from.Artifact.Name, maxManifest>>20)
	}
	return io.ReadAll(content)
}

// written returns the objects of a manifest, with any List taken apart.
func (r *resource) written(ctx context.Context, documents []json.RawMessage) (objects []*object, err error) {
	add := func(item runtime.Object) error {
		u := item.(*unstructured.Unstructured)
		found, err := r.kindOf(ctx, u.GroupVersionKind())
		if err != nil {
			return err
		}
		if own := u.GetNamespace(); own != "" && r.Namespace != "" && own != r.Namespace {
			return fmt.Errorf("the namespace from the provided object %q does not match the namespace %q", own, r.Namespace)
		}
		objects = append(objects, &object{kind: found, namespace: cmp.Or(u.GetNamespace(), r.namespace()), name: u.GetName(), written: u})
		return nil
	}
	for _, document := range documents {
		u := &unstructured.Unstructured{}
		if u.UnmarshalJSON(document) != nil || u.GetAPIVersion() == "" {
			return nil, errors.New("manifest: each document must be an object with an apiVersion and a kind")
		}
		if u.IsList() {
			err = u.EachListItem(add)
		} else {
			err = add(u)
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (r *resource) namespace() string { return cmp.Or(r.Namespace, r.call.Deliver.Namespace) }

// named returns the objects that the flags name or select.
func (r *resource) named(ctx context.Context) (objects []*object, err error) {
	for _, target := range r.Targets {
		found, err := r.kindNamed(ctx, target.Type)
		if err != nil {
			return nil, err
		}
		o := &object{kind: found, namespace: r.namespace(), name: target.Name}
		selected := []*object{o}
		if o.name == "" {
			if selected, err = r.selected(ctx, o); err != nil {
				return nil, err
			}
		}
		objects = append(objects, selected...)
	}
	return objects, nil
}

func (r *resource) selected(ctx context.Context, of *object) (objects []*object, err error) {
	if r.call.Resource.Action != job.Get && !r.All && r.Selector+r.FieldSelector == "" {
		return nil, fmt.Errorf("flags: %s needs a name, a selector or --all", of.kind.Name)
	}
	if r.AllNamespaces {
		of.namespace = ""
	}
	reply, err := r.send(ctx, func() *rest.Request {
		return of.collection(r.kube, http.MethodGet).Param("labelSelector", r.Selector).Param("fieldSelector", r.FieldSelector)
	})
	var list unstructured.UnstructuredList
	if err == nil {
		err = list.UnmarshalJSON(reply)
	}
	for i := 0; err == nil && i < len(list.Items); i++ {
		o := &object{kind: of.kind, namespace: list.Items[i].GetNamespace(), name: list.Items[i].GetName()}
		o.live, err = list.Items[i].MarshalJSON()
		objects = append(objects, o)
	}
	return objects, err
}
