package plan

import (
	"slices"
	"strconv"

	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

var retryPolicies = []spec.RetryPolicy{"", spec.RetryAlways, spec.RetryOnFailure, spec.RetryOnError, spec.RetryOnTransientError}

// checkTemplate checks a template as it was written, because templateDefaults may give it fields that its type has
// no use for.
func (v *validator) checkTemplate(r recorder, f *frame) {
	t := f.written
	r.adopt(f.faults)
	checkInputParameters(r, f)
	v.artifacts.checkInputs(r, f)
	checkOutputParameters(r, f)
	v.artifacts.checkOutputs(r, f)
	checkMemoize(r, t.Memoize, f.at.field("memoize"))
	checkMetrics(r, t.Metrics, f.at.field("metrics"))
	checkLocks(r.lax(), t.Synchronization.AsLists(), f.at.field("synchronization"))
	checkPodResources(r, t.PodResources, f.at.field("podResources"))
	if retry := t.RetryStrategy; retry != nil && !slices.Contains(retryPolicies, retry.RetryPolicy) {
		r.fail(f.at.field("retryStrategy.retryPolicy"), unknownRetryPolicy, string(retry.RetryPolicy), choices(retryPolicies))
	}
	for i := range t.InitContainers {
		if t.InitContainers[i].Name == "" {
			r.fail(f.at.field("initContainers").index(i), "initContainers must all have container name")
		}
	}
	if t.NodeType().RunsPod() {
		checkLeaf(r, f)
		checkPod(r, f.Template, v.plan.Spec.PodPriorityClassName)
	}
	v.checkByType(r, f)
	if r.warns() {
		v.advisor.warnOfTemplate(f)
	}
}

// checkByType checks what is particular to the template's type. It has a case for each of spec.TemplateTypes.
func (v *validator) checkByType(r recorder, f *frame) {
	switch t := f.written; {
	case t.CallsOut() && f.damaged: // The checks below would complain of what decoding has lost.
	case t.Resource != nil:
		checkResource(r, f)
	case t.HTTP != nil:
		warnOfExpression(r, t.HTTP.SuccessCondition, f.at.field("http.successCondition"))
	case t.Data != nil:
		for i, step := range t.Data.Transformation {
			warnOfExpression(r, step.Expression, f.at.field("data.transformation").index(i).field("expression"))
		}
	case t.Plugin != nil:
		if len(parseObject(*t.Plugin)) != 1 {
			r.fail(f.at.field("plugin"), "expected exactly one key, the plugin's name")
		}
	case t.ContainerSet != nil:
		checkContainerSet(r, f.Template)
	case t.Container != nil:
		checkMounts(r, t.Container.VolumeMounts, f.at.field("container"))
		checkImage(r, f.Template, v.plan.templateSets[f.Scope], "container")
	case t.Script != nil:
		checkImage(r, f.Template, v.plan.templateSets[f.Scope], "script")
	case t.Steps != nil, t.DAG != nil:
		checkPodless(r, f.Template)
		if t.ActiveDeadlineSeconds != nil {
			r.fail(f.at.field("activeDeadlineSeconds"), "activeDeadlineSeconds is only valid for leaf templates")
		}
		v.checkCalls(r, f)
	case t.Suspend != nil:
		checkLeaf(r, f)
		checkPodless(r, f.Template)
	}
}

// checkLeaf checks a template that calls no others.
func checkLeaf(r recorder, f *frame) {
	t := f.written
	f.checkVariables(r, t, f.at, "inputs")
	if t.Parallelism != nil {
		r.fail(f.at.field("parallelism"), "parallelism is only valid for steps and dag templates")
	}
	if t.ActiveDeadlineSeconds != nil {
		text, known := f.constant(t.ActiveDeadlineSeconds.String())
		if n, err := strconv.Atoi(text); known && (err != nil || n < 0) {
			r.fail(f.at.field("activeDeadlineSeconds"), "activeDeadlineSeconds must be a positive integer > 0 or an argo variable")
		}
	}
}

// checkPodless refuses the fields that need a pod, in a template that has none.
func checkPodless(r recorder, t *Template) {
	refuseIf := func(isSet bool, r recorder, field string) {
		if isSet {
			r.fail(t.at.field(field), "%s template doesn't support %s field", string(t.NodeType()), field)
		}
	}
	refuseIf(t.written.Timeout != "", r, "timeout")
	// Before 4.1, Argo did not have these two fields, and so ignored them.
	refuseIf(t.written.PendingTimeout != "", r.lax(), "pendingTimeout")
	refuseIf(len(t.written.ResourceClaims) > 0, r.lax(), "resourceClaims")
}

// checkName checks the name of the template, step, task or container that lies at owner.
func checkName(r recorder, name string, owner fieldPath) {
	switch {
	case name == "":
		r.fail(owner, "name is required")
	case len(name) > maxNameLength:
		r.fail(owner.field("name"), "name '%s' is invalid: must be no more than %d characters", name, maxNameLength)
	case !isName(name):
		r.fail(owner.field("name"), "name '%s' is invalid: use letters, digits and '-', and start with a letter or digit", name)
	}
}

// checkLocks checks a synchronization, which may be nil. If it has tags, the engine checks it once they have values.
func checkLocks(r recorder, s *spec.Synchronization, at fieldPath) {
	if s == nil {
		return
	}
	if _, err := permit.Locks(s, "NAMESPACE"); err != nil && !anyText(s, hasTag) {
		r.fail(at, "%s", err.Error())
	}
}

// checkMemoize checks a memoize, which may be nil. It only warns: as in Argo, these mistakes end a node when the run
// reaches it, and the run may never do so.
func checkMemoize(r recorder, m *spec.Memoize, at fieldPath) {
	if m == nil {
		return
	}
	check := func(field, text string, err error) {
		if err != nil && !hasTag(text) {
			r.warn(at.field(field), "%s", ownText(err.Error()))
		}
	}
	_, err := m.Age()
	check("maxAge", m.MaxAge, err)
	check("key", m.Key, m.CheckKey())
	check("cache.configMap.name", m.Cache.ConfigMap.Name, m.CheckCache())
}

// checkMetrics checks custom metrics, which may be nil. It fails on what Argo's validation refuses in a template.
// Any other mistake only sets a condition on the running workflow, and so is a warning.
func checkMetrics(r recorder, metrics *spec.Metrics, owner fieldPath) {
	if metrics == nil {
		return
	}
	for i := range metrics.Prometheus {
		m, at := &metrics.Prometheus[i], owner.field("prometheus").index(i)
		if err := m.Check(hasTag); err != nil {
			r.fail(at, "metric '%s': %s", m.Name, ownText(err.Error()))
		} else if kind, _ := m.Value(); kind == "" {
			r.warn(at, "metric '%s': %s", m.Name, ownText(spec.ErrNoMetricType.Error()))
		} else if _, err := m.Clock(); m.IsRealtime() && err != nil {
			r.warn(at, "metric '%s': %s", m.Name, ownText(err.Error()))
		}
	}
}
