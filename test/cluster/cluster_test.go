package cluster

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	cluster *rig.Cluster
	every   = flag.Duration("every", 2*time.Second, "the time between the workflows of the load")
	bound   = flag.Duration("bound", 2*time.Second, "the longest that a step may wait while replicas come and go")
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

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return cluster.Run(t, "kubectl", append([]string{"-n", "oarlock"}, args...)...)
}

// helm installs or upgrades the chart, and waits until only the wanted replicas are left.
func helm(t *testing.T, replicas int, tag string) {
	t.Helper()
	cluster.Run(t, "helm", "upgrade", "--install", "oarlock", rig.InRepository("deploy/chart"), "--namespace", "oarlock",
		"--set", "replicas="+strconv.Itoa(replicas), "--set", "image=example.com/oarlock:"+tag,
		// The node has two cores to share out.
		"--set", "resources.requests.cpu=50m")
	kubectl(t, "rollout", "status", "deployment/oarlock-controller", "--timeout", "4m")
	rig.Await(t, fmt.Sprint(replicas, " replicas to own the shards"), func() bool {
		time.Sleep(time.Second)
		names := map[string]bool{}
		for _, owner := range cluster.Owners(t) {
			names[owner.Replica] = true
		}
		return len(names) == replicas && !names[""]
	})
}

// underLoad makes a change while two-step workflows arrive, checks that each step ran once, and returns the waits, longest last.
func underLoad(t *testing.T, change func()) (waits []invariants.Wait) {
	ns := cluster.Namespace(t)
	object := ns.Object("load", "podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}",
		"{name: main, steps: [[{name: one, template: one}], [{name: two, template: two}]]}", rig.Shell("one", "sleep 1"), rig.Shell("two", ""))
	changed, submitted := make(chan struct{}), make(chan []string)
	go func() {
		var names []string
		for ticks := time.Tick(*every); ; {
			object.SetName(fmt.Sprint("load-", len(names)))
			if _, err := ns.WorkflowAPI.Create(t.Context(), object, metav1.CreateOptions{}); err == nil {
				names = append(names, object.GetName())
			}
			select {
			case <-ticks:
			case <-changed:
				submitted <- names
				return
			case <-t.Context().Done():
				return
			}
		}
	}()
	// By now workflows are at every stage.
	ns.AwaitPod("load-3", "a pod", func(invariants.Pod) bool { return true })
	start := time.Now()
	change()
	took := time.Since(start)
	close(changed)
	names := <-submitted
	for _, name := range names {
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"one": 1, "two": 1})
		waits = append(waits, ns.Waits(name)...)
	}
	slices.SortFunc(waits, func(a, b invariants.Wait) int { return cmp.Compare(a.Length(), b.Length()) })
	t.Logf("it took %s; %d workflows, median wait %s, longest %s", took.Round(time.Second), len(names),
		waits[len(waits)/2].Length().Round(time.Millisecond), waits[len(waits)-1].Length().Round(time.Millisecond))
	return waits
}

func TestAnInstallationsLife(t *testing.T) {
	if cluster == nil {
		t.Skip("`make cluster` runs this")
	}
	cluster.Run(t, "kubectl", "create", "namespace", "oarlock")
	cluster.Run(t, "kubectl", "label", "namespace", "oarlock", "pod-security.kubernetes.io/enforce=restricted")
	// One CRD is there already, as Argo's would be.
	cluster.Run(t, "kubectl", "create", "-f", "bindings.yaml")
	existing := []string{"get", "crd", "workfloweventbindings.argoproj.io", "-o", "jsonpath={.metadata.generation} {.metadata.labels}"}
	before := kubectl(t, existing...)
	helm(t, 3, "first")
	kubectl(t, "rollout", "status", "statefulset/oarlock-etcd", "--timeout", "2m")

	t.Run("examples", runExamples)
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
	if after := kubectl(t, existing...); after != before {
		t.Errorf("the CRD that was there went from %s to %s", before, after)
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
