package testrun

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/parse/timezone"
	"oarlock.dev/oarlock/controller/manifest"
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
	definitions := all.Definitions[len(keep(near, manifest.Document.IsArgo)):]
	for _, d := range outermost(definitions) {
		files := filesOf(all, d)
		s, bad := NewSources(keep(slices.Concat(near, own), func(doc manifest.Document) bool { return slices.Contains(files, doc.File) }))
		if bad != nil {
			return nil, bad
		}
		t := &testspec.Test{APIVersion: testspec.APIVersion, Kind: testspec.Kind, Metadata: testspec.Metadata{Name: nameOf(d)}}
		t.Spec = testspec.Spec{Files: files, Submission: firstSubmission(all, d, s.placeholders), ArgoVersion: testspec.Text(argoVersion)}
		if len(s.catalog.Definitions) > 1 {
			t.Spec.From = kindAndName(d)
		}
		for _, p := range s.observe(&t.Spec) {
			problems = append(problems, d.Problem("", p.Cause))
		}
		if problems != nil {
			return nil, append(problems, s.lint(argoVersion)...)
		}
		tests = append(tests, t)
	}
	return tests, nil
}

// filesOf returns the file of a definition, and those of the shared templates that it reaches.
func filesOf(all *catalog.Catalog, d *catalog.Definition) (files []string) {
	for reached, i := []*catalog.Definition{d}, 0; i < len(reached); i++ {
		if !slices.Contains(files, reached[i].File) {
			files = append(files, reached[i].File)
		}
		for _, ref := range reached[i].Refs() {
			if other := all.Shared(ref); other != nil && !slices.Contains(reached, other) {
				reached = append(reached, other)
			}
		}
	}
	return files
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
	sub.Parameters = map[string]testspec.Text{}
	seen := map[string]bool{}
	for _, p := range declared {
		// A value in a ConfigMap is given too, since that is seldom among the files.
		if !seen[p.Name] && p.Value == nil && p.Default == nil {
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
func (s *Sources) observe(t *testspec.Spec) testspec.Problems {
	for {
		tr, problems := s.newTrial(t, "")
		if problems == nil && tr.pending[0].from.Kind == api.KindCronWorkflow && t.Runs == 0 && t.Actions == nil {
			t.Runs = firstRuns
		}
		if problems == nil {
			problems = append(tr.run(), tr.refusals()...)
		}
		if problems != nil {
			return problems
		}
		if len(tr.cluster.Workflows) == 0 {
			t.Expect.Schedule = []testspec.Time{}
			return nil
		}
		resume, waits := resumeFor(tr.cluster.Workflows[0])
		if !waits || len(t.Actions) == maxResumes {
			tr.expectWhatHappened()
			return nil
		}
		// An action is for one workflow.
		t.Actions, t.Runs = append(t.Actions, resume), 0
	}
}

// resumeFor returns the action that would let a workflow go on, if it waits for a person.
func resumeFor(w *runner.Workflow) (a testspec.Action, waits bool) {
	a = testspec.Action{Do: testspec.Resume, Outputs: map[string]testspec.Text{}}
	suspended := keep(sortedNodes(w.Workflow), isSuspended)
	if isSuspendedAsAWhole(w) || len(suspended) == 0 {
		return a, isSuspendedAsAWhole(w)
	}
	a.Node = testspec.Text(suspended[0].DisplayName)
	for _, p := range outputsOf(suspended[0]).Parameters {
		if p.ValueFrom != nil && p.ValueFrom.Supplied != nil {
			a.Outputs[p.Name] = testspec.Text(*cmp.Or(p.ValueFrom.Default, new(api.Text(catalog.Placeholder))))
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
