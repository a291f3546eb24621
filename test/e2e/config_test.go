package e2e

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

const argoConfigMap = "workflow-controller-configmap"

// setConfig replaces the content of Argo's ConfigMap. It also works in a test's clean-up.
func setConfig(t *testing.T, data map[string]string) {
	_, err := cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Apply(context.WithoutCancel(t.Context()),
		corev1.ConfigMap(argoConfigMap, local.Namespace).WithData(data), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
}

func TestArgosConfigMapIsReloaded(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	setDefaults := func(text string) { setConfig(t, map[string]string{"workflowDefaults": text}) }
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
	rig.Check(t, cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Delete(t.Context(), argoConfigMap, metav1.DeleteOptions{}))
	awaitTier("gold")
	setConfig(t, nil)
	awaitTier("")
}
