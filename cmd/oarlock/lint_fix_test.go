package main

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

const (
	cronStart = "apiVersion: argoproj.io/v1alpha1\nkind: CronWorkflow\nmetadata: {name: a}\nspec:\n  workflowSpec: {entrypoint: t, templates: [{name: t, suspend: {}}]}\n"
	oldCron   = cronStart + "  schedule: '@daily'\n"
	fixedCron = cronStart + "  schedules:\n    - '@daily'\n"
)

func TestFixRewritesAFileInPlace(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, err := range []error{os.WriteFile("real", []byte(oldCron), 0o600), os.Chmod("real", 0o750), os.Symlink("real", "link.yaml")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	const clean = "1 file, 0 errors, 0 warnings\n"
	for _, want := range []string{"link.yaml:6:3: spec.schedule: rewritten as schedules\n" + clean, clean} {
		if code, out := runLint(t, "", "--fix", "."); code != 0 || out != want {
			t.Errorf("exit %d with:\n%s", code, out)
		}
	}
	text, _ := os.ReadFile("real")
	entries, _ := os.ReadDir(".")
	if info, err := os.Stat("real"); err != nil || info.Mode() != 0o750 || string(text) != fixedCron || len(entries) != 2 {
		t.Errorf("the folder holds %v, and the file is %v (%v):\n%s", entries, info, err, text)
	}

	if err := os.WriteFile("locked", []byte(oldCron), 0o444); err != nil {
		t.Fatal(err)
	}
	code, out := runLint(t, "", "--fix", "locked")
	if text, _ := os.ReadFile("locked"); code != exitBadInput || !strings.Contains(out, "not fixed: it is read-only") || string(text) != oldCron {
		t.Errorf("exit %d with:\n%s", code, out)
	}
}

func TestFixIsAFilterForStandardInput(t *testing.T) {
	const broken = oldCron + "a: b: c\n"
	for _, c := range []struct {
		in, out, log string
		code         int
	}{{oldCron, fixedCron, "stdin:6:3: spec.schedule: rewritten", 0}, {broken, broken, "stdin:7:1: not valid YAML", exitBadInput}} {
		var stdout, stderr bytes.Buffer
		root := newRoot()
		root.SetArgs([]string{"lint", "--fix", "-"})
		root.SetIn(strings.NewReader(c.in))
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		if code := execute(t.Context(), root); code != c.code || stdout.String() != c.out || !strings.HasPrefix(stderr.String(), c.log) {
			t.Errorf("exit %d with:\n%s\nand:\n%s", code, &stdout, &stderr)
		}
	}
}
