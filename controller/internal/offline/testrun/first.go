package testrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/parse/timezone"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/variables"
)

const (
	// maxResumes bounds the approvals that a first test gives, as a workflow may ask for ever more.
	maxResumes = 20
	// firstRuns is how many runs of a CronWorkflow it lists, and maxListed how many nodes.
	firstRuns, maxListed = 3, 40
)

// FirstTests returns a test that passes for each thing that a file holds to run. Each expects what happens if no step is
// mocked. near are the documents of other files, among which it looks for shared templates. A test's files are named
// as its documents name them.
func FirstTests(own, near []manifest.Document, argoVersion string) (tests []*testspec.Test, problems manifest.Problems) {
	all := catalog.New(slices.Concat(near, own))
	// Only a caller in the same file makes a template less than a thing to run.
	mine := &catalog.Catalog{Definitions: keep(all.Definitions, func(d *catalog.Definition) bool { return d.Index >= len(near) })}
	for _, d := range mine.Outermost(mine.Definitions) {
		files, missing := filesOf(all, d)
		if missing != "" {
			return nil, manifest.Problems{d.Problem("", fmt.Sprintf("it needs the template %q, which is in no file of its folder", missing))}
		}
		s, bad := NewSources(keep(slices.Concat(near, own), func(doc manifest.Document) bool { return slices.Contains(files, doc.File) }))
		if bad != nil {
			return nil, bad
		}
		t := &testspec.Test{APIVersion: testspec.APIVersion, Kind: testspec.Kind, Metadata: testspec.Metadata{Name: d.ShortName()}}
		if slices.ContainsFunc(tests, func(other *testspec.Test) bool { return other.Metadata.Name == t.Metadata.Name }) {
			t.Metadata.Name += "-" + strings.ToLower(d.Kind)
		}
		t.Spec = testspec.Spec{
			Files: files, Submission: firstSubmission(all, d, s.placeholders), ConfigMaps: s.standIns(), ArgoVersion: testspec.Text(argoVersion),
		}
		if len(s.catalog.Definitions) > 1 {
			t.Spec.From = d.Kind + "/" + d.ShortName()
		}
		// A workflow that is valid and yet cannot start gets a test that expects just that.
		for _, p := range s.observe(&t.Spec, s.lint(argoVersion) == nil) {
			problems = append(problems, d.Problem("", p.Cause))
		}
		if problems != nil {
			return nil, append(problems, s.lint(argoVersion)...)
		}
		tests = append(tests, t)
	}
	return tests, nil
}

// filesOf returns the file of a definition, and those of the shared templates that it reaches. missing names one of
// those that is in no file.
func filesOf(all *catalog.Catalog, d *catalog.Definition) (files []string, missing string) {
	reached, missing, _ := all.Reached(d)
	for _, other := range reached {
		if !slices.Contains(files, other.File) {
			files = append(files, other.File)
		}
	}
	return files, missing
}

// firstSubmission gives an entrypoint, and a value for each parameter, where the definition has none.
func firstSubmission(all *catalog.Catalog, d *catalog.Definition, placeholders catalog.Placeholders) (sub testspec.Submission) {
	base := all.Base(d)
	entry := base.Template(cmp.Or(d.Spec.Entrypoint, base.Spec.Entrypoint))
	if entry == nil && cmp.Or(d.Spec.Entrypoint, base.Spec.Entrypoint) == "" && len(base.Spec.Templates) > 0 {
		entry = base.Spec.Templates[0]
		sub.Entrypoint = entry.Name
	}
	declared := slices.Concat(d.Spec.Arguments.Parameters, base.Spec.Arguments.Parameters)
	if entry != nil {
		declared = append(declared, entry.Inputs.Parameters...)
	}
	// What is read and not declared must come with the submission, as from an event binding.
	for _, name := range catalog.ParametersRead(slices.Concat(d.JSON, base.JSON)) {
		if !variables.IsAll(name) {
			declared = append(declared, api.Parameter{Name: name})
		}
	}
	sub.Parameters = map[string]testspec.Text{}
	seen := map[string]bool{}
	for _, p := range declared {
		if !seen[p.Name] && p.Value == nil && p.Default == nil && p.ValueFrom == nil {
			sub.Parameters[p.Name] = testspec.Text(placeholders.Parameter(p.Name))
			if len(p.Enum) > 0 {
				sub.Parameters[p.Name] = testspec.Text(p.Enum[0])
			}
		}
		seen[p.Name] = true
	}
	return sub
}

