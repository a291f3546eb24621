package walk

import (
	"cmp"
	"encoding/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// runSuspend waits for a client to finish the node, or for its duration. The node has no message, since a client's resume
// would keep it.
func (w *Walker) runSuspend(f *frame, n *api.Node) flow.Result {
	if message, ends := w.Interrupts.EndsWait(f.Call); ends {
		w.Finisher.Finish(n.ID, api.Failed, message)
		return flow.Done
	}
	if n.Phase != api.Running {
		n = w.Graph.Update(n.ID, func(n *api.Node) { n.Phase = api.Running })
	}
	written, err := expr.Expand(f.Call.Template.Suspend.Duration, w.Vars.InTemplate(&f.Frame).Env("duration"))
	if err != nil {
		return flow.Failed(err)
	}
	wait := flow.Wait{NodeID: n.ID, Kind: flow.WaitPerson, Cause: "suspended", Since: n.StartedAt.Time, Until: "someone resumes it"}
	if written == "" {
		w.Waits.Explain(n.DisplayName + ": suspended until resumed")
		return w.Waits.Add(wait)
	}
	duration, err := flow.ParseDuration(written)
	if err != nil {
		return flow.Failed(err)
	}
	if end := flow.SurelyAfter(n.StartedAt, duration); !w.Clock.Due(end) {
		wait.Kind, wait.Until = flow.WaitTimer, flow.Timestamp(end)+", or someone resumes it"
		w.Waits.Explain(n.DisplayName + ": suspended until " + flow.Timestamp(end))
		return w.Waits.Add(wait)
	}
	outputs, err := values.WithDefaults(n.Outputs)
	if err == nil {
		w.Finisher.Finish(n.ID, api.Succeeded, "", func(n *api.Node) { n.Outputs = outputs })
	}
	return flow.DoneUnless(err)
}

// prepareForm lists on a new node what clients build their form from: the outputs, fixed
// or to be supplied, and the choices of an input whose value is {"enum": [...]}.
func (w *Walker) prepareForm(f *frame, n *api.Node) error {
	outputs, err := expr.ExpandTree(f.Call.Template.Outputs.Parameters, w.Vars.InTemplate(&f.Frame).Env("outputs"))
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
			if input := values.Find(f.Inputs, output.Name); input != nil {
				from.Default = cmp.Or(from.Default, input.Default)
			}
			output.ValueFrom = &from
			listed = append(listed, output)
		}
	}
	if listed != nil {
		n.Outputs = &api.Outputs{Parameters: listed}
	}
	for i := range f.Inputs {
		var choices struct{ Enum []api.Text }
		input := &f.Inputs[i]
		if json.Unmarshal([]byte(values.Text(input.Value)), &choices) == nil && len(choices.Enum) > 0 {
			input.Enum, input.Default = choices.Enum, cmp.Or(input.Default, &choices.Enum[0])
		}
	}
	return nil
}
