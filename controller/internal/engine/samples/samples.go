// Package samples works out the values of the metrics that a workflow defines for itself. The caller records them.
package samples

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

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// maxSamples bounds the samples of one decision, which grow as nodes times metrics. The rest are refused.
const maxSamples = 50_000

// sampleCost is for a metric, and for each of its labels, in the units of package expr.
const sampleCost = 1024

var errTooManySamples = fmt.Errorf("the workflow has too many values to record at once: the limit is %d", maxSamples)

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

// Sampler collects the samples of one decision.
type Sampler struct {
	Vars *vars.Sources
	// Status is told of each metric that gives no sample, and why.
	Status  *status.Writer
	Samples []Sample

	// complete says that the gauges of all that runs have been sampled, and not only those of what has changed.
	complete bool
}

// Running samples the real-time gauges of everything that runs. It is for a Run's first decision, before Changes.
func (m *Sampler) Running() {
	m.complete = true
	for _, n := range m.Vars.Graph.Open() {
		m.measureNode(n)
	}
}

// Changes samples the metrics of what has ended, and the real-time gauges of what has begun.
func (m *Sampler) Changes(changes []graph.Change) {
	for _, c := range changes {
		moved := c.Before == nil || c.Before.Phase != c.After.Phase
		if moved && (!m.complete || c.After.Phase.Finished()) {
			m.measureNode(c.After)
		}
	}
	if metrics := m.Vars.Plan.Spec.Metrics; metrics != nil && (m.complete || m.Vars.Workflow.Status.Phase.Finished()) {
		m.measureWorkflow(metrics)
	}
}

func (m *Sampler) measureWorkflow(metrics *spec.Metrics) {
	wf := m.Vars.Workflow
	standIn := &api.Node{Phase: wf.Status.Phase, StartedAt: wf.Status.StartedAt, FinishedAt: wf.Status.FinishedAt}
	v := newNodeVars(m.Vars, cmp.Or(m.Vars.Graph.Named(wf.Name), standIn))
	v.ended = wf.Status.Phase.Finished()
	if v.ended {
		v.own["workflow.status"], v.own["workflow.failures"] = string(wf.Status.Phase), m.Vars.Failures()
	}
	m.sample(metrics, "", v)
}

// measureNode counts each attempt of a retried template. As in Argo, the last is timed from the start of the first.
func (m *Sampler) measureNode(n *api.Node) {
	switch n.Type {
	case api.TypeStepGroup, api.TypeTaskGroup, api.TypeContainer, api.TypeSkipped:
		return
	}
	call := n
	if retry, ok := statustext.RetryOf(n.Name); ok && n.Flag.Retried {
		call = cmp.Or(m.Vars.Graph.Named(retry), n)
	}
	t := m.templateOf(call)
	// A Retry node with no attempt is a hit of a cache.
	if t == nil || t.Metrics == nil || n.Type == api.TypeRetry && (!n.Phase.Finished() || m.Vars.Graph.LastAttempt(n) != n) {
		return
	}
	v := newNodeVars(m.Vars, n)
	v.own["node.name"] = call.Name
	if n.Type.RunsPod() {
		v.own["pod.name"] = m.Vars.Workflow.PodName(n)
	}
	if call != n {
		v.own["retries"] = strconv.Itoa(statustext.Number(call.Name, n.Name))
		if call.Phase.Finished() {
			v.time(call)
		}
	}
	m.sample(t.Metrics, n.ID, v)
}

// templateOf finds a node's template from its record alone, since a node may end with no visit to its call.
func (m *Sampler) templateOf(n *api.Node) *plan.Template {
	if n.TemplateName != "" || n.TemplateRef != nil {
		return calls.StoredTemplate(m.Vars.Plan, n)
	}
	// A client may have made boundaries a cycle.
	boundary := m.Vars.Graph.Get(n.BoundaryID)
	if boundary == nil || len(boundary.Name) >= len(n.Name) {
		return nil
	}
	enclosing := m.templateOf(boundary)
	if enclosing == nil {
		return nil
	}
	return m.Vars.Plan.Inline(enclosing, statustext.MemberOf(boundary.Name, n.Name))
}

