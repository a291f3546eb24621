package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// runSuspend waits for a client to finish the node, or for its duration. The node has
// no message, since a client's resume would keep it.
func (p *pass) runSuspend(f *frame) error {
	n, err := p.enter(f, api.TypeSuspend, func(n *api.Node) error { return p.prepareForm(f, n) })
	if err != nil {
		return err
	}
	if h := p.halt(f.call.exitHandler); h != nil {
		p.finish(n.ID, api.Failed, h.message())
		return nil
	}
	if f.call.subject == nil && p.failingFast(f.in) {
		p.finish(n.ID, api.Failed, failFastMessage)
		return nil
	}
	if n.Phase != api.Running {
		n = p.graph.Update(n.ID, func(n *api.Node) { n.Phase = api.Running })
	}
	written, err := expr.Expand(f.call.template.Suspend.Duration, p.newScope(f).env("duration"))
	if err != nil {
		return err
	}
	if written == "" {
		p.wait(Wait{NodeID: n.ID, Kind: WaitPerson, Cause: "suspended", Since: n.StartedAt.Time, Until: "someone resumes it"})
		p.explain(n.DisplayName + ": suspended until resumed")
		return nil
	}
	duration, err := parseDuration(written)
	if err != nil {
		return err
	}
	if end := surelyAfter(n.StartedAt, duration); !p.due(end) {
		p.wait(Wait{NodeID: n.ID, Kind: WaitTimer, Cause: "suspended", Since: n.StartedAt.Time, Until: timestamp(end) + ", or someone resumes it"})
		p.explain(n.DisplayName + ": suspended until " + timestamp(end))
		return nil
	}
	outputs, err := withDefaults(n.Outputs)
	if err == nil {
		p.finish(n.ID, api.Succeeded, "", func(n *api.Node) { n.Outputs = outputs })
	}
	return err
}

// prepareForm lists on a new node what clients build their form from: the outputs, fixed
// or to be supplied, and the choices of an input whose value is {"enum": [...]}.
func (p *pass) prepareForm(f *frame, n *api.Node) error {
	outputs, err := expr.ExpandTree(f.call.template.Outputs.Parameters, p.newScope(f).env("outputs"))
	if err != nil {
		return err
	}
	var listed []api.Parameter
	for _, output := range outputs {
		switch {
		case output.ValueFrom == nil:
			listed = append(listed, output)
		case output.ValueFrom.Supplied != nil:
			from := *output.ValueFrom
			if input := findParameter(f.inputs, output.Name); input != nil {
				from.Default = cmp.Or(from.Default, input.Default)
			}
			output.ValueFrom = &from
			listed = append(listed, output)
		}
	}
	if listed != nil {
		n.Outputs = &api.Outputs{Parameters: listed}
	}
	for i := range f.inputs {
		var choices struct{ Enum []api.Text }
		if input := &f.inputs[i]; json.Unmarshal([]byte(text(input.Value)), &choices) == nil && len(choices.Enum) > 0 {
			input.Enum, input.Default = choices.Enum, cmp.Or(input.Default, &choices.Enum[0])
		}
	}
	return nil
}

// withDefaults fills in the outputs that nobody supplied. The error names one that has no default.
func withDefaults(outputs *api.Outputs) (_ *api.Outputs, err error) {
	if outputs == nil {
		return nil, nil
	}
	filled := *outputs
	filled.Parameters = slices.Clone(outputs.Parameters)
	for i, output := range filled.Parameters {
		switch from := output.ValueFrom; {
		case from == nil || from.Supplied == nil:
		case from.Default == nil:
			err = fmt.Errorf("raw output parameter '%s' has not been set and does not have a default value", output.Name)
		default:
			filled.Parameters[i].Value, filled.Parameters[i].ValueFrom = from.Default, nil
		}
	}
	return &filled, err
}

// outputsOf returns a node's outputs as later steps see them. A client that resumes one
// node by selector finishes it without filling in its defaults.
func outputsOf(n *api.Node) *api.Outputs {
	if n.Phase != api.Succeeded || n.Type != api.TypeSuspend {
		return n.Outputs
	}
	outputs, _ := withDefaults(n.Outputs) // One with no default fails whoever reads it.
	return outputs
}
