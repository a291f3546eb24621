package clientedit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"oarlock.dev/oarlock/controller/api"
)

// Suspend edits wf as `argo suspend` does.
func Suspend(wf *api.Workflow) error {
	if wf.Labels[api.LabelCompleted] == "true" {
		return ErrRefused
	}
	editSpec(&wf.Spec, func(s rawSpec) { s["suspend"] = json.RawMessage("true") })
	return nil
}

// selectNodes returns the nodes that a node field selector matches: all, if it is empty.
func selectNodes(wf *api.Workflow, text string) (selected []*api.Node, err error) {
	selector, err := fields.ParseSelector(text)
	if err != nil {
		return nil, err
	}
	for _, n := range wf.Status.Nodes {
		if selector.Matches(fields.Set{"id": n.ID, "displayName": n.DisplayName, "templateName": n.TemplateName, "phase": string(n.Phase)}) {
			selected = append(selected, n)
		}
	}
	return selected, nil
}

// Waiting returns the selected suspend nodes that wait. It fails if a selector is given and matches none.
func Waiting(wf *api.Workflow, selector string) ([]*api.Node, error) {
	waiting, err := selectNodes(wf, selector)
	waiting = slices.DeleteFunc(waiting, func(n *api.Node) bool { return n.Type != api.TypeSuspend || n.Phase != api.Running })
	if err == nil && selector != "" && len(waiting) == 0 {
		err = fmt.Errorf("no waiting suspend node matches %s", selector)
	}
	return waiting, err
}

// Resume edits wf as `argo resume` does. With no selector it also clears spec.suspend.
func Resume(wf *api.Workflow, selector string, now metav1.Time) error {
	waiting, err := Waiting(wf, selector)
	if err != nil {
		return err
	}
	for _, n := range waiting {
		n.Phase, n.FinishedAt = api.Succeeded, now
	}
	if selector != "" { // With a selector, as from the UI, the defaults are left to the controller.
		return nil
	}
	editSpec(&wf.Spec, func(s rawSpec) { delete(s, "suspend") })
	for _, n := range waiting {
		if err := supplyDefaults(n); err != nil {
			return err
		}
	}
	return nil
}

// StopNodes edits wf as `argo stop` does when it is given a selector: it fails the selected suspend nodes.
func StopNodes(wf *api.Workflow, selector, message string, now metav1.Time) error {
	waiting, err := Waiting(wf, selector)
	for _, n := range waiting {
		n.Phase, n.Message, n.FinishedAt = api.Failed, message, now
	}
	return err
}

// SetOutput edits wf as `argo node set` does: it gives the selected suspend nodes an output.
func SetOutput(wf *api.Workflow, selector, name, value string) error {
	waiting, err := Waiting(wf, selector)
	for _, n := range waiting {
		err = errors.Join(err, supply(wf, n, name, value))
	}
	return err
}

// unsupplied returns the node's outputs that still wait for a person.
func unsupplied(n *api.Node) (outputs []*api.Parameter) {
	if n.Outputs == nil {
		return nil
	}
	for i, p := range n.Outputs.Parameters {
		if p.ValueFrom != nil && p.ValueFrom.Supplied != nil {
			outputs = append(outputs, &n.Outputs.Parameters[i])
		}
	}
	return outputs
}

func supply(wf *api.Workflow, n *api.Node, name, value string) error {
	for _, p := range unsupplied(n) {
		if p.Name != name {
			continue
		}
		p.Value, p.ValueFrom = new(api.Text(value)), nil
		if p.GlobalName != "" {
			if wf.Status.Outputs == nil {
				wf.Status.Outputs = &api.Outputs{}
			}
			others := slices.DeleteFunc(wf.Status.Outputs.Parameters, func(g api.Parameter) bool { return g.Name == p.GlobalName })
			wf.Status.Outputs.Parameters = slices.Insert(others, len(others), api.Parameter{Name: p.GlobalName, Value: p.Value})
		}
		return nil
	}
	return fmt.Errorf("node %s lists no output %s for a person to supply", n.Name, name)
}

func supplyDefaults(n *api.Node) error {
	for _, p := range unsupplied(n) {
		if p.ValueFrom.Default == nil {
			return fmt.Errorf("output %s of node %s is not set and has no default", p.Name, n.Name)
		}
		p.Value, p.ValueFrom = p.ValueFrom.Default, nil
	}
	return nil
}
