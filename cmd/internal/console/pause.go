package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/api"
)

// pause is a suspended step or, with no nodeID, a suspended workflow.
type pause struct {
	nodeID  string
	subject string
	// outputs are the values that a person has to supply.
	outputs []view.Question
}

func pausesOf(wf *api.Workflow) []pause {
	if wf.Status.Phase.Completed() {
		return nil
	}
	var pauses []pause
	var spec struct{ Suspend bool }
	if json.Unmarshal(wf.Spec, &spec) == nil && spec.Suspend {
		pauses = append(pauses, pause{subject: wf.Name})
	}
	for id, node := range wf.Status.Nodes {
		if node.Type == api.TypeSuspend && node.Phase == api.Running {
			pauses = append(pauses, pause{nodeID: id, subject: view.Label(wf.Name, node.Name), outputs: suppliedOutputs(node)})
		}
	}
	slices.SortFunc(pauses, func(a, b pause) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.nodeID, b.nodeID))
	})
	return pauses
}

// suppliedOutputs follows Argo's UI: the input of the same name gives an output its choices and default.
func suppliedOutputs(node *api.Node) []view.Question {
	if node.Outputs == nil {
		return nil
	}
	var questions []view.Question
	for _, output := range node.Outputs.Parameters {
		if output.ValueFrom == nil || output.ValueFrom.Supplied == nil || output.Value != nil {
			continue
		}
		var input api.Parameter
		if node.Inputs != nil {
			if i := slices.IndexFunc(node.Inputs.Parameters, func(p api.Parameter) bool { return p.Name == output.Name }); i >= 0 {
				input = node.Inputs.Parameters[i]
			}
		}
		q := view.Question{
			Name:        output.Name,
			Default:     (*string)(cmp.Or(input.Value, input.Default, output.ValueFrom.Default, output.Default)),
			Description: string(*cmp.Or(input.Description, output.Description, new(api.Text))),
		}
		if len(input.Enum) == 0 {
			input.Enum = output.Enum
		}
		for _, choice := range input.Enum {
			q.Choices = append(q.Choices, string(choice))
		}
		questions = append(questions, q)
	}
	return questions
}

// hint says how to end the pause from another shell.
func (p pause) hint(wf *api.Workflow, kubeconfig string) []string {
	target := fmt.Sprintf("%s -n %s --kubeconfig %s", wf.Name, wf.Namespace, view.ShellWord(kubeconfig))
	if p.nodeID != "" {
		target += " --node-field-selector " + view.ShellWord("id="+p.nodeID)
	}
	lines := []string{p.subject + " is suspended. To resume it:"}
	if len(p.outputs) > 0 {
		set := "  argo node set " + target
		for _, output := range p.outputs {
			set += " --output-parameter " + view.ShellWord(output.Name+"="+cmp.Or(strings.Join(output.Choices, "|"), "VALUE"))
		}
		lines = append(lines, set)
	}
	return append(lines, "  argo resume "+target)
}
