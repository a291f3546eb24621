package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestArgosConfigMapIsReloaded(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	const name = "workflow-controller-configmap"
	configMaps := cluster.Kube.CoreV1().ConfigMaps(local.Namespace)
	setDefaults := func(text string) {
		_, err := configMaps.Apply(t.Context(), corev1.ConfigMap(name, local.Namespace).WithData(map[string]string{"workflowDefaults": text}), metav1.ApplyOptions{FieldManager: "test"})
		rig.Check(t, err)
	}
	probes := 0
	// awaitTier submits workflows until every replica gives them this label.
	awaitTier := func(tier string) {
		agreed := map[string]bool{}
		rig.Await(t, fmt.Sprintf("every replica to label workflows %q", tier), func() bool {
			probes++
			wf := ns.Expect(ns.Submit(fmt.Sprint("probe-", probes), "", "{name: main, suspend: {duration: '0'}}"), api.Succeeded)
			if wf.Labels["tier"] == tier {
				agreed[writer(wf)] = true
			}
			return len(agreed) == len(fleet.Running())
		})
	}

	setDefaults("metadata: {labels: {tier: silver}}")
	awaitTier("silver")
	setDefaults("metadata: {labels: {tier: gold}}")
	awaitTier("gold")
	setDefaults("metadata: [not YAML")
	awaitTier("gold")
	rig.Check(t, configMaps.Delete(t.Context(), name, metav1.DeleteOptions{}))
	awaitTier("")
}
