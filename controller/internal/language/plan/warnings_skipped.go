package plan

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// This file finds a step that runs, and reads an output of one that did not. Versions of Argo conflict on that:
// the older ones pass the tag on as text, and the newer ones cannot resolve it.

// maxSkipsTried bounds the conditional tasks of one DAG for which the run is worked out.
const maxSkipsTried = 64

// outputRead is a step's use of another's output that has no default.
type outputRead struct {
	by, of   *site
	variable string
	at       place
}

func (v *validator) warnOfSkippedOutputs(f *frame) {
	if rules := v.plan.layers.cfg.Argo; rules.SkippedOutputStaysText || rules.SkippedOutputIsEmpty {
		return
	}
	var reads []outputRead
	for _, s := range f.body.sites {
		reads = append(reads, outputReads(f.body, s)...)
	}
	var runs [][]expr.Result
	if f.Graph != nil && len(reads) > 0 {
		runs = possibleRuns(f.Graph, f.body)
	}
	for _, r := range reads {
		missed := f.written.DAG == nil && r.of.When != "" && r.of.position < r.by.position
		missed = missed || slices.ContainsFunc(runs, func(run []expr.Result) bool {
			return run[r.by.position] == expr.Succeeded && run[r.of.position] != expr.Succeeded
		})
		if missed {
			v.warn(r.at, "if '%s' is skipped, {{%s}} has no value and this step ends in Error; "+
				"give an output parameter a valueFrom.default, or use --argo-version 3.6, which passes the tag on as text", r.of.Name, r.variable)
		}
	}
}

// outputReads lists the outputs without which a step cannot start. A step with a `when` is trusted to
// guard its other fields by it.
func outputReads(b *body, s *site) (reads []outputRead) {
	add := func(text string, at place) {
		for _, tag := range expr.Tags(text) {
			family, rest, _ := strings.Cut(tag.Body, ".")
			name, output, _ := strings.Cut(rest, ".")
			of := b.byName[name]
			if !tag.Expression && !tag.Partial && family == b.prefix && of != nil && lacksDefault(of, output) {
				reads = append(reads, outputRead{by: s, of: of, variable: tag.Body, at: at})
			}
		}
	}
	if s.When != "" {
		add(s.When, s.at.field("when"))
		return reads
	}
	add(s.WithParam, s.at.field("withParam"))
	for i, arg := range s.Arguments.Parameters {
		if arg.Value != nil && !isDispensable(arg, s.callee) {
			add(string(*arg.Value), s.at.field("arguments.parameters").index(i).field("value"))
		}
	}
	return reads
}

// lacksDefault reports whether a step has an output, such as "outputs.result", that has no value if the step is skipped.
func lacksDefault(s *site, output string) bool {
	if s.callee == nil || s.callee.damaged || s.Loops() {
		return false
	}
	name, isParameter := strings.CutPrefix(output, "outputs.parameters.")
	return output == "outputs.result" || isParameter && slices.ContainsFunc(s.callee.Outputs.Parameters, func(p api.Parameter) bool {
		return p.Name == name && (p.ValueFrom == nil || p.ValueFrom.Default == nil)
	})
}

// isDispensable reports whether a template does without an argument that cannot be resolved: it has no such input,
// or the argument is one tag and the input has a value of its own.
func isDispensable(arg api.Parameter, callee *Template) bool {
	if callee == nil {
		return true
	}
	value := string(*arg.Value)
	isOneTag := anyTag.FindString(value) == value
	return !callee.parameters().inputs[arg.Name] || isOneTag && !slices.Contains(callee.parameters().required, arg.Name)
}

// possibleRuns returns the result of each task in the run where no `when` is false, and in each run where one is.
// Every task that runs succeeds.
func possibleRuns(g *Graph, b *body) [][]expr.Result {
	runs := [][]expr.Result{runSkipping(g, -1)}
	for _, s := range b.sites {
		if s.When != "" && len(runs) <= maxSkipsTried {
			runs = append(runs, runSkipping(g, s.position))
		}
	}
	return runs
}

func runSkipping(g *Graph, skipped int) []expr.Result {
	results := make([]expr.Result, len(g.Tasks))
	has := func(task string, want expr.Result) bool {
		switch got := results[g.Index[task]]; want {
		case expr.Bare:
			return got != expr.Omitted
		case expr.Daemoned, expr.AnySucceeded:
			return got == expr.Succeeded
		default:
			return got == want
		}
	}
	for _, i := range g.Order {
		task := &g.Tasks[i]
		runs := !slices.ContainsFunc(task.Needs, func(need int) bool { return results[need] == expr.Omitted })
		if task.Depends != nil {
			runs = task.Depends.Eval(has)
		}
		switch {
		case !runs:
			results[i] = expr.Omitted
		case i == skipped:
			results[i] = expr.Skipped
		default:
			results[i] = expr.Succeeded
		}
	}
	return results
}