func (m *Sampler) sample(metrics *spec.Metrics, nodeID string, v *nodeVars) {
	for _, metric := range metrics.Prometheus {
		if !v.ended && !metric.IsRealtime() {
			continue
		}
		// Charging for each, however it turns out, bounds those that give no sample too.
		m.Vars.Meter.Walked += float64(sampleCost * (1 + len(metric.Labels)))
		if len(m.Samples) == maxSamples || m.Vars.Meter.Walked > limit.MaxWork {
			m.Status.RefuseMetric(metric.Name, errTooManySamples)
			return
		}
		s := Sample{NodeID: nodeID, Metric: metric}
		if wanted, err := v.fill(&s); err != nil {
			m.Status.RefuseMetric(metric.Name, err)
		} else if wanted {
			m.Samples = append(m.Samples, s)
		}
	}
}

// nodeVars lays what a node shows to its metrics over the workflow's variables.
type nodeVars struct {
	*vars.Scope
	src   *vars.Sources
	own   expr.Map
	ended bool
	// since is when the node began.
	since time.Time
}

func newNodeVars(src *vars.Sources, n *api.Node) *nodeVars {
	v := &nodeVars{Scope: src.InSpec(), src: src, own: expr.Map{"status": string(n.Phase)}, ended: n.Phase.Finished()}
	v.time(n)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		v.own["resourcesDuration."+string(name)] = "0"
	}
	for name, seconds := range n.ResourcesDuration {
		v.own["resourcesDuration."+string(name)] = strconv.FormatInt(seconds, 10)
	}
	for _, input := range cmp.Or(n.Inputs, &api.Inputs{}).Parameters {
		v.own[vars.InputPrefix+input.Name] = values.Text(input.Value)
	}
	outputs := cmp.Or(n.Outputs, &api.Outputs{})
	for _, output := range outputs.Parameters {
		v.own[vars.OutputPrefix+output.Name] = values.Text(output.Value)
	}
	for name, value := range map[string]*string{"outputs.result": outputs.Result, "exitCode": outputs.ExitCode} {
		if value != nil {
			v.own[name] = *value
		}
	}
	return v
}

func (v *nodeVars) time(n *api.Node) {
	v.since = cmp.Or(n.StartedAt.Time, v.src.Now)
	v.own["duration"] = fmt.Sprintf("%f", max(cmp.Or(n.FinishedAt.Time, v.src.Now).Sub(v.since), 0).Seconds())
}

// Lookup implements expr.Vars.
func (v *nodeVars) Lookup(name string) (string, bool) {
	if value, ok := v.own[name]; ok {
		return value, true
	}
	return v.Scope.Lookup(name)
}

// Names implements expr.Vars.
func (v *nodeVars) Names(prefix string) iter.Seq[string] {
	names := slices.AppendSeq(slices.Collect(v.own.Names(prefix)), v.Scope.Names(prefix))
	slices.Sort(names)
	return slices.Values(slices.Compact(names))
}

// expand fails on any tag that it cannot resolve, since a tag left in place would make a series of its own.
func (v *nodeVars) expand(source string) (string, error) {
	for _, tag := range expr.Tags(source) {
		if _, ok := v.Lookup(tag.Body); !ok && !tag.Expression && !tag.Partial {
			return "", &expr.MissingError{Name: tag.Body}
		}
	}
	env := v.Env("metrics")
	env.Vars, env.Strict = v, true
	return expr.Expand(source, env)
}

// fill expands a sample's metric and works out its value, unless its condition is false.
func (v *nodeVars) fill(s *Sample) (wanted bool, err error) {
	m := &s.Metric
	if m.When, err = v.expand(m.When); err != nil {
		return false, err
	}
	if wanted, err = expr.MeteredWhen(m.When, v.src.Meter); !wanted || err != nil {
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
			s.Since = map[string]time.Time{"duration": v.since, "workflow.duration": v.src.Workflow.Status.StartedAt.Time}[clock]
			return true, err
		}
	}
	s.Value, err = v.number(m)
	return true, err
}

func (v *nodeVars) number(m *spec.Metric) (float64, error) {
	kind, source := m.Value()
	if kind == "" {
		return 0, spec.ErrNoMetricType
	}
	written, err := v.expand(source)
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(written), 64)
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return 0, fmt.Errorf("its value %.64q is not a number", written)
	case value < 0 && kind == "counter":
		return 0, errors.New("a counter cannot go down")
	}
	return value, nil
}
