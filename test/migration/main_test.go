package migration

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	cluster *rig.Cluster
	// argoFolder holds Argo's argo, workflow-controller and argoexec.
	argoFolder = os.Getenv("OARLOCK_TEST_ARGO_BIN")
	// argoVersion, if set, is the replicas' --argo-version.
	argoVersion = os.Getenv("OARLOCK_TEST_ARGO_VERSION")
	// crdFolder, if set, holds the CRDs that replace Oarlock's.
	crdFolder = os.Getenv("OARLOCK_TEST_ARGO_CRDS")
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

// prepare makes the cluster that of a user of the given Argo, with these settings in its ConfigMap. With no Argo, it skips the test.
func prepare(t *testing.T, settings map[string]string) {
	if argoFolder == "" {
		t.Skip("OARLOCK_TEST_ARGO_BIN names no folder with Argo's programs")
	}
	if crdFolder != "" {
		cluster.ReplaceCRDs(t, crdFolder)
	}
	configure(t, local.Namespace, install.ArgoConfigMap, settings)
	cluster.RestartReplicas(t, "--argo-version="+argoVersion)
}

// program returns the path of one of Argo's programs, or skips the test if it is missing.
func program(t *testing.T, name string) string {
	path := filepath.Join(argoFolder, name)
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return path
}

// argo3 reports whether a program is of Argo 3, and so has the singular forms of locks and schedules.
func argo3(t *testing.T, name string) bool {
	info, err := buildinfo.ReadFile(program(t, name))
	rig.Check(t, err)
	return strings.HasSuffix(info.Main.Path, "/v3")
}

// serve runs one of Argo's programs until the test ends. Its log is among the test's artifacts, under the given name.
func serve(t *testing.T, name string, env []string, argv ...string) *exec.Cmd {
	command := cluster.Command(t, program(t, argv[0]), append(argv[1:], "--kubeconfig", cluster.Kubeconfig(), "--namespace", local.Namespace)...)
	log, err := os.Create(filepath.Join(t.ArtifactDir(), name+".log"))
	rig.Check(t, err)
	defer log.Close()
	command.Env, command.Stdout, command.Stderr = append(command.Env, env...), log, log
	rig.Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // It was killed.
	return command
}

// startArgo starts Argo's controller, with leader election, beside the replicas.
func startArgo(t *testing.T, identity string) *exec.Cmd {
	env := []string{"LEADER_ELECTION_IDENTITY=" + identity, "DEFAULT_REQUEUE_TIME=1s", "LEADER_ELECTION_RETRY_PERIOD=2s"}
	return serve(t, identity, env, "workflow-controller", "--executor-image", "argoexec", "--qps", "200", "--burst", "400", "--loglevel", "warn")
}

// runArgo runs the CLI in a namespace, and returns what it prints.
func runArgo(t *testing.T, namespace string, env []string, args ...string) string {
	t.Helper()
	command := cluster.Command(t, program(t, "argo"), append(args, "--namespace", namespace)...)
	var complaint strings.Builder
	command.Env, command.Stderr = append(command.Env, env...), &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("argo %s: %v\n%s", args, err, &complaint)
	}
	return strings.TrimSpace(string(output))
}

func configure(t *testing.T, namespace, name string, data map[string]string) {
	_, err := cluster.Kube.CoreV1().ConfigMaps(namespace).Apply(t.Context(), corev1.ConfigMap(name, namespace).WithData(data), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
}
