package testrun

import (
	"cmp"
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
	// removed are the nodes that retries have removed.
	removed map[*runner.Workflow][]*api.Node
}

func (as *actions) path() testspec.Path { return root.Field("actions").Index(as.done) }

// act does the next action if it is due, and reports whether it was.
func (as *actions) act(c *runner.Cluster) (bool, error) {
	if as.done == len(as.list) {
		return false, nil
	}
	a := &as.list[as.done]
	if as.target == nil {
		w := targetOf(a, c)
		if w == nil || !hasCome(a, w) {
			return false, nil
		}
		as.target, as.dueAt = w, c.Now.Add(time.Duration(a.After))
	}
	if as.dueAt.After(c.Now) {
		return false, nil
	}
	err := c.Edit(as.target, func(wf *api.Workflow) error {
		removed, err := edit(a, wf, metav1.NewTime(c.Now.Truncate(time.Second)))
		as.removed[as.target] = slices.AppendSeq(as.removed[as.target], maps.Values(removed))
		return err
	})
	if errors.Is(err, clientedit.ErrRefused) {
		err = fmt.Errorf("argo refuses to %s a workflow whose phase is %s", a.Do, as.target.Status.Phase)
	}
	if err == nil {
		as.done, as.target, as.dueAt = as.done+1, nil, time.Time{}
	}
	return true, err
}

// targetOf returns the workflow that an action is for, or nil.
func targetOf(a *testspec.Action, c *runner.Cluster) *runner.Workflow {
	if i := slices.IndexFunc(c.Workflows, func(w *runner.Workflow) bool { return a.Workflow == "" || isNamed(w.Workflow, string(a.Workflow)) }); i >= 0 {
		return c.Workflows[i]
	}
	return nil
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
		return suspendedOf(w.Workflow, string(a.Node)) != nil
	case a.Do == testspec.Resume:
		return isSuspendedAsAWhole(w) || slices.ContainsFunc(sortedNodes(w.Workflow), isSuspended)
	}
	return true
}

func isSuspended(n *api.Node) bool { return n.Type == api.TypeSuspend && n.Phase == api.Running }

func isSuspendedAsAWhole(w *runner.Workflow) bool {
	return slices.ContainsFunc(w.Waits(), func(wait engine.Wait) bool { return wait.Kind == engine.WaitPerson && wait.NodeID == "" })
}

// whyNever says which name of the next action fits nothing, if one does not.
func (as *actions) whyNever(c *runner.Cluster) string {
	a := &as.list[as.done]
	w := targetOf(a, c)
	if w == nil {
		var names []string
		for _, other := range c.Workflows {
			names = append(names, other.Name)
		}
		return fmt.Sprintf(": there is no workflow %q%s", a.Workflow, didYouMean(string(a.Workflow), names))
	}
	if name := string(cmp.Or(a.When, &testspec.Point{Node: a.Node}).Node); name != "" && find(w.Workflow, name) == nil {
		return ": " + noNode(w.Workflow, name)
	}
	return ""
}

// edit changes a workflow as the argo CLI does, and returns the nodes that it has removed.
func edit(a *testspec.Action, wf *api.Workflow, now metav1.Time) (removed map[string]*api.Node, _ error) {
	switch {
	case a.Do == testspec.Retry:
		return retry(wf, string(a.Node), now)
	case a.Do == testspec.Suspend:
		return nil, clientedit.Suspend(wf)
	case a.Do == testspec.Terminate:
		return nil, clientedit.ShutDown(wf, string(spec.Terminate))
	case a.Do == testspec.Stop && a.Node == "":
		return nil, clientedit.ShutDown(wf, string(spec.Stop))
	case wf.Status.Phase.Finished():
		return nil, clientedit.ErrRefused
	case a.Node == "":
		return nil, endSuspension(a, wf, "", now)
	}
	nodes := suspendedOf(wf, string(a.Node))
	if len(nodes) == 0 {
		return nil, fmt.Errorf("there is no suspended node %q to %s", a.Node, a.Do)
	}
	for _, n := range nodes {
		if err := endSuspension(a, wf, selector("id", n.ID), now); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func selector(field, value string) string { return fields.OneTermEqualSelector(field, value).String() }

func suspendedOf(wf *api.Workflow, name string) (nodes []*api.Node) {
	for _, n := range withItems(wf, find(wf, name)...) {
		// With a retryStrategy, it is the last attempt that waits.
		for _, id := range n.Children {
			if child := wf.Status.Nodes[id]; n.Type == api.TypeRetry && child != nil && isSuspended(child) && !child.Flag.Hooked {
				n = child
			}
		}
		if isSuspended(n) && !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func endSuspension(a *testspec.Action, wf *api.Workflow, selector string, now metav1.Time) error {
	if a.Do == testspec.Stop {
		return clientedit.StopNodes(wf, selector, "", now)
	}
	for _, name := range slices.Sorted(maps.Keys(a.Outputs)) {
		if err := clientedit.SetOutput(wf, selector, name, string(a.Outputs[name])); err != nil {
			return err
		}
	}
	return clientedit.Resume(wf, selector, now)
}

// retry runs the named nodes again too, if there is a name.
func retry(wf *api.Workflow, name string, now metav1.Time) (map[string]*api.Node, error) {
	if name == "" {
		return clientedit.Retry(wf, "", "", now)
	}
	switch nodes := find(wf, name); {
	case len(nodes) == 0:
		return nil, errors.New(noNode(wf, name))
	case len(nodes) == 1:
		return clientedit.Retry(wf, selector("id", nodes[0].ID), "", now)
	case nodes[0].DisplayName == name:
		return clientedit.Retry(wf, selector("displayName", name), "", now)
	default:
		return nil, fmt.Errorf("%q names %d nodes, and argo selects by one name; choose one, such as %s", name, len(nodes), pathOf(wf, nodes[0]))
	}
}
