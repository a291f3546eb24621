package client

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"oarlock.dev/oarlock/controller/api"
)

func suspend(wf *api.Workflow) error {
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
		if selector.Matches(fields.Set{"displayName": n.DisplayName, "templateName": n.TemplateName, "phase": string(n.Phase)}) {
			selected = append(selected, n)
		}
	}
	return selected, nil
}

// answerSuspends resumes, stops or sets an output of the selected suspend nodes that are waiting.
func answerSuspends(wf *api.Workflow, action Action) error {
	waiting, err := selectNodes(wf, action.Selector)
	if err != nil {
		return err
	}
	waiting = slices.DeleteFunc(waiting, func(n *api.Node) bool { return n.Type != api.TypeSuspend || n.Phase != api.Running })
	if action.Selector == "" {
		editSpec(&wf.Spec, func(s rawSpec) { delete(s, "suspend") })
	} else if len(waiting) == 0 {
		return fmt.Errorf("no waiting suspend node matches %s", action.Selector)
	}
	for _, n := range waiting {
		switch action.Verb {
		case NodeSet:
			err = supply(wf, n, action.Parameter)
		case Stop:
			n.Phase, n.Message, n.FinishedAt = api.Failed, action.Message, metav1.Now()
		default:
			n.Phase, n.FinishedAt = api.Succeeded, metav1.Now()
			if action.Selector == "" { // With a selector, as from the UI, the defaults are left to the controller.
				err = supplyDefaults(n)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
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

func supply(wf *api.Workflow, n *api.Node, parameter string) error {
	name, value, _ := strings.Cut(parameter, "=")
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
