package compare

import (
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/api"
)

type input struct{ step, name string }

// inputChanges compares the inputs that a step had in both runs. A loop's input has a line for each of its values.
// Those that only pass on a change in the workflow's parameters come last.
func inputChanges(before, after *breakdown.Run, parameters []Change) []Change {
	a, b := stepInputs(before), stepInputs(after)
	was, is := map[string]string{}, map[string]string{}
	lines := func(values set) string { return strings.Join(slices.Sorted(maps.Keys(values)), "\n") }
	for in := range a {
		if name := in.step + "[" + in.name + "]"; b[in] != nil {
			was[name], is[name] = lines(a[in]), lines(b[in])
		}
	}
	passedOn := map[[2]string]int{}
	for _, c := range parameters {
		if c.Before != nil && c.After != nil {
			passedOn[[2]string{*c.Before, *c.After}] = 1
		}
	}
	changes := changed(was, is)
	slices.SortStableFunc(changes, func(x, y Change) int {
		return passedOn[[2]string{*x.Before, *x.After}] - passedOn[[2]string{*y.Before, *y.After}]
	})
	return changes
}

func stepInputs(run *breakdown.Run) map[input]set {
	values := map[input]set{}
	for _, b := range run.Bars {
		for name, value := range inputsOf(b.Node) {
			in := input{stepOf(b), name}
			if values[in] == nil {
				values[in] = set{}
			}
			values[in][value] = true
		}
	}
	return values
}

func inputsOf(n *api.Node) map[string]string {
	if n.Inputs == nil {
		return nil
	}
	inputs := map[string]string{}
	for _, p := range n.Inputs.Parameters {
		if p.Value != nil {
			inputs[p.Name] = string(*p.Value)
		}
	}
	return inputs
}
