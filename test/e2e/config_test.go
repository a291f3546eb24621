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

// silenceEvents turns Events off for one test. They would be half of the API server's work.
func silenceEvents(t *testing.T) {
	setConfig(t, map[string]string{"nodeEvents": "enabled: false", "workflowEvents": "enabled: false"})
	t.Cleanup(func() { setConfig(t, nil) })
}

// configure sets Argo's ConfigMap for one test, and returns once every replica goes by it.
func configure(t *testing.T, fleet *rig.Fleet, ns *rig.Namespace, settings map[string]string) {
	t.Helper()
	settings["workflowDefaults"] = "metadata: {labels: {configured: " + ns.Name + "}}"
	setConfig(t, settings)
	t.Cleanup(func() { setConfig(t, nil) })
	awaitDefaultLabel(t, fleet, ns, "configured", ns.Name)
}

// awaitDefaultLabel submits workflows until every replica has given one a label from workflowDefaults.
func awaitDefaultLabel(t *testing.T, fleet *rig.Fleet, ns *rig.Namespace, key, value string) {
	t.Helper()
	probe, agreed := ns.Object("", "", instant), map[string]bool{}
	probe.SetGenerateName("probe-")
	rig.Await(t, fmt.Sprintf("every replica to label workflows %s=%s", key, value), func() bool {
		if wf := ns.Expect(ns.Create(probe), api.Succeeded); wf.Labels[key] == value {
			agreed[writer(wf)] = true
		}
		return len(agreed) == len(fleet.Running())
	})
}

func TestArgosConfigMapIsReloaded(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	setDefaults := func(text string) { setConfig(t, map[string]string{"workflowDefaults": text}) }
	awaitTier := func(tier string) { awaitDefaultLabel(t, fleet, ns, "tier", tier) }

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
