package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

// program returns one of Argo's programs, which a variable names.
func program(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("this needs Argo's own program, in %s", variable)
	}
	return path
}

// serve runs a program until the test ends, or stop is called.
func serve(t *testing.T, env []string, argv ...string) (stop func()) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	rig.Check(t, err)
	command := exec.Command(argv[0], append(argv[1:], "--kubeconfig", cluster.Kubeconfig(), "--namespace", local.Namespace)...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), log, log
	rig.Check(t, command.Start())
	stop = sync.OnceFunc(func() { _, _, _ = command.Process.Kill(), command.Wait(), log.Close() })
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("%s said:\n%s", argv[0], text[max(0, len(text)-3000):])
		}
	})
	return stop
}

// argo runs the CLI in a namespace, and returns what it prints.
func argo(t *testing.T, ns *rig.Namespace, env []string, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), program(t, "OARLOCK_TEST_ARGO"), append(args, "--namespace", ns.Name)...)
	var complaint strings.Builder
	command.Env, command.Stderr = append(append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig()), env...), &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("argo %s: %v\n%s", args, err, &complaint)
	}
	return output
}
