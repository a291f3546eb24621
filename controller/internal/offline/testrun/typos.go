package testrun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/internal/variables"
)

// typos finds the names in a test that its files do not have. Where nothing is expected, such a name would otherwise pass.
// A name that something has run under is right, since workflowDefaults may add to the files.
type typos struct {
	*Sources
	tr       *trial
	problems testspec.Problems
}

func (s *Sources) findTypos(tr *trial) testspec.Problems {
	ty := &typos{Sources: s, tr: tr}
	for i, m := range tr.Steps {
		if name := string(m.Template); name != "" && !tr.mocks.matched[i] && !matchesAny(name, s.templates) {
			ty.report(root.Field("steps").Index(i).Field("template"), "template", name, s.templates)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tr.Expect.PeakParallelism)) {
		ty.checkPods(expect.Field("peakParallelism").Key(name), name)
	}
	outputs := slices.Clone(s.outputs)
	for _, m := range tr.Steps {
		// A plugin may give any output.
		outputs = slices.AppendSeq(outputs, maps.Keys(m.Outputs))
	}
	for at, o := range outcomes(tr.Spec) {
		for i, name := range o.NeverRan {
			ty.checkCounted(at.Field("neverRan").Index(i), string(name))
		}
		for _, name := range slices.Sorted(maps.Keys(o.Counts)) {
			ty.checkCounted(at.Field("counts").Key(name), name)
		}
		ty.checkAbsent(at.Field("outputs"), "output parameter", o.Outputs, outputs)
		for _, name := range slices.Sorted(maps.Keys(o.Nodes)) {
			n, at := o.Nodes[name], at.Field("nodes").Key(name)
			ty.checkAbsent(at.Field("inputs"), "input parameter", n.Inputs, s.inputs)
			ty.checkAbsent(at.Field("outputs"), "output parameter", n.Outputs, outputs)
		}
	}
	return ty.problems
}

func matchesAny(pattern string, names []string) bool {
	return pattern != "" && slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
}

func (ty *typos) report(at testspec.Path, what, name string, known []string) {
	ty.problems.Add(at, "the files have no %s %q%s", what, name, didYouMean(name, known))
}

// checkAbsent checks the parameters that are expected to have no value.
func (ty *typos) checkAbsent(at testspec.Path, what string, want map[string]*testspec.Text, known []string) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if want[name] == nil && !slices.Contains(known, name) {
			ty.report(at.Key(name), what, name, known)
		}
	}
}

// checkPods checks a name whose pods are counted.
func (ty *typos) checkPods(at testspec.Path, name string) {
	if ty.tr.history.peak(name) == 0 && ty.hasRun(name) {
		ty.problems.Add(at, "%s has no pod of its own; name a step or template within it", name)
	} else {
		ty.checkCounted(at, name)
	}
}

func (ty *typos) hasRun(name string) bool {
	return name != "" && slices.ContainsFunc(ty.tr.cluster.Workflows, func(w *runner.Workflow) bool { return ty.tr.history.count(w, name) > 0 })
}

// checkCounted checks the name of a template, or the display name or path of a step.
func (ty *typos) checkCounted(at testspec.Path, name string) {
	bare, wellFormed := statustext.ParseSuffixes(name)
	switch {
	// hasRun comes last, since it visits every pod.
	case matchesAny(name, ty.templates), wellFormed && (matchesAny(bare, ty.steps) || ty.isPath(bare)), ty.hasRun(name):
	case !wellFormed:
		ty.problems.Add(at, "%q is not a display name; an item is written as in fit(1:b) or fit(*:b), and an attempt as in fit(0)", name)
	case bare != name:
		ty.report(at, "step", bare, ty.steps)
	default:
		ty.report(at, "template or step", name, slices.Concat(ty.templates, ty.steps))
	}
}

func (ty *typos) isPath(path string) bool {
	if strings.Contains(path, "*") {
		// A * may stand for many parts, so each part is checked alone.
		known := append([]string{"onExit", "hooks"}, ty.steps...)
		return strings.Contains(path, "hooks.") ||
			!slices.ContainsFunc(strings.Split(path, "."), func(part string) bool { return !matchesAny(part, known) })
	}
	return slices.ContainsFunc(ty.tr.submissions, func(sub submission) bool {
		// The display name of a workflow's hook starts with the workflow's name.
		hook := strings.TrimPrefix(path, cmp.Or(sub.Name, sub.from.ShortName())+".")
		return ty.catalog.HasPath(sub.from, sub.Entrypoint, path) || statustext.MayBeHook("."+hook) && ty.catalog.HasPath(sub.from, sub.Entrypoint, hook)
	})
}

// checkParameters finds the parameters that none of some submissions declares or reads.
func (s *Sources) checkParameters(at testspec.Path, parameters map[string]testspec.Text, all []submission, problems *testspec.Problems) {
	if len(parameters) == 0 {
		return
	}
	var known []string
	for _, d := range s.docs {
		if d.Kind == "ConfigMap" {
			known = append(known, catalog.ParametersRead(d.JSON)...)
		}
	}
	seen := map[[2]string]bool{}
	for _, sub := range all {
		if key := ([2]string{sub.From, sub.Entrypoint}); !seen[key] {
			known, seen[key] = append(known, s.catalog.ParametersOf(sub.from, sub.Entrypoint)...), true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if !slices.Contains(known, name) && !slices.ContainsFunc(known, variables.IsAll) {
			problems.Add(at.Field("parameters").Key(name), "nothing uses the parameter %q%s", name, didYouMean(name, known))
		}
	}
}

func didYouMean(name string, known []string) string {
	if nearest := plan.Nearest(name, slices.Values(known)); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// noNode says that a workflow has no node of a name.
func noNode(wf *api.Workflow, name string) string {
	var names []string
	for _, n := range sortedNodes(wf) {
		names = append(names, n.DisplayName, statustext.WithoutSuffixes(pathOf(wf, n)))
	}
	return fmt.Sprintf("there is no node %q%s", name, didYouMean(name, names))
}
