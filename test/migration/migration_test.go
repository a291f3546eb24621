package migration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

var (
	cluster *rig.Cluster
	size    = flag.Int("workflows", 50, "how many workflows are in flight")
	// argoFolder holds Argo's workflow-controller and argoexec.
	argoFolder = os.Getenv("OARLOCK_TEST_ARGO_BIN")
)

func TestMain(m *testing.M) {
	local.Init()
	if argoFolder == "" {
		m.Run()
		return
	}
	// The local node runs what is on the PATH.
	os.Setenv("PATH", argoFolder+string(os.PathListSeparator)+os.Getenv("PATH"))
	rig.Main(m, &cluster)
}

// startArgo starts Argo's controller, with leader election, beside the replicas.
func startArgo(t *testing.T, identity string) *exec.Cmd {
	argo := cluster.Command(t, filepath.Join(argoFolder, "workflow-controller"), "--kubeconfig", cluster.Kubeconfig(),
		"--namespace", local.Namespace, "--executor-image", "argoexec", "--qps", "200", "--burst", "400", "--loglevel", "warn")
	argo.Env = append(argo.Env, "LEADER_ELECTION_IDENTITY="+identity, "DEFAULT_REQUEUE_TIME=1s", "LEADER_ELECTION_RETRY_PERIOD=2s")
	log, err := os.Create(filepath.Join(t.ArtifactDir(), identity+".log"))
	rig.Check(t, err)
	defer log.Close()
	argo.Stderr = log
	rig.Check(t, argo.Start())
	t.Cleanup(func() { _ = argo.Wait() }) // It was killed.
	return argo
}

func awaitLeader(t *testing.T, identity string) {
	t.Helper()
	rig.Await(t, identity+" to hold the Lease", func() bool {
		lease, err := cluster.Kube.CoordinationV1().Leases(local.Namespace).Get(t.Context(), install.ArgoLeaseName(""), metav1.GetOptions{})
		return err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == identity
	})
}

func configure(t *testing.T, namespace, name string, data map[string]string) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := cluster.Kube.CoreV1().ConfigMaps(namespace).Create(t.Context(), configMap, metav1.CreateOptions{})
	rig.Check(t, err)
}

// flight is the workflows of the test. The queued ones wait for the semaphore until the end.
type flight struct {
	*rig.Namespace
	t               *testing.T
	running, queued []string
	shapes          map[string]shape
}

func (f *flight) submit() {
	all := shapes()
	for i := range *size {
		s := all[i%len(all)]
		name := f.Submit(fmt.Sprintf("%s-%d", s.name, i), s.settings, s.templates...)
		if f.shapes[name] = s; s.name == "locked" && i/len(all) >= permits {
			f.queued = append(f.queued, name)
			continue
		}
		if f.running = append(f.running, name); s.name == "locked" {
			f.awaitStep(name, "first") // So it is these that hold the permits.
		}
	}
}

func (f *flight) awaitStep(name, step string) {
	f.Await(name, "the start of "+step, func(witness.Workflow) bool { return f.Alive(name, step) })
}

// expectMakers checks who made the pods of a step.
func (f *flight) expectMakers(step string, byOarlock bool) {
	f.t.Helper()
	for _, name := range f.running {
		p := f.AwaitPod(name, "the pod of "+step, func(p witness.Pod) bool { return strings.Contains(p.Name, "-"+step+"-") })
		if made := p.Annotations[api.AnnotationFence] != ""; made != byOarlock {
			f.t.Errorf("pod %s: its being made by Oarlock is %t", p.Name, made)
		}
	}
}

func TestWorkflowsInFlightMoveInAndOut(t *testing.T) {
	if argoFolder == "" {
		t.Skip("OARLOCK_TEST_ARGO_BIN names no folder with Argo's workflow-controller and argoexec")
	}
	configure(t, local.Namespace, "workflow-controller-configmap", map[string]string{
		"metricsConfig": "{enabled: false}", "nodeEvents": "{enabled: false}", "workflowEvents": "{enabled: false}",
	})
	f := &flight{Namespace: cluster.Namespace(t), t: t, shapes: map[string]shape{}}
	configure(t, f.Name, "limits", map[string]string{"all": strconv.Itoa(permits)})

	t.Log("Argo leads, and the replicas wait beside it.")
	cluster.Oarlock(t, "release")
	argo := startArgo(t, "argo-0")
	awaitLeader(t, "argo-0")
	cluster.Oarlock(t, "release", "--undo")
	f.submit()
	for _, name := range f.running {
		f.awaitStep(name, "first")
	}
	f.expectMakers("first", false)
	for _, name := range f.Names() {
		if wf := f.Workflow(name); len(wf.Terms) > 0 {
			t.Fatalf("a replica wrote %s beside Argo", name)
		}
	}
	t.Log(cluster.Oarlock(t, "lint", "--cluster", "--argo-namespace", local.Namespace))

	t.Log("Argo dies. Half the steps end while there is no controller, and the rest under Oarlock.")
	rig.Check(t, argo.Process.Kill())
	half := len(f.running) / 2
	for _, name := range f.running[:half] {
		f.Signal(name, "first", "go")
	}
	awaitLeader(t, "oarlock/"+local.Namespace)
	startArgo(t, "argo-1")
	for _, name := range f.running[half:] {
		f.Await(name, "its take-over", func(wf witness.Workflow) bool { return len(wf.Terms) > 0 })
		f.Signal(name, "first", "go")
	}
	for _, name := range f.running {
		f.awaitStep(name, "second")
	}
	f.expectMakers("second", true)

	t.Log("Oarlock is released, and the Argo that waited beside it carries on.")
	release := cluster.Command(t, rig.InRepository("bin/oarlock"), "release")
	release.Stdout, release.Stderr = t.Output(), t.Output()
	before := cluster.Owners(t)
	rig.Check(t, release.Start())
	cluster.AwaitNewTerms(t, before)
	for _, name := range f.running {
		f.Signal(name, "second", "go")
	}
	rig.Check(t, release.Wait())
	f.ExpectReleased()
	for _, name := range f.queued {
		f.ExpectRuns(name, rig.Runs{"first": 0})
		f.Signal(name, "first", "go")
		f.Signal(name, "second", "go")
	}
	for _, name := range slices.Concat(f.running, f.queued) {
		f.Expect(name, api.Succeeded)
		f.ExpectRuns(name, rig.Runs{"first": 1, "second": 1, "third": 1})
		f.ExpectRuns(name, f.shapes[name].runs)
		// Argo stops a daemon by `pods/exec`, which the local node lacks.
		f.Signal(name, "server", "go")
	}
	f.expectMakers("third", false)
	for _, stay := range f.Stays() {
		if stay.Company > permits {
			t.Errorf("%s ran as holder %d of a semaphore of %d", stay.Workflow, stay.Company, permits)
		}
	}
}
