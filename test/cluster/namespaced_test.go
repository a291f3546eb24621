package cluster

import (
	"testing"
)

// The replicas go with the namespace, so nothing is left to take the finalizer off the step's pod.
func TestANamespaceThatHoldsOarlockCanBeDeleted(t *testing.T) {
	bare(t)
	kubectl(t, "label", "namespace", "oarlock", "pod-security.kubernetes.io/enforce-")
	helm(t, 1, "first", "--set", "namespaced=true")
	kubectl(t, "create", "-f", "lingering.yaml")
	kubectl(t, "wait", "--for", "create", "pod/lingering", "--timeout", "1m")
	kubectl(t, "wait", "--for", "condition=Ready", "pod/lingering", "--timeout", "1m")

	kubectl(t, "delete", "namespace", "oarlock", "--wait=false")
	kubectl(t, "wait", "--for", "delete", "pod", "-l", "app.kubernetes.io/name=oarlock-controller", "--timeout", "2m")
	kubectl(t, "wait", "--for", "condition=Ready=false", "pod/lingering", "--timeout", "2m")
	cluster.Oarlock(t, "release")
	kubectl(t, "wait", "--for", "delete", "namespace/oarlock", "--timeout", "2m")
}
