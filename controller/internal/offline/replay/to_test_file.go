package replay

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

var namesAPerson = regexp.MustCompile(`^workflows\.argoproj\.io/(creator|actor)`)

// AsTest returns a YAML file with a test, and after it the workflow and the objects that it reads. The test's steps do
// what the record's did, and it expects the recorded phases.
func AsTest(r records.Record, cfg *config.Config, present runner.Objects, argoVersion string) ([]byte, error) {
	a, err := replay(r, cfg, present)
	if err == nil {
		err = a.err
	}
	if err != nil {
		return nil, fmt.Errorf("workflow %s cannot be made a test: %w", r.Workflow.Name, err)
	}
	test := &testspec.Test{APIVersion: testspec.APIVersion, Kind: testspec.Kind, Metadata: testspec.Metadata{Name: a.record.Name}}
	test.Spec = testspec.Spec{
		Now: &testspec.Time{Time: a.cluster.Start.UTC()}, ArgoVersion: testspec.Text(argoVersion),
		Steps: a.mocks(), Actions: a.actions(), Expect: testspec.Expect{Outcome: a.outcome()},
	}
	wf := a.submitted()
	wf.UID, wf.CreationTimestamp = "", metav1.Time{}
	delete(wf.Annotations, corev1.LastAppliedConfigAnnotation)
	maps.DeleteFunc(wf.Labels, func(key, _ string) bool { return namesAPerson.MatchString(key) })
	file := []any{test, wf}
	for _, object := range a.objects.given {
		if !slices.ContainsFunc(file, func(other any) bool { return reflect.DeepEqual(other, object) }) {
			file = append(file, object)
		}
	}
	return testspec.ToYAML(file)
}

func (s *subject) pathOf(n *api.Node) string {
	return cmp.Or(statustext.Path(s.record.Name, n.Name), n.Name)
}

// mocks has one for each step of the run that the record has a result for, or shows as running. A test takes the first that matches, and a
// name also matches the steps of that name further in, so those come first.
func (a *attempt) mocks() (mocks []testspec.Mock) {
	for i, step := range a.cluster.Steps {
		if n := a.nodes[step.Node.Name]; hadPod(n) || n != nil && !n.Phase.Finished() {
			m := mockOf(step, a.behaviours[i])
			m.Name = testspec.Text(a.pathOf(step.Node))
			mocks = append(mocks, m)
		}
	}
	depth := func(m testspec.Mock) int { return len(slices.Collect(statustext.Around(string(m.Name)))) }
	slices.SortStableFunc(mocks, func(a, b testspec.Mock) int { return depth(b) - depth(a) })
	return mocks
}

func mockOf(step *runner.Step, b runner.Behaviour) testspec.Mock {
	m := testspec.Mock{
		ExitCode: b.Code, Message: testspec.Text(b.Message), Fault: testspec.Fault(b.Fault), Result: (*testspec.Text)(b.Result),
		Pending: testspec.Duration(b.Pending),
		Outputs: map[string]*testspec.Text{}, Artifacts: map[string]bool{}, Containers: map[string]int32{},
	}
	switch {
	case b.Reason == string(runner.OOMKilled):
		m.Fault = testspec.Fault(runner.OOMKilled)
	case b.HelperError != "":
		// That is the only other way for a step to end in Error with a given message.
		m.Fault, m.Message = testspec.Fault(runner.Deleted), testspec.Text(b.HelperError)
	}
	if m.Fault != "" {
		m.ExitCode = 0
	}
	if b.Duration != runner.Forever {
		m.Duration = new(testspec.Duration(b.Duration))
	}
	for name, exit := range b.Containers {
		m.Containers[name] = exit.Code
	}
	for _, p := range step.Outputs {
		if value, written := b.Outputs[p.Name]; written {
			m.Outputs[p.Name] = new(testspec.Text(value))
		} else {
			m.Outputs[p.Name] = nil
		}
	}
	for _, artifact := range step.Artifacts {
		if artifact.Path != "" {
			m.Artifacts[artifact.Name] = slices.Contains(b.Artifacts, artifact.Name)
		}
	}
	return m
}

// actions repeats the clients' edits at their times. Each is due as soon as the one before it is done, or its node waits.
func (a *attempt) actions() (actions []testspec.Action) {
	previous := a.cluster.Start
	replayed := byName(a.workflow.Workflow)
	for _, e := range a.edits {
		action := testspec.Action{Do: testspec.Stop}
		switch {
		case e.node != nil:
			action.Node, action.Outputs = testspec.Text(a.pathOf(e.node)), e.supplied
			previous = slices.MaxFunc([]time.Time{previous, replayed[e.node.Name].StartedAt.Time}, time.Time.Compare)
			if e.node.Phase == api.Succeeded {
				action.Do = testspec.Resume
			} else {
				action.Outputs = nil
			}
		case a.shutdown == spec.Terminate:
			action.Do = testspec.Terminate
		}
		// A node's start is in whole seconds, and a wait that is too long could miss the end of a timed suspend.
		action.After = testspec.Duration(max(0, e.at.Sub(previous)).Truncate(time.Second))
		actions, previous = append(actions, action), e.at
	}
	return actions
}

// outcome expects the workflow's phase, and those of the nodes whose paths can mean no other.
func (s *subject) outcome() testspec.Outcome {
	o := testspec.Outcome{State: testspec.State{Phase: s.record.Status.Phase}, Nodes: map[string]testspec.Node{}}
	if len(s.nodes) == 0 {
		o.Message = new(testspec.Text(s.record.Status.Message))
	}
	meant := map[string][]api.Phase{}
	for _, n := range s.nodes {
		meant[n.DisplayName], meant[s.pathOf(n)] = append(meant[n.DisplayName], n.Phase), append(meant[s.pathOf(n)], n.Phase)
	}
	for _, n := range s.nodes {
		if path := s.pathOf(n); n.Type != api.TypeStepGroup && n.Phase.Finished() && len(slices.Compact(meant[path])) == 1 {
			o.Nodes[path] = testspec.Node{NodeFields: testspec.NodeFields{State: testspec.State{Phase: n.Phase}}}
		}
	}
	return o
}
