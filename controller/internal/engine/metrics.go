package engine

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// maxMetricsError is the length at which api.ConditionMetricsError takes no more causes.
const maxMetricsError = 1024

// sampleCost is for a metric, and for each of its labels, in the units of package expr.
const sampleCost = 1024

var errTooManySamples = fmt.Errorf("the workflow has too many values to record at once: the limit is %d", samplesPerStep)

// A Sample is one value of a metric that the workflow defines.
type Sample struct {
	// NodeID is empty for a metric of the workflow's spec.
	NodeID string
	// Metric has its name, help and labels expanded.
	Metric spec.Metric
	// Value is to be recorded once the end of the node is committed, unless Since is set:
	// then the node runs, and its gauge shows the time since.
	Value float64
	Since time.Time
}

// measure samples the metrics of what has ended, and the real-time gauges of what runs and is new to this Run.
func (p *pass) measure(changes []graph.Change) {
	if p.plan == nil || p.wf.Status.StartedAt.IsZero() {
		return
	}
	p.meter.Walked = 0 // From here on it counts the metrics alone.
	first := !p.measured
	if p.measured = true; first {
		for _, n := range p.graph.Open() {
			p.measureNode(n)
		}
	}
	for _, c := range changes {
		if moved := c.Before == nil || c.Before.Phase != c.After.Phase; moved && (!first || c.After.Phase.Finished()) {
			p.measureNode(c.After)
		}
	}
	if metrics := p.plan.Spec.Metrics; metrics != nil && (first || p.finished()) {
		p.measureWorkflow(metrics)
	}
}

func (p *pass) measureWorkflow(metrics *spec.Metrics) {
	status := &p.wf.Status
	root := cmp.Or(p.graph.Named(p.wf.Name), &api.Node{Phase: status.Phase, StartedAt: status.StartedAt, FinishedAt: status.FinishedAt})
	vars := p.metricVars(root)
	if vars.ended = p.finished(); vars.ended {
		vars.own["workflow.status"], vars.own["workflow.failures"] = string(status.Phase), p.failures()
	}
	p.sample(metrics, "", vars)
}

// measureNode counts each attempt of a retried template. As in Argo, the last is timed from the start of the first.
func (p *pass) measureNode(n *api.Node) {
	switch n.Type {
	case api.TypeStepGroup, api.TypeTaskGroup, api.TypeContainer, api.TypeSkipped:
		return
	}
	call := n
	if i := strings.LastIndexByte(n.Name, '('); n.Flag.Retried && i >= 0 {
		call = cmp.Or(p.graph.Named(n.Name[:i]), n)
	}
	t := p.templateOf(call)
	// A Retry node with no attempt is a hit of a cache.
	if t == nil || t.Metrics == nil || n.Type == api.TypeRetry && (!n.Phase.Finished() || len(p.attempts(n)) > 0) {
		return
	}
	vars := p.metricVars(n)
	vars.own["node.name"] = call.Name
	if n.Type.RunsPod() {
		vars.own["pod.name"] = p.wf.PodName(n)
	}
	if call != n {
		vars.own["retries"] = strconv.Itoa(numberOf(call.Name, n))
		if call.Phase.Finished() {
			vars.time(call)
		}
	}
	p.sample(t.Metrics, n.ID, vars)
}

// templateOf finds a node's template from its record alone, since a node may end with no visit to its call.
func (p *pass) templateOf(n *api.Node) *plan.Template {
	if n.TemplateName != "" || n.TemplateRef != nil {
		return p.storedTemplate(n)
	}
	// A client may have made boundaries a cycle.
	boundary := p.graph.Get(n.BoundaryID)
	if boundary == nil || len(boundary.Name) >= len(n.Name) {
		return nil
	}
	enclosing := p.templateOf(boundary)
	if enclosing == nil {
		return nil
	}
	_, step, _ := strings.Cut(strings.TrimPrefix(n.Name, boundary.Name), ".")
	step, _, _ = strings.Cut(step, "(")
	return p.plan.Inline(enclosing, step)
}

// metricVars lays what a node shows to its metrics over the workflow's variables.
type metricVars struct {
	*scope
	own   expr.Map
	ended bool
	// since is when the node began.
	since time.Time
}

func (p *pass) metricVars(n *api.Node) *metricVars {
	v := &metricVars{scope: p.newScope(nil), own: expr.Map{"status": string(n.Phase)}, ended: n.Phase.Finished()}
	v.time(n)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		v.own["resourcesDuration."+string(name)] = "0"
	}
	for name, seconds := range n.ResourcesDuration {
		v.own["resourcesDuration."+string(name)] = strconv.FormatInt(seconds, 10)
	}
	for _, input := range cmp.Or(n.Inputs, &api.Inputs{}).Parameters {
		v.own[inputPrefix+input.Name] = text(input.Value)
	}
	outputs := cmp.Or(n.Outputs, &api.Outputs{})
	for _, output := range outputs.Parameters {
		v.own[outputPrefix+output.Name] = text(output.Value)
	}
	for name, value := range map[string]*string{"outputs.result": outputs.Result, "exitCode": outputs.ExitCode} {
		if value != nil {
			v.own[name] = *value
		}
	}
	return v
}

