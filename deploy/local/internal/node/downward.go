//go:build linux

package node

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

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
