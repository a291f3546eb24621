package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/compare"
)

const nightlyWorkflow = `apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: nightly-, labels: {job: nightly}}
spec:
  entrypoint: main
  podGC: {strategy: OnPodCompletion}
  arguments: {parameters: [{name: pause, value: "1"}, {name: code, value: "0"}]}
  templates:
    - {name: main, steps: [[{name: pause, template: pause}], [{name: load, template: load}]]}
    - {name: pause, suspend: {duration: "{{workflow.parameters.pause}}"}}
    - {name: load, container: {image: busybox, command: [sh, -c, 'printf "<b>no table\\033[2J\\n"; exit {{workflow.parameters.code}}']}}
`

func (c upCluster) testTimelineAndDiff(t *testing.T) {
	says := func(code int, line string, texts ...string) string {
		t.Helper()
		return c.command(t, nightlyWorkflow, strings.Fields(line)...).start().ends(code, texts...).stdout.String()
	}
	// Its pause puts the next run in a later second, so that @latest tells them apart.
	says(0, "run -")
	says(exitBadInput, "diff -l job=nightly", "succeeded before it", "oarlock diff BEFORE default/nightly-")
	says(exitFailed, "run - -p pause=4 -p code=7")

	says(0, "timeline @latest", "Failed after", "suspended", "exit code 7", `| <b>no table\x1b[2J`)
	path := filepath.Join(t.TempDir(), "page.html")
	var run breakdown.Report
	must(t, json.Unmarshal([]byte(says(0, "timeline -l job=nightly -o json --html "+path)), &run))
	if run.Shares["suspended"] < 2 || !slices.ContainsFunc(run.Nodes, func(n breakdown.NodeReport) bool { return n.Path == "load" && len(n.Stages) > 0 }) {
		t.Errorf("%+v", run)
	}
	if page, err := os.ReadFile(path); err != nil || !strings.Contains(string(page), `&lt;b&gt;no table\x1b[2J`) {
		t.Errorf("%v\n%s", err, page)
	}

	says(0, "diff default/"+run.Name, "pause, suspended", "code: 0 → 7", "load: 1 succeeded → 1 failed")
	var diff compare.Report
	must(t, json.Unmarshal([]byte(says(0, "diff @latest -o json")), &diff))
	if diff.After.Name != run.Name || diff.Before.Phase != "Succeeded" || len(diff.Parameters) != 2 {
		t.Errorf("%+v", diff)
	}
	says(0, "diff "+run.Name+" "+diff.Before.Name, "code: 7 → 0")

	says(exitBadInput, "timeline", "name a workflow")
	says(exitBadInput, "timeline no-such", "no-such")
	says(exitBadInput, "timeline @latest --html no-such/page.html", "--html")
	says(exitBadInput, "diff no-such @latest", "no-such")
}
