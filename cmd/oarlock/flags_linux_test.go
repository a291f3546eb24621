package main

import (
	"os"
	"strings"
	"testing"
)

func TestADeprecatedFlagWorksAsItsNewNameDoes(t *testing.T) {
	t.Parallel()
	kubeconfig := t.TempDir() + "/kubeconfig"
	// The commands refuse their input before they would connect.
	must(t, os.WriteFile(kubeconfig, []byte(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://cluster.invalid"}}]}`), 0o600))

	for _, c := range []struct{ command, flag, refusal string }{
		{"bench burst", "--stall-timeout", "--stall-timeout must be more than 0"},
		{"release --undo --kubeconfig " + kubeconfig, "--grace-period", "--undo goes with neither"},
	} {
		run := func(args ...string) *program {
			return oarlock(t, "", append(strings.Fields(c.command), args...)...).start()
		}
		current := run(c.flag, "0s").ends(exitBadInput, c.refusal)
		if strings.Contains(current.stderr.String(), "deprecated") {
			t.Errorf("%s is called deprecated: %s", c.flag, &current.stderr)
		}
		old := run("--patience", "0s").ends(exitBadInput, c.refusal, "--patience has been deprecated, use "+c.flag)
		if old.stdout.String() != "" {
			t.Errorf("%s --patience wrote to stdout: %s", c.command, &old.stdout)
		}
		if help := run("--help").ends(0, c.flag).stdout.String(); strings.Contains(help, "patience") {
			t.Errorf("the help of %s names --patience:\n%s", c.command, help)
		}
	}
}
