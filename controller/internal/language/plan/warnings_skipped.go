package plan

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// This file finds a step that runs, and reads an output of one that was skipped. Versions of Argo disagree on that: the
// older ones pass the tag on as text, and the newer ones fail to resolve it.

// maxSkipsTried bounds how many tasks of one DAG are tried as the skipped one.
const maxSkipsTried = 64

func warnOfSkippedOutputs(r recorder, f *frame) {
	var reads []variableRead
	for _, s := range f.body.calls {
		reads = append(reads, outputReads(f.body, s)...)
	}
	var runs [][]expr.Result
	if f.Graph != nil && len(reads) > 0 {
		runs = possibleRuns(f.Graph, f.body)
	}
	for _, read := range reads {
		missed := f.written.DAG == nil && read.of.When != "" && read.of.position < read.by.position
		missed = missed || slices.ContainsFunc(runs, func(run []expr.Result) bool {
			return run[read.by.position] == expr.Succeeded && run[read.of.position] != expr.Succeeded
		})
		if missed {
			r.warn(read.at, "if '%s' is skipped, {{%s}} has no value and this step ends in Error; "+
				"give an output parameter a valueFrom.default, or use --argo-version 3.6, which passes the tag on as text",
				read.of.Name, read.variable)
		}
	}
}

// outputReads lists the outputs that a step needs in order to start, and that have no default. If the step has a
// `when`, only that is looked at, since it presumably guards the other fields.
func outputReads(b *body, s *callSite) (reads []variableRead) {
	add := func(text string, at fieldPath) {
		for _, tag := range expr.Tags(text) {
			family, rest, _ := strings.Cut(tag.Body, ".")
			name, output, _ := strings.Cut(rest, ".")
			of := b.byName[name]
			if !tag.Expression && !tag.Partial && family == b.prefix && of != nil && lacksDefault(of, output) {
				reads = append(reads, variableRead{by: s, of: of, variable: tag.Body, at: at})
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
func lacksDefault(s *callSite, output string) bool {
	if s.callee == nil || s.callee.damaged || s.Loops() {
		return false
	}
	name, isParameter := strings.CutPrefix(output, "outputs.parameters.")
	return output == "outputs.result" || isParameter && slices.ContainsFunc(s.callee.Outputs.Parameters, func(p api.Parameter) bool {
		return p.Name == name && (p.ValueFrom == nil || p.ValueFrom.Default == nil)
	})
}

// isDispensable reports whether a template can do without an argument that cannot be resolved. It can if it has no such
// input, or if the argument is a single tag and the input has a value of its own.
func isDispensable(arg api.Parameter, callee *Template) bool {
	if callee == nil {
		return true
	}
	value := string(*arg.Value)
	isOneTag := anyTag.FindString(value) == value
	return !callee.signature().inputs[arg.Name] || isOneTag && !slices.Contains(callee.signature().required, arg.Name)
}

// possibleRuns simulates a DAG in which every task that runs succeeds: once with no `when` false, and then once for
// each `when`, with that one false. It returns the result of each task in each of those runs.
func possibleRuns(g *Graph, b *body) [][]expr.Result {
	runs := [][]expr.Result{runSkipping(g, -1)}
	for _, s := range b.calls {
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
