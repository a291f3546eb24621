package testrun

import (
	"fmt"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// snapshot describes every node, a value to a line so that a change shows well in a diff. It leaves out times and the
// messages that name nodes by ID, which would change with much that does not matter.
func (tr *trial) snapshot() string {
	var out strings.Builder
	values := func(kind string, parameters []api.Parameter, artifacts []storage.Artifact) {
		for _, p := range parameters {
			if p.Value != nil {
				fmt.Fprintf(&out, "  %s %s: %q\n", kind, oneLine(p.Name), *p.Value)
			}
		}
		for _, a := range artifacts {
			if a.Given() {
				fmt.Fprintf(&out, "  %s artifact %s: %q\n", kind, oneLine(a.Name), a.Key())
			}
		}
	}
	for _, w := range tr.cluster.Workflows {
		fmt.Fprintf(&out, "workflow %s: %s\n", oneLine(w.Name), w.Status.Phase)
		if global := w.Status.Outputs; global != nil {
			values("output", global.Parameters, global.Artifacts)
		}
		for _, n := range sortedNodes(w.Workflow) {
			fmt.Fprintf(&out, "%s: %s %s\n", oneLine(pathOf(w.Workflow, n)), n.Type, n.Phase)
			values("input", inputsOf(n).Parameters, inputsOf(n).Artifacts)
			values("output", outputsOf(n).Parameters, outputsOf(n).Artifacts)
			if result := outputsOf(n).Result; result != nil {
				fmt.Fprintf(&out, "  result: %q\n", *result)
			}
			if n.Type.RunsPod() && n.Phase != api.Succeeded || n.Type == api.TypeSkipped {
				fmt.Fprintf(&out, "  message: %q\n", n.Message)
			}
		}
	}
	return out.String()
}

// oneLine quotes a name if it has a character that cannot be printed.
func oneLine(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
