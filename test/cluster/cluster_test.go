package cluster

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	cluster  *rig.Cluster
	every    = flag.Duration("every", 2*time.Second, "the time between the workflows of the load")
	bound    = flag.Duration("bound", 2*time.Second, "the longest that a step may wait while replicas come and go")
	released = flag.String("released", "", "the folder of the released commit's chart")
)

func TestMain(m *testing.M) {
	kubeconfig := os.Getenv("OARLOCK_TEST_BARE_KUBECONFIG")
	if kubeconfig == "" {
		m.Run()
		return
	}
	os.Setenv("OARLOCK_TEST_KUBECONFIG", kubeconfig)
	rig.Main(m, &cluster)
}

func TestAnInstallationsLife(t *testing.T) {
	bare(t)
	helm(t, 3, "first")

	t.Run("examples", runExamples)
	t.Run("users' roles", usersHaveRights)
	t.Run("scale and roll", func(t *testing.T) {
		waits := underLoad(t, func() {
			helm(t, 5, "first")
			helm(t, 2, "first")
			helm(t, 2, "second")
		})
		if worst := waits[len(waits)-1]; worst.Length() > *bound {
			t.Errorf("%s waited %s for %s", worst.Workflow, worst.Length(), worst.For)
		}
	})
	t.Run("reshard", func(t *testing.T) {
		underLoad(t, func() { cluster.Oarlock(t, "reshard", "32") })
		helm(t, 2, "second")
		if len(cluster.Owners(t)) != 32 {
			t.Error("an upgrade has undone the reshard")
		}
	})
	for _, secret := range []string{"gossip", "etcd"} {
		t.Run("rotate "+secret, func(t *testing.T) {
			read := []string{"get", "secret", "oarlock-" + secret, "-o", "jsonpath={.data}"}
			old := kubectl(t, read...)
			underLoad(t, func() { cluster.Oarlock(t, "rotate", secret) })
			if kubectl(t, read...) == old {
				t.Error("the Secret is as it was")
			}
		})
	}
	t.Run("lose members of etcd", func(t *testing.T) {
		owners := cluster.Owners(t)
		// Each in turn, so that one is the leader, and so that what etcd holds at the end has been through the replacements.
		underLoad(t, func() {
			for i := range 3 {
				loseMember(t, fmt.Sprint("oarlock-etcd-", i))
			}
		})
		for i, owner := range cluster.Owners(t) {
			if owner.Epoch != owners[i].Epoch {
				t.Errorf("shard %d went from epoch %d to %d", i, owners[i].Epoch, owner.Epoch)
			}
		}
	})
	t.Run("wipe etcd", func(t *testing.T) {
		underLoad(t, func() {
			owners := cluster.Owners(t)
			kubectl(t, "scale", "statefulset", "oarlock-etcd", "--replicas", "0")
			kubectl(t, "wait", "--for", "delete", "pvc", "-l", "app.kubernetes.io/name=oarlock-etcd", "--timeout", "2m")
			kubectl(t, "scale", "statefulset", "oarlock-etcd", "--replicas", "3")
			kubectl(t, "rollout", "status", "statefulset/oarlock-etcd", "--timeout", "2m")
			cluster.AwaitNewTerms(t, owners)
		})
	})
	t.Run("uninstall", uninstall)
}

func loseMember(t *testing.T, member string) {
	kubectl(t, "delete", "pvc", "data-"+member, "--wait=false")
	kubectl(t, "delete", "pod", member)
	start := time.Now()
	kubectl(t, "wait", "--for", "create", "pod/"+member, "--timeout", "1m")
	kubectl(t, "wait", "--for", "condition=Ready", "pod/"+member, "--timeout", "4m")
	if log := kubectl(t, "logs", member, "-c", "prepare"); !strings.Contains(log, "Removed the member whose data is lost") {
		t.Errorf("%s was not replaced:\n%s", member, log)
	}
	t.Logf("%s was back after %s", member, time.Since(start).Round(time.Second))
}

func usersHaveRights(t *testing.T) {
	for role, want := range map[string]string{"view": "yes no", "edit": "yes yes", "admin": "yes yes"} {
		kubectl(t, "create", "rolebinding", "user-"+role, "--clusterrole", role, "--user", role)
		rig.Await(t, "the rights of "+role, func() bool {
			var answers []string
			for _, verb := range []string{"list", "create"} {
				// "no" comes with an exit status.
				answer, _ := cluster.Command(t, "kubectl", "-n", "oarlock", "auth", "can-i", verb, "workflows", "--as", role).Output()
				answers = append(answers, strings.TrimSpace(string(answer)))
			}
			return strings.Join(answers, " ") == want
		})
	}
}

func runExamples(t *testing.T) {
	ns := cluster.Namespace(t)
	files, err := filepath.Glob(rig.InRepository("examples/*.yaml"))
	rig.Check(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Check(t, err)
		args := []string{"run", file, "--kubeconfig", cluster.Kubeconfig(), "-n", ns.Name, "--timeout", "3m"}
		switch {
		case strings.HasSuffix(file, "_test.yaml"):
			continue
		case strings.Contains(string(text), "artifacts:"):
			continue // This cluster has no store.
		case strings.Contains(string(text), "suspend:"):
			args = append(args, "--stub", "approve=echo staging >/tmp/target")
		}
		lines := strings.Split(strings.TrimSpace(cluster.Oarlock(t, args...)), "\n")
		t.Log(lines[len(lines)-1])
	}
}

// uninstall removes the installation under a running step, which must be seen to its end.
func uninstall(t *testing.T) {
	ns := cluster.Namespace(t)
	name := ns.Submit("left", "", "{name: main, steps: [[{name: one, template: one}], [{name: two, template: two}]]}", rig.Shell("one", rig.Block), rig.Shell("two", ""))
	ns.Await(name, "its first step", func(invariants.Workflow) bool { return ns.Alive(name, "one") })
	owners := cluster.Owners(t)
	helm := cluster.Command(t, "helm", "uninstall", "oarlock", "--namespace", "oarlock")
	helm.Stderr = t.Output()
	rig.Check(t, helm.Start())
	cluster.AwaitNewTerms(t, owners)
	ns.Signal(name, "one", "go")
	rig.Check(t, helm.Wait())
	ns.ExpectHandedBack()
	ns.ExpectRuns(name, rig.Runs{"one": 1, "two": 0})
	ns.CatchUp(name)
	if ns.Workflow(name).Node("one").Phase != api.Succeeded {
		t.Errorf("the step's result was not recorded: %s", ns.Describe(name))
	}
}
