//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
}

func (r *run) newReader() *reader {
	return &reader{node: r.node, namespace: r.pod.Namespace, seen: map[reference]map[string][]byte{}}
}

// read returns an object's data, which is empty if it is optional and missing.
func (r *reader) read(ctx context.Context, ref reference) (map[string][]byte, error) {
	if data, seen := r.seen[ref]; seen {
		return data, nil
	}
	data, err := r.get(ctx, ref)
	switch {
	case apierrors.IsNotFound(err) && !ref.optional:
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

// podField reads a field of the downward API.
func podField(pod *corev1.Pod, ip, path string) (string, error) {
	for prefix, values := range map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations} {
		if key, ok := strings.CutPrefix(path, prefix+"['"); ok {
			return values[strings.TrimSuffix(key, "']")], nil
		}
		if path == prefix {
			var lines []string
			for _, key := range slices.Sorted(maps.Keys(values)) {
				lines = append(lines, key+"="+strconv.Quote(values[key]))
			}
			return strings.Join(lines, "\n"), nil
		}
	}
	switch path {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return hostIP, nil
	case "status.podIP", "status.podIPs":
		return ip, nil
	}
	return "", fmt.Errorf("unsupported fieldPath: %s", path)
}

// resourceField reads a container's request or limit, rounded up to the divisor. No limit means the node's capacity.
func resourceField(pod *corev1.Pod, container string, field *corev1.ResourceFieldSelector, capacity corev1.ResourceList) (string, error) {
	container = cmp.Or(field.ContainerName, container)
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == container })
	if i < 0 {
		return "", fmt.Errorf("container %s not found", container)
	}
	list, suffix, _ := strings.Cut(field.Resource, ".")
	name := corev1.ResourceName(suffix)
	amount := containers[i].Resources.Requests[name]
	if list == "limits" {
		if amount = containers[i].Resources.Limits[name]; amount.IsZero() {
			amount = capacity[name]
		}
	}
	divisor := cmp.Or(field.Divisor.MilliValue(), 1000)
	return strconv.FormatInt(int64(math.Ceil(float64(amount.MilliValue())/float64(divisor))), 10), nil
}
