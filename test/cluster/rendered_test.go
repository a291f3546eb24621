package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/test/internal/rig"
)

// render returns a file with the output of `helm template`.
func render(t *testing.T, more ...string) string {
	command := cluster.Command(t, "helm", slices.Concat([]string{"template", "oarlock", chart}, settings(2, "first"), more)...)
	command.Stderr = t.Output()
	text, err := command.Output()
	rig.Check(t, err)
	file := filepath.Join(t.TempDir(), "oarlock.yaml")
	rig.Check(t, os.WriteFile(file, text, 0o600))
	return file
}

func TestRenderedManifestsApplyTwiceOver(t *testing.T) {
	bare(t)
	offline := render(t)
	cluster.Run(t, "kubectl", "apply", "-f", offline)
	awaitRollOut(t, 2)
	versions := []string{"get", "crd,deployment,statefulset", "-o", "jsonpath={range .items[*]}{.metadata.name}={.metadata.generation} {end}"}
	before := kubectl(t, versions...)
	if count := strings.Count(before, ".argoproj.io=1 "); count != 8 {
		t.Errorf("%d CRDs are as they were created: %s", count, before)
	}
	t.Run("again", func(t *testing.T) {
		underLoad(t, func() { cluster.Run(t, "kubectl", "apply", "-f", offline) })
		if after := kubectl(t, versions...); after != before {
			t.Errorf("the generations went from %s to %s", before, after)
		}
	})

	// This output has the uninstall hook, which kubectl takes for an ordinary Job.
	online := render(t, "--dry-run=server", "--take-ownership")
	t.Run("with the hook", func(t *testing.T) {
		underLoad(t, func() {
			for range 2 {
				cluster.Run(t, "kubectl", "apply", "-f", online)
				kubectl(t, "wait", "--for", "condition=Complete", "job/oarlock-release", "--timeout", "2m")
			}
			awaitRollOut(t, 2)
		})
		if log := kubectl(t, "logs", "job/oarlock-release"); !strings.Contains(log, "Nothing is released") {
			t.Errorf("the Job says:\n%s", log)
		}
	})
	cluster.Oarlock(t, "release")
	cluster.Run(t, "kubectl", "delete", "-f", online)
}
