package engine

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// dependsHolds reports whether a task is to run, now that its dependencies are at rest.
func (p *pass) dependsHolds(run *dagRun, i int) bool {
	shape := run.graph.Tasks[i]
	if shape.Depends == nil {
		return !slices.ContainsFunc(shape.Needs, func(need int) bool { return !p.hasResult(run, need, expr.Bare) })
	}
	return shape.Depends.Eval(func(name string, want expr.Result) bool { return p.hasResult(run, run.graph.Index[name], want) })
}

func (p *pass) hasResult(run *dagRun, i int, want expr.Result) bool {
	n := p.graph.Get(run.tasks[i].id)
	phase := result(n)
	switch want {
	case expr.Bare:
		return phase == api.Succeeded || phase == api.Skipped || n.Daemoned || p.excused(run.frame, &run.specs[i].Step, phase)
	case expr.Daemoned:
		return n.Daemoned
	case expr.Errored:
		return phase == api.Error
	case expr.AnySucceeded:
		return slices.ContainsFunc(p.numbered(n, n.Name), func(item *api.Node) bool { return result(item) == api.Succeeded })
	case expr.AllFailed:
		items := p.numbered(n, n.Name)
		return len(items) > 0 && !slices.ContainsFunc(items, func(item *api.Node) bool { return item.Phase != api.Failed })
	}
	return phase == api.Phase(want)
}
