//go:build linux

package node

import (
	"context"
	"fmt"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	kindConfigMap = "ConfigMap"
	kindSecret    = "Secret"

	// rootCAConfigMap is in every pod's token volume, and its content is known.
	rootCAConfigMap = "kube-root-ca.crt"
)

// A reference names a ConfigMap or a Secret in a pod's namespace.
type reference struct {
	kind, name string
	optional   bool
}

// A reader reads each object once. It reads from the API server, so a pod sees what was written before it was made.
type reader struct {
	node      *node
	namespace string
	seen      map[reference]map[string][]byte
	// lenient makes every reference optional.
	lenient bool
}

func (r *run) newReader() *reader {
	return &reader{node: r.node, namespace: r.pod.Namespace, seen: map[reference]map[string][]byte{}, lenient: isStub(r.pod)}
}

// requires reports whether it is an error for the object, or a key of it, to be missing.
func (r *reader) requires(ref reference) bool { return !ref.optional && !r.lenient }

// read returns an object's data, which is empty if it is optional and missing.
func (r *reader) read(ctx context.Context, ref reference) (map[string][]byte, error) {
	if data, seen := r.seen[ref]; seen {
		return data, nil
	}
	data, err := r.get(ctx, ref)
	switch {
	case apierrors.IsNotFound(err) && r.requires(ref):
		return nil, fmt.Errorf("%s %q not found", strings.ToLower(ref.kind), ref.name)
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	}
	r.seen[ref] = data
	return data, nil
}

func (r *reader) get(ctx context.Context, ref reference) (map[string][]byte, error) {
	core := r.node.client.CoreV1()
	if ref.kind == kindSecret {
		if data, own := r.node.Secrets[ref.name]; own {
			return data, nil
		}
		secret, err := core.Secrets(r.namespace).Get(ctx, ref.name, metav1.GetOptions{})
		return secret.Data, err
	}
	if ref.name == rootCAConfigMap {
		return map[string][]byte{"ca.crt": r.node.CA}, nil
	}
	configMap, err := core.ConfigMaps(r.namespace).Get(ctx, ref.name, metav1.GetOptions{})
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	return data, err
}
