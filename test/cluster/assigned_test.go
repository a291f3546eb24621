package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/test/internal/rig"
)

func TestUnderAPolicyThatAssignsUserIDs(t *testing.T) {
	bare(t)
	kubectl(t, "create", "-f", "assigned.yaml")
	t.Cleanup(func() { afterwards(t, "delete", "-f", "assigned.yaml") })
	rig.Await(t, "the policy", func() bool {
		out, _ := cluster.Command(t, "kubectl", "run", "root", "--image", "busybox", "--dry-run=server",
			"--overrides", `{"spec": {"securityContext": {"runAsUser": 0}}}`).CombinedOutput()
		return strings.Contains(string(out), "not the assigned user")
	})

	cluster.Run(t, "helm", slices.Concat([]string{"install", "oarlock", chart}, settings(2, "first"))...)
	rig.Await(t, "the refusal of the chart's own user", func() bool {
		time.Sleep(time.Second)
		return strings.Contains(kubectl(t, "get", "deployment", "oarlock-controller", "-o", "jsonpath={.status.conditions}"), "not the assigned user")
	})
	helm(t, 2, "first", "--set", "assignedUserIDs=true")
	t.Run("examples", runExamples)
	loseMember(t, "oarlock-etcd-1")
	cluster.Run(t, "helm", "uninstall", "oarlock", "--namespace", "oarlock")
}
