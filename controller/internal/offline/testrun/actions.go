package testrun

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/internal/clientedit"
)

// actions does a test's actions, one after another.
type actions struct {
	list []testspec.Action
	done int
	// target and dueAt are set once the point of the next action has come.
	target *runner.Workflow
	dueAt  time.Time
}

func (as *actions) path() testspec.Path { return root.Field("actions").Index(as.done) }

// act does the next action if it is due, and reports whether it was.
func (as *actions) act(c *runner.Cluster) (bool, error) {
	if as.done == len(as.list) {
		return false, nil
	}
	a := &as.list[as.done]
	if as.target == nil {
		i := slices.IndexFunc(c.Workflows, func(w *runner.Workflow) bool { return a.Workflow == "" || matches(string(a.Workflow), w.Name) })
		if i < 0 || !hasCome(a, c.Workflows[i]) {
			return false, nil
		}
		as.target, as.dueAt = c.Workflows[i], c.Now.Add(time.Duration(a.After))
	}
	if as.dueAt.After(c.Now) {
		return false, nil
	}
	err := c.Edit(as.target, func(wf *api.Workflow) error { return edit(a, wf, metav1.NewTime(c.Now.Truncate(time.Second))) })
	if errors.Is(err, clientedit.ErrRefused) {
		err = fmt.Errorf("argo refuses to %s a workflow whose phase is %s", a.Do, as.target.Status.Phase)
	}
	if err == nil {
		as.done, as.target, as.dueAt = as.done+1, nil, time.Time{}
	}
	return true, err
}

// hasCome reports whether a workflow is at the point that an action waits for.
func hasCome(a *testspec.Action, w *runner.Workflow) bool {
	switch {
	case a.When != nil:
		return slices.ContainsFunc(find(w.Workflow, string(a.When.Node)), func(n *api.Node) bool {
			if a.When.Phase == "" || a.When.Phase == api.Running {
				return n.Phase == api.Running || w.IsRunning(n)
			}
			return n.Phase == a.When.Phase
		})
	case a.Do == testspec.Retry:
		return w.Finished()
	case a.Node != "":
		return slices.ContainsFunc(find(w.Workflow, string(a.Node)), isSuspended)
	case a.Do == testspec.Resume:
		return isSuspendedAsAWhole(w) || slices.ContainsFunc(sortedNodes(w.Workflow), isSuspended)
	}
	return true
}

func isSuspended(n *api.Node) bool { return n.Type == api.TypeSuspend && n.Phase == api.Running }

func isSuspendedAsAWhole(w *runner.Workflow) bool {
	return slices.ContainsFunc(w.Waits(), func(wait engine.Wait) bool { return wait.Kind == engine.WaitPerson && wait.NodeID == "" })
}

// edit changes a workflow as the argo CLI does.
func edit(a *testspec.Action, wf *api.Workflow, now metav1.Time) error {
	selector := ""
	if a.Node != "" {
		nodes := find(wf, string(a.Node))
		if a.Do != testspec.Retry {
			nodes = keep(nodes, isSuspended)
		}
		if len(nodes) == 0 {
			return fmt.Errorf("there is no node %q to %s", a.Node, a.Do)
		}
		selector = fields.OneTermEqualSelector("displayName", nodes[0].DisplayName).String()
	}
	switch {
	case a.Do == testspec.Suspend:
		return clientedit.Suspend(wf)
	case a.Do == testspec.Retry:
		_, err := clientedit.Retry(wf, selector, "", now)
		return err
	case a.Do == testspec.Terminate:
		return clientedit.ShutDown(wf, string(spec.Terminate))
	case a.Do == testspec.Stop && selector == "":
		return clientedit.ShutDown(wf, string(spec.Stop))
	case a.Do == testspec.Stop:
		return clientedit.StopNodes(wf, selector, "", now)
	case wf.Status.Phase.Finished():
		return clientedit.ErrRefused
	}
	for _, name := range slices.Sorted(maps.Keys(a.Outputs)) {
		if err := clientedit.SetOutput(wf, selector, name, string(a.Outputs[name])); err != nil {
			return err
		}
	}
	return clientedit.Resume(wf, selector, now)
}
