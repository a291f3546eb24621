package pod

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAResourceTemplatesInputsAreAtTheirPaths(t *testing.T) {
	const (
		manifest   = "{name: m, path: /tmp/m, raw: {data: a}}"
		kubeconfig = "{name: k, path: /tmp/k, raw: {data: b}}"
		resource   = "resource: {action: create, manifestFrom: {artifact: {name: m}}, flags: [--kubeconfig, /tmp/k]}\n"
	)
	alone := build(t, request(t, resource+"inputs: {artifacts: ["+manifest+"]}", "")).Pod
	same(t, names(alone.Spec.InitContainers), nil)

	for _, sidecars := range []string{"", "sidecars: [{name: proxy, image: p, command: [serve]}]\n"} {
		p := build(t, request(t, resource+sidecars+"inputs: {artifacts: ["+manifest+", "+kubeconfig+"]}", "")).Pod
		same(t, names(p.Spec.InitContainers), []string{initName})
		if mounts := find(p.Spec.Containers, mainName).VolumeMounts; !slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/tmp/k" }) {
			t.Errorf("the kubeconfig is not among %v", mounts)
		}
	}
}
