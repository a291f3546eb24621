package plan

import "oarlock.dev/oarlock/controller/internal/language/spec"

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
