package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/test/internal/rig"
)

var chart = rig.InRepository("deploy/chart")

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return cluster.Run(t, "kubectl", append([]string{"-n", "oarlock"}, args...)...)
}

// bare gives a test a cluster with no Oarlock, and with one CRD that is somebody else's and must stay as it is.
func bare(t *testing.T) {
	if cluster == nil {
		t.Skip("`make cluster` runs this")
	}
	kubectl(t, "create", "namespace", "oarlock")
	kubectl(t, "label", "namespace", "oarlock", "pod-security.kubernetes.io/enforce=restricted")
	kubectl(t, "create", "-f", "bindings.yaml")
	const version = "jsonpath={.metadata.uid} {.metadata.generation} {.metadata.labels} {.metadata.annotations}"
	existing := []string{"get", "crd", "workfloweventbindings.argoproj.io", "-o", version}
	before := kubectl(t, existing...)
	t.Cleanup(func() {
		if after := afterwards(t, existing...); after != before {
			t.Errorf("the CRD that was there went from %s to %s", before, after)
		}
		// After a failure, run.sh prints what is left.
		if !t.Failed() {
			afterwards(t, "delete", "namespace", "oarlock", "--ignore-not-found")
			afterwards(t, "delete", "crd", "--all")
		}
	})
}

// afterwards is kubectl for a clean-up, when the test's context has ended.
func afterwards(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, "kubectl", append(args, "--kubeconfig", cluster.Kubeconfig())...).CombinedOutput()
	if err != nil {
		t.Errorf("kubectl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// settings are Helm's arguments for an installation.
func settings(replicas int, tag string) []string {
	return []string{
		"--namespace", "oarlock", "--set", "replicas=" + strconv.Itoa(replicas), "--set", "image=example.com/oarlock:" + tag,
		// The node has two cores to share out.
		"--set", "resources.requests.cpu=50m",
	}
}

// helm installs or upgrades the chart, and waits for the roll-outs.
func helm(t *testing.T, replicas int, tag string, more ...string) {
	t.Helper()
	cluster.Run(t, "helm", slices.Concat([]string{"upgrade", "--install", "oarlock", chart}, settings(replicas, tag), more)...)
	awaitRollOut(t, replicas)
}

// awaitRollOut waits until only the wanted replicas are left, and etcd is whole.
func awaitRollOut(t *testing.T, replicas int) {
	t.Helper()
	kubectl(t, "rollout", "status", "deployment/oarlock-controller", "--timeout", "4m")
	kubectl(t, "rollout", "status", "statefulset/oarlock-etcd", "--timeout", "4m")
	rig.Await(t, fmt.Sprint(replicas, " replicas to own the shards"), func() bool {
		time.Sleep(time.Second)
		names := map[string]bool{}
		for _, owner := range cluster.Owners(t) {
			names[owner.Replica] = true
		}
		return len(names) == replicas && !names[""]
	})
}
