package released

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func (r release) amd64(t *testing.T) {
	runExample(t, filepath.Join(r.unpacked, "linux_amd64"), r.program("linux_amd64", "oarlock"))
}

func (r release) arm64(t *testing.T) {
	qemu, err := exec.LookPath("qemu-aarch64")
	must(t, err)
	folder := filepath.Join(r.unpacked, "linux_arm64")
	for _, name := range []string{"oarlock", "oarlock-controller"} {
		same(t, "the version", run(t, folder, qemu, "bin/"+name, "--version"), name+" version "+*version+"\n")
	}

	run(t, folder, qemu, "bin/oarlock", "lint", "examples/artifacts.yaml")
	broken := filepath.Join(t.TempDir(), "broken.yaml")
	example := string(read(t, folder, "examples/artifacts.yaml"))
	must(t, os.WriteFile(broken, []byte(strings.Replace(example, "template: count", "template: absent", 1)), 0o644))
	out, err := exec.CommandContext(t.Context(), qemu, r.program("linux_arm64", "oarlock"), "lint", broken).CombinedOutput()
	if _, refused := errors.AsType[*exec.ExitError](err); !refused || !strings.Contains(string(out), "absent") {
		t.Errorf("linting a broken workflow gives %v: %s", err, out)
	}

	// qemu cannot make the namespaces of the local node, so `oarlock` is this machine's. It starts the other four, of arm64.
	mixed := t.TempDir()
	must(t, os.Link(r.program("linux_amd64", "oarlock"), filepath.Join(mixed, "oarlock")))
	for _, name := range linuxPrograms[1:] {
		must(t, os.Link(r.program("linux_arm64", name), filepath.Join(mixed, name)))
	}
	runExample(t, folder, "unshare", "--map-root-user", "--mount", "sh", "-c", emulating, qemu, filepath.Join(mixed, "oarlock"))
}

// emulating has the kernel start arm64 programs with $0, and runs its arguments as an ordinary user.
// From Linux 6.7, a user namespace has such rules of its own, so the machine's are not touched.
const emulating = `set -e
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s ":arm64:M:18:\xb7\x00::$0:F" >/proc/sys/fs/binfmt_misc/register
exec unshare --map-user=1000 --map-group=1000 "$@"`

// runExample needs every program: the control plane, a replica, and both helpers for its artifacts and its resource.
func runExample(t *testing.T, folder string, oarlock ...string) {
	artifacts := t.TempDir()
	t.Log(run(t, folder, oarlock[0], append(oarlock[1:], "run", "examples/artifacts.yaml", "--artifacts", artifacts)...))
	same(t, "the count of words", strings.TrimSpace(string(read(t, artifacts, "count/total"))), "6")
}
