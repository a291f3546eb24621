package plan

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// This file warns of mistakes that Argo's validation lets through, and that do harm only
// if the run comes to them. differences.go warns where Oarlock does not do as Argo does.

func (v *validator) warnOfWorkflow() {
	s, l := v.plan.Spec, v.plan.layers
	if retry := s.RetryStrategy; retry != nil {
		at := l.origin("retryStrategy")
		if !slices.Contains(retryPolicies, retry.RetryPolicy) && !hasTag(string(retry.RetryPolicy)) {
			v.warn(at.field("retryPolicy"), "%s is not a valid RetryPolicy; choose one of: %s", string(retry.RetryPolicy), choices(retryPolicies))
		}
		v.warnOfRetries(retry, at)
	}
	if s.TemplateDefaults != nil && s.TemplateDefaults.RetryStrategy != nil {
		v.warnOfRetries(s.TemplateDefaults.RetryStrategy, l.origin("templateDefaults").field("retryStrategy"))
	}
	strategies := []spec.GCStrategy{"", spec.OnWorkflowCompletion, spec.OnWorkflowSuccess}
	if gc := s.VolumeClaimGC; gc != nil && !slices.Contains(strategies, gc.Strategy) && !hasTag(string(gc.Strategy)) {
		v.warn(l.origin("volumeClaimGC").field("strategy"), "unknown strategy '%s'; choose one of: %s", string(gc.Strategy), choices(strategies))
	}
	if meta := s.WorkflowMetadata; meta != nil {
		at := l.origin("workflowMetadata").field("labelsFrom")
		for _, key := range slices.Sorted(maps.Keys(meta.LabelsFrom)) {
			v.warnOfBareExpression(meta.LabelsFrom[key].Expression, at.key(key).field("expression"))
		}
	}
	v.warnOfPatch(nil, s.PodSpecPatch, l.origin("podSpecPatch"))
	v.warnOfTagsInArguments()
	v.warnOfNearMissesInSpec()
	v.warnOfHookArguments(nil, s.Hooks, l.origin("hooks"))
	v.warnOfHostKeys(nil, s.Arguments.Artifacts, nil, l.origin("arguments").field("artifacts"))
}

func (v *validator) warnOfTemplate(f *frame) {
	t := f.written
	if t.RetryStrategy != nil {
		v.warnOfRetries(t.RetryStrategy, f.at.field("retryStrategy"))
	}
	v.warnOfDuration(t.Timeout, f.at.field("timeout"))
	v.warnOfDuration(t.PendingTimeout, f.at.field("pendingTimeout"))
	if t.Suspend != nil {
		v.warnOfDuration(t.Suspend.Duration, f.at.field("suspend.duration"))
	}
	for i, param := range t.Outputs.Parameters {
		if param.ValueFrom != nil {
			v.warnOfBareExpression(param.ValueFrom.Expression, f.at.field("outputs.parameters").index(i).field("valueFrom.expression"))
		}
	}
	if t.NodeType() == api.TypePod {
		v.warnOfPod(f)
	}
	v.warnOfNearMisses(f, nil, t, f.at, "steps", "dag")
	v.warnOfHostKeys(f, t.Inputs.Artifacts, f.Template, f.at.field("inputs.artifacts"))
	if f.body == nil {
		return
	}
	v.warnOfSkippedOutputs(f)
	for _, s := range f.body.sites {
		v.warnOfUnusedArguments(s.callee, s.Arguments, s.at)
		v.warnOfNearMisses(f, s, s.Step, s.at, "inline")
		v.warnOfWhen(s.When, s.at.field("when"))
		v.warnOfHookArguments(f, s.Hooks, s.at.field("hooks"))
		v.warnOfHostKeys(f, s.Arguments.Artifacts, s.callee, s.at.field("arguments.artifacts"))
		v.warnOfCall(f, s)
		if f.Graph != nil && f.written.DAG != nil {
			v.warnOfTask(f, s)
		}
	}
}

func (v *validator) warnOfRetries(retry *spec.RetryStrategy, at place) {
	v.integer(retry.Limit, at.field("limit"))
	v.warnOfBareExpression(retry.Expression, at.field("expression"))
	if backoff := retry.Backoff; backoff != nil {
		v.warnOfDuration(backoff.Duration, at.field("backoff.duration"))
		v.warnOfDuration(backoff.MaxDuration, at.field("backoff.maxDuration"))
		v.warnOfDuration(backoff.Cap, at.field("backoff.cap"))
		if retry.Limit == nil && backoff.Duration != "" {
			v.differs(at.field("backoff"), "the back-off is waited for; with no limit, Argo retries at once")
		}
	}
}

func (v *validator) warnOfDuration(text string, at place) {
	if _, err := strconv.Atoi(text); err == nil || text == "" || hasTag(text) {
		return
	}
	if _, err := time.ParseDuration(text); err != nil {
		v.warn(at, "'%s' is not a duration, such as 90s, 5m or 1h30m", text)
	}
}

// warnOfBareExpression is for a field that holds an expression once its tags are expanded.
func (v *validator) warnOfBareExpression(source string, at place) {
	if source != "" && !hasTag(source) {
		v.warnOfExpression(source, func() place { return at })
	}
}

func (v *validator) warnOfExpression(source string, at func() place) {
	if !v.warns() || hasTag(source) {
		return
	}
	if _, err := expr.Variables(source); err != nil {
		v.warn(at(), "the workflow fails if it comes to this expression: %s", err.Error())
	}
}
