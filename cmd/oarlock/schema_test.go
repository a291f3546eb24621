package main

import (
	"os"
	"strings"
	"testing"
)

func TestSchemaCommand(t *testing.T) {
	run := func(args string) (int, string) {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(strings.Fields("schema " + args))
		root.SetOut(&out)
		root.SetErr(&out)
		return execute(t.Context(), root), out.String()
	}
	for _, name := range []string{"workflow", "test"} {
		want, err := os.ReadFile("../../schemas/" + name + ".json")
		if code, out := run(name); err != nil || code != 0 || out != string(want) {
			t.Errorf("schema %s: exit %d, error %v, with:\n%.200s", name, code, err, out)
		}
	}
	for _, args := range []string{"", "pod", "workflow test"} {
		if code, out := run(args); code != exitBadInput || !strings.Contains(out, "name one schema") {
			t.Errorf("schema %s: exit %d with:\n%.200s", args, code, out)
		}
	}
}
