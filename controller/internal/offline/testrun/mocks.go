package testrun

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

const defaultDuration = time.Second

// mocks say what the steps of one test do.
type mocks struct {
	list         []testspec.Mock
	placeholders catalog.Placeholders
	// matched says of each mock whether it has matched a step, and served counts those for which it was the first to.
	matched []bool
	served  []int
	pods    int
	// problems are the mocks that do not fit a step which they match.
	problems testspec.Problems
}

func newMocks(list []testspec.Mock, placeholders catalog.Placeholders) *mocks {
	return &mocks{list: list, placeholders: placeholders, matched: make([]bool, len(list)), served: make([]int, len(list))}
}

func attemptOf(n *api.Node) (attempt int) {
	for _, number := range statustext.AttemptsIn(n.Name, -1) {
		attempt = number
	}
	return attempt
}

func selects(s *testspec.Selector, step *runner.Step) bool {
	n, wf := step.Node, step.Workflow.Workflow
	if s.Template != "" && !matches(string(s.Template), n.Template()) || s.Workflow != "" && !isNamed(wf, string(s.Workflow)) ||
		s.Name != "" && !hasName(wf, n, string(s.Name)) || s.Attempt != nil && *s.Attempt != attemptOf(n) {
		return false
	}
	if s.Item != nil {
		if item, inLoop := statustext.ItemIn(n.Name); !inLoop || !matches(string(*s.Item), item) {
			return false
		}
	}
	for name, want := range s.Inputs {
		if got, given := valuesOf(inputsOf(n).Parameters)[name]; !given || got != string(want) {
			return false
		}
	}
	return true
}

// behave implements runner.Options.Behave.
func (ms *mocks) behave(step *runner.Step) (runner.Behaviour, error) {
	ms.pods++
	if err := checkLimits(step.Workflow, step.Node, ms.pods); err != nil {
		return runner.Behaviour{}, err
	}
	var chosen *testspec.Mock
	for i := range ms.list {
		m := &ms.list[i]
		if !selects(&m.Selector, step) {
			continue
		}
		ms.matched[i] = true
		if chosen == nil && (m.Times == nil || ms.served[i] < *m.Times) {
			if chosen = m; ms.served[i] == 0 {
				ms.checkFits(root.Field("steps").Index(i), m, step)
			}
			ms.served[i]++
		}
	}
	return behaviourOf(cmp.Or(chosen, &testspec.Mock{}), step, ms.placeholders), nil
}

// checkFits finds what a mock gives that its step does not have. A plugin may give any output.
func (ms *mocks) checkFits(at testspec.Path, m *testspec.Mock, step *runner.Step) {
	var outputs, artifacts, containers []string
	for _, p := range step.Outputs {
		outputs = append(outputs, p.Name)
	}
	for _, a := range step.Artifacts {
		artifacts = append(artifacts, a.Name)
	}
	for _, c := range slices.Concat(step.Pod.Spec.InitContainers, step.Pod.Spec.Containers) {
		containers = append(containers, c.Name)
	}
	check := func(field, what string, given, known []string) {
		for _, name := range given {
			if !slices.Contains(known, name) {
				ms.problems.Add(at.Field(field).Key(name), "%s has no %s %q%s", step.Node.DisplayName, what, name, didYouMean(name, known))
			}
		}
	}
	if step.Call != api.TypePlugin {
		check("outputs", "output parameter", slices.Sorted(maps.Keys(m.Outputs)), outputs)
	}
	check("artifacts", "output artifact", slices.Sorted(maps.Keys(m.Artifacts)), artifacts)
	check("containers", "container", slices.Sorted(maps.Keys(m.Containers)), containers)
}

// checkUsed finds the mocks that have served no step.
func (ms *mocks) checkUsed(steps []*runner.Step, problems *testspec.Problems) {
	for i, matched := range ms.matched {
		if matched {
			if ms.served[i] == 0 {
				problems.Add(root.Field("steps").Index(i), "this mock is never used: each step that it matches goes to an earlier one")
			}
			continue
		}
		// Those of its template and name show best what else it gets wrong.
		loose := &testspec.Selector{Template: ms.list[i].Template, Name: ms.list[i].Name}
		near := keep(steps, func(step *runner.Step) bool { return selects(loose, step) })
		if near == nil {
			near = steps
		}
		const most = 8
		var names []string
		for _, step := range near[:min(len(near), most)] {
			names = append(names, pathOf(step.Workflow.Workflow, step.Node))
		}
		if len(near) > most {
			names = append(names, "and more")
		}
		problems.Add(root.Field("steps").Index(i), "this mock matches no step that ran in a pod; these did: %s", cmp.Or(strings.Join(names, ", "), "none"))
	}
}

func behaviourOf(m *testspec.Mock, step *runner.Step, placeholders catalog.Placeholders) runner.Behaviour {
	b := runner.Behaviour{
		Pending: time.Duration(m.Pending), Duration: defaultDuration, Fault: runner.Fault(m.Fault),
		Exit: runner.Exit{Code: m.ExitCode, Message: string(m.Message)}, Containers: map[string]runner.Exit{}, Outputs: map[string]string{},
	}
	succeeds := m.ExitCode == 0 && m.Fault == ""
	for name, code := range m.Containers {
		b.Containers[name], succeeds = runner.Exit{Code: code}, succeeds && (code == 0 || !slices.Contains(step.Mains, name))
	}
	if m.Duration != nil {
		b.Duration = time.Duration(*m.Duration)
	} else if step.Daemon && succeeds {
		b.Duration = runner.Forever
	}
	// As the helper does, drop the newline that ends a file or a program's output.
	if m.Result != nil {
		b.Result = new(strings.TrimSuffix(string(*m.Result), "\n"))
	} else if succeeds && (step.CapturesResult || step.Call == api.TypeHTTP) {
		b.Result = new(placeholders.Result(step.Node.Template()))
	}
	for _, p := range step.Outputs {
		hasOwn := p.Value != nil || p.ValueFrom != nil && p.ValueFrom.Default != nil
		if _, given := m.Outputs[p.Name]; !given && succeeds && !hasOwn {
			b.Outputs[p.Name] = placeholders.Parameter(p.Name)
		}
	}
	for name, value := range m.Outputs {
		if value != nil {
			b.Outputs[name] = strings.TrimSuffix(string(*value), "\n")
		}
	}
	for _, a := range step.Artifacts {
		if written, given := m.Artifacts[a.Name]; written || !given && succeeds {
			b.Artifacts = append(b.Artifacts, a.Name)
		}
	}
	return b
}