func (v *metricVars) time(n *api.Node) {
	v.since = cmp.Or(n.StartedAt.Time, v.p.now)
	v.own["duration"] = fmt.Sprintf("%f", max(cmp.Or(n.FinishedAt.Time, v.p.now).Sub(v.since), 0).Seconds())
}

// Lookup implements expr.Vars.
func (v *metricVars) Lookup(name string) (string, bool) {
	if value, ok := v.own[name]; ok {
		return value, true
	}
	return v.scope.Lookup(name)
}

// Names implements expr.Vars.
func (v *metricVars) Names(prefix string) iter.Seq[string] {
	names := slices.AppendSeq(slices.Collect(v.own.Names(prefix)), v.scope.Names(prefix))
	slices.Sort(names)
	return slices.Values(slices.Compact(names))
}

// expand lets no tag stay, which would make a series of its own.
func (v *metricVars) expand(source string) (string, error) {
	for _, tag := range expr.Tags(source) {
		if _, ok := v.Lookup(tag.Body); !ok && !tag.Expression && !tag.Partial {
			return "", &expr.MissingError{Name: tag.Body}
		}
	}
	env := v.env("metrics")
	env.Vars, env.Strict = v, true
	return expr.Expand(source, env)
}

func (p *pass) sample(metrics *spec.Metrics, nodeID string, vars *metricVars) {
	for _, m := range metrics.Prometheus {
		if !vars.ended && !m.IsRealtime() {
			continue
		}
		// Charging for each, however it turns out, bounds those that give no sample too.
		p.meter.Walked += float64(sampleCost * (1 + len(m.Labels)))
		if len(p.out.Samples) == samplesPerStep || p.meter.Walked > maxWork {
			p.out.Changed = p.RefuseMetric(m.Name, errTooManySamples) || p.out.Changed
			return
		}
		s := Sample{NodeID: nodeID, Metric: m}
		switch wanted, err := vars.fill(&s); {
		case err != nil:
			p.out.Changed = p.RefuseMetric(m.Name, err) || p.out.Changed
		case wanted:
			p.out.Samples = append(p.out.Samples, s)
		}
	}
}

// fill expands a sample's metric and works out its value, unless its condition is false.
func (v *metricVars) fill(s *Sample) (wanted bool, err error) {
	m := &s.Metric
	if m.When, err = v.expand(m.When); err != nil {
		return false, err
	}
	if wanted, err = expr.MeteredWhen(m.When, &v.p.meter); !wanted || err != nil {
		return false, err
	}
	m.Labels = slices.Clone(m.Labels)
	texts := []*string{&m.Name, &m.Help}
	for i := range m.Labels {
		texts = append(texts, &m.Labels[i].Key, &m.Labels[i].Value)
	}
	for _, text := range texts {
		if *text, err = v.expand(*text); err != nil {
			return false, err
		}
	}
	if err := m.Check(func(string) bool { return false }); err != nil {
		return false, err
	}
	if m.IsRealtime() {
		clock, err := m.Clock()
		if err != nil || !v.ended {
			s.Since = map[string]time.Time{"duration": v.since, "workflow.duration": v.p.wf.Status.StartedAt.Time}[clock]
			return true, err
		}
	}
	s.Value, err = v.number(m)
	return true, err
}

func (v *metricVars) number(m *spec.Metric) (float64, error) {
	kind, source := m.Value()
	if kind == "" {
		return 0, spec.ErrNoMetricType
	}
	written, err := v.expand(source)
	if err != nil {
		return 0, err
	}
	switch value, err := strconv.ParseFloat(strings.TrimSpace(written), 64); {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return 0, fmt.Errorf("its value %.64q is not a number", written)
	case value < 0 && kind == "counter":
		return 0, errors.New("a counter cannot go down")
	default:
		return value, nil
	}
}

// RefuseMetric shows in a condition why a metric was not recorded, and reports whether that changed the workflow.
func (r *Run) RefuseMetric(name string, cause error) bool {
	condition := api.Condition{Type: api.ConditionMetricsError, Status: metav1.ConditionTrue, Message: fmt.Sprintf("metric '%.100s': %.300s", name, cause)}
	conditions := slices.Clone(r.wf.Status.Conditions)
	switch i := slices.IndexFunc(conditions, func(c api.Condition) bool { return c.Type == api.ConditionMetricsError }); {
	case i < 0:
		conditions = append(conditions, condition)
	case len(conditions[i].Message) >= maxMetricsError || strings.Contains(conditions[i].Message, condition.Message):
		return false
	default:
		conditions[i].Message += ", " + condition.Message
	}
	r.wf.Status.Conditions = conditions
	return true
}
