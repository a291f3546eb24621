package plan

import (
	"strings"

	"oarlock.dev/oarlock/controller/internal/spec"
)

// checkMetrics gives refuse what Argo's validation refuses in a template. Any other fault only
// sets a condition on the running workflow, and so is a warning.
func (v *validator) checkMetrics(metrics *spec.Metrics, owner place, refuse func(at place, format string, args ...any)) {
	for i := range metrics.Prometheus {
		m, at := &metrics.Prometheus[i], owner.field("prometheus").index(i)
		if err := m.Check(hasTag); err != nil {
			refuse(at, "metric '%s': %s", m.Name, ownText(err.Error()))
		} else if kind, _ := m.Value(); kind == "" {
			v.warn(at, "metric '%s': %s", m.Name, ownText(spec.ErrNoMetricType.Error()))
		} else if _, err := m.Clock(); m.IsRealtime() && err != nil {
			v.warn(at, "metric '%s': %s", m.Name, ownText(err.Error()))
		}
	}
}

// MeasuresResult reports whether the template's metrics read its standard output.
func (t *Template) MeasuresResult() (reads bool) {
	if t.Metrics != nil {
		eachText(t.Metrics, func(text string) { reads = reads || strings.Contains(text, "outputs.result") })
	}
	return reads
}

// inlined is a step's own template, which is made ready on first use.
type inlined struct {
	written *spec.Template
	ready   *Template
}

// Inline returns the template that the step or task of that name holds itself, or nil.
func (p *Plan) Inline(enclosing *Template, name string) *Template {
	if enclosing.inline == nil {
		enclosing.inline = map[string]*inlined{}
		for step := range calls(enclosing.Template) {
			if step.Inline != nil {
				enclosing.inline[step.Name] = &inlined{written: step.Inline}
			}
		}
	}
	t := enclosing.inline[name]
	if t == nil {
		return nil
	}
	if t.ready == nil {
		t.ready = p.newTemplate(t.written, enclosing.Scope, place{path: "inline"}, new(report), false)
	}
	return t.ready
}
