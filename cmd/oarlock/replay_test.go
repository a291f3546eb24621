package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplayCommand(t *testing.T) {
	const recorded = "../../controller/internal/offline/replay/testdata/"
	same, listed, random := recorded+"same-with-pods.json", recorded+"listed-exit-hook-of-a-loop.json", recorded+"random-values.json"
	text, err := os.ReadFile(same)
	if err != nil {
		t.Fatal(err)
	}
	altered := strings.Replace(string(text), `"image":"busybox"`, `"image":"\u001b[2Jother"`, 1)
	run := func(stdin string, args ...string) (int, string) {
		var out bytes.Buffer
		root := newRoot()
		root.SetArgs(args)
		root.SetIn(strings.NewReader(stdin))
		root.SetOut(&out)
		root.SetErr(&out)
		return execute(t.Context(), root), out.String()
	}
	for _, c := range []struct {
		stdin string
		args  []string
		code  int
		want  string
	}{
		{args: []string{same}, want: "1 workflow: 1 the same"},
		{stdin: string(text), args: []string{"-", "-o", "json"}, want: `{"result":"same",`},
		{stdin: altered, args: []string{"-", "--allow", "listed,not-judged"}, code: exitFailed, want: `replayed: "\x1b[2Jother"`},
		{stdin: strings.ReplaceAll(altered, "001b", "009b"), args: []string{"-", "-o", "json"}, code: exitFailed, want: `"\u009b[2Jother"`},
		{args: []string{listed, "--as-test"}, want: "warning: the test expects what was recorded, and may fail"},
		{args: []string{same, listed}, code: exitFailed, want: `  "Runs a looped task's exit hook for the TaskGroup`},
		{args: []string{listed, "--allow", "listed"}, want: "1 with only listed differences"},
		{args: []string{random}, code: exitFailed, want: "Not judged:\n    it uses random values (1 workflow"},
		{args: []string{recorded, "--allow", "listed,not-judged"}, want: " 0 different"},
		{args: []string{same, "--name", "other"}, code: exitBadInput, want: "found no finished workflow"},
		{args: []string{same, listed, "--as-test"}, code: exitBadInput, want: "there are 2; choose one with --name"},
		{args: []string{"nothing.json"}, code: exitBadInput, want: "nothing.json"},
		{stdin: string(text[:len(text)/2]), args: []string{"-"}, code: exitBadInput, want: "-: at byte"},
		{args: []string{same, "--cluster"}, code: exitBadInput, want: "give files, or else"},
		{args: []string{same, "--allow", "different"}, code: exitBadInput, want: "--allow takes"},
	} {
		if code, got := run(c.stdin, append([]string{"replay"}, c.args...)...); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%v: exit code %d, and\n%s\nwant %d, and %s", c.args, code, got, c.code, c.want)
		}
	}

	_, test := run("", "replay", same, "--as-test")
	file := filepath.Join(t.TempDir(), "run_test.yaml")
	if err := os.WriteFile(file, []byte(test), 0o600); err != nil {
		t.Fatal(err)
	}
	if code, got := run("", "test", file); code != 0 {
		t.Errorf("the test that --as-test wrote gives\n%s", got)
	}
}
