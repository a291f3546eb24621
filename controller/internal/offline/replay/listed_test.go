package replay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

func TestListingsAreInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/reference/compatibility.md")
	check(t, err)
	for _, l := range listings {
		if !strings.Contains(string(manual), l.text) {
			t.Errorf("the manual does not say %q", l.text)
		}
	}
}

// Each file has a run of Argo 4.1.2 or 3.7. The annotation listed has the start of the listing that must explain it.
func TestEachListingExplainsARunOfArgos(t *testing.T) {
	files, err := filepath.Glob("testdata/listed-*.json")
	check(t, err)
	// The stand-in for Argo's executor never fails, so that one is an edited record.
	helper := judge(t, endedAs(t, api.Error, "wait: OOMKilled (exit code 137)", "0"))
	if len(helper.Differences) != 1 {
		t.Fatal(helper)
	}
	shown := map[string]bool{helper.Differences[0].Listed: true}
	for _, file := range files {
		r := ofArgo(t, strings.TrimSuffix(filepath.Base(file), ".json"))
		v, found := judge(t, r), false
		for _, d := range v.Differences {
			found, shown[d.Listed] = found || strings.HasPrefix(d.Listed, r.Workflow.Annotations["listed"]), true
			if d.Listed == "" {
				t.Errorf("%s: %v", file, v)
			}
		}
		if !found {
			t.Errorf("%s: %v", file, v)
		}

		r.Workflow.Annotations[api.AnnotationFence] = "a stamp"
		for _, d := range judge(t, r).Differences {
			if d.Listed != "" {
				t.Errorf("%s: a difference from Argo explains a run of Oarlock's: %s", file, d.Listed)
			}
		}
	}
	for _, l := range listings {
		if !shown[l.text] {
			t.Errorf("no file shows %q", l.text)
		}
	}
}

func TestALostNodeIsNotTakenForOneThatArgoLeftOut(t *testing.T) {
	r := ofArgo(t, "listed-exit-hook-of-a-loop")
	for id, n := range r.Workflow.Status.Nodes {
		if strings.Contains(n.Name, "(0:") && strings.HasSuffix(n.Name, ").onExit") {
			delete(r.Workflow.Status.Nodes, id)
		}
	}
	for _, d := range judge(t, r).Differences {
		if d.Listed == "" {
			return
		}
	}
	t.Error(judge(t, r))
}

func TestOnlyARoundedNumberIsExplainedAsOne(t *testing.T) {
	for recorded, listed := range map[api.Text]bool{"9.007199254740992e+15": true, "9007199254740992": true, "9007199254740000": false} {
		r := ran(t, workflowOf("[["+saying("a", "9007199254740993")+"]]", ""), &runner.Files{}, nil)
		node(r, "a").Inputs.Parameters[0].Value = &recorded
		if v := judge(t, r); len(v.Differences) != 1 || (v.Differences[0].Listed != "") != listed {
			t.Errorf("%s: %v", recorded, v)
		}
	}
}