// observe runs a test, with a resume for whatever waits for a person, and has it expect what happens.
func (s *Sources) observe(t *testspec.Spec, mayBeRefused bool) testspec.Problems {
	for {
		tr, problems := s.newTrial(t, "")
		if problems == nil && tr.pending[0].from.Kind == api.KindCronWorkflow && t.Runs == 0 && t.Actions == nil {
			t.Runs = firstRuns
		}
		if problems == nil {
			problems = tr.run()
		}
		if problems == nil && !mayBeRefused {
			problems = tr.refusals()
		}
		if problems != nil {
			return problems
		}
		if len(tr.cluster.Workflows) == 0 {
			t.Runs, t.Expect.Schedule = 0, []testspec.Time{}
			return nil
		}
		resume, waits := s.resumeFor(tr.cluster.Workflows[0])
		if !waits || len(t.Actions) == maxResumes {
			tr.expectWhatHappened()
			return nil
		}
		// An action is for one workflow.
		t.Actions, t.Runs = append(t.Actions, resume), 0
	}
}

// resumeFor returns the action that would let a workflow go on, if it waits for a person.
func (s *Sources) resumeFor(w *runner.Workflow) (a testspec.Action, waits bool) {
	a = testspec.Action{Do: testspec.Resume, Outputs: map[string]testspec.Text{}}
	suspended := keep(sortedNodes(w.Workflow), isSuspended)
	if isSuspendedAsAWhole(w) || len(suspended) == 0 {
		return a, isSuspendedAsAWhole(w)
	}
	a.Node = testspec.Text(suspended[0].DisplayName)
	for _, p := range outputsOf(suspended[0]).Parameters {
		if p.ValueFrom != nil && p.ValueFrom.Supplied != nil {
			a.Outputs[p.Name] = testspec.Text(*cmp.Or(p.ValueFrom.Default, new(api.Text(s.placeholders.Parameter(p.Name)))))
		}
	}
	return a, true
}

// expectWhatHappened has the test expect the phases that all its workflows agree on, and their scheduled times.
func (tr *trial) expectWhatHappened() {
	workflows := tr.cluster.Workflows
	for _, s := range tr.schedules {
		tr.Runs, tr.Now = 0, &testspec.Time{Time: tr.cluster.Start}
		zone, _ := timezone.Load(cmp.Or(s.offline.Cron.Timezone, "UTC")) // The schedule has been read.
		for _, at := range s.started {
			tr.Expect.Schedule = append(tr.Expect.Schedule, testspec.Time{Time: at.In(zone)})
		}
	}
	first := workflows[0]
	tr.Expect.Phase = first.Status.Phase
	if slices.ContainsFunc(workflows, func(w *runner.Workflow) bool { return w.Status.Phase != first.Status.Phase }) {
		for _, w := range workflows {
			tr.Expect.Workflows = append(tr.Expect.Workflows, testspec.Outcome{State: testspec.State{Phase: w.Status.Phase}})
		}
	}
	// The message shows why it does not succeed.
	if message := first.Status.Message; message != "" && !slices.ContainsFunc(workflows, func(w *runner.Workflow) bool { return w.Status.Message != message }) {
		tr.Expect.Message = new(testspec.Text(message))
	}
	tr.Expect.Nodes = map[string]testspec.Node{}
	for _, n := range sortedNodes(first.Workflow) {
		if n.Name == first.Name || n.Flag.Retried || len(tr.Expect.Nodes) == maxListed {
			continue
		}
		for _, name := range []string{n.DisplayName, pathOf(first.Workflow, n)} {
			differs := func(w *runner.Workflow) bool {
				nodes := find(w.Workflow, name)
				return len(nodes) == 0 || slices.ContainsFunc(nodes, func(other *api.Node) bool { return other.Phase != n.Phase })
			}
			if name != n.Name && !slices.ContainsFunc(workflows, differs) {
				tr.Expect.Nodes[name] = testspec.Node{NodeFields: testspec.NodeFields{State: testspec.State{Phase: n.Phase}}}
				break
			}
		}
	}
}
