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

// advisor finds lint's warnings: mistakes that Argo's validation lets through, and that do harm only if the run comes
// to them. It looks at each part of the spec after the validator has, so the callees of a template are known by then.
type advisor struct {
	recorder
	plan *Plan
	lib  Library
	// volumes holds the names of the workflow's volumes. It is filled on first use.
	volumes map[string]bool
}

func (a *advisor) warnOfWorkflow(f *frame) {
	r, s, l := a.recorder, a.plan.Spec, a.plan.layers
	if retry := s.RetryStrategy; retry != nil {
		at := l.origin("retryStrategy")
		if !slices.Contains(retryPolicies, retry.RetryPolicy) && !hasTag(string(retry.RetryPolicy)) {
			r.warn(at.field("retryPolicy"), unknownRetryPolicy, string(retry.RetryPolicy), choices(retryPolicies))
		}
		warnOfRetries(r, retry, at)
	}
	if s.TemplateDefaults != nil && s.TemplateDefaults.RetryStrategy != nil {
		warnOfRetries(r, s.TemplateDefaults.RetryStrategy, l.origin("templateDefaults").field("retryStrategy"))
	}
	strategies := []spec.GCStrategy{"", spec.OnWorkflowCompletion, spec.OnWorkflowSuccess}
	if gc := s.VolumeClaimGC; gc != nil && !slices.Contains(strategies, gc.Strategy) && !hasTag(string(gc.Strategy)) {
		r.warn(l.origin("volumeClaimGC").field("strategy"), unknownStrategy, string(gc.Strategy), choices(strategies))
	}
	if meta := s.WorkflowMetadata; meta != nil {
		at := l.origin("workflowMetadata").field("labelsFrom")
		for _, key := range slices.Sorted(maps.Keys(meta.LabelsFrom)) {
			warnOfExpression(r, meta.LabelsFrom[key].Expression, at.key(key).field("expression"))
		}
	}
	warnOfPatch(r, f, s.PodSpecPatch, l.origin("podSpecPatch"))
	origins := l.parameterOrigins()
	warnOfTagsInArguments(r, s.Arguments.Parameters, origins)
	for _, param := range s.Arguments.Parameters {
		warnOfNearMisses(r, f, nil, &param, origins[param.Name], "description")
	}
	// After a merge with a shared template, a field's path does not say where the field was written.
	if s.WorkflowTemplateRef == nil {
		warnOfNearMisses(r, f, nil, s, newPath("spec"), "arguments")
	}
	a.warnOfHookArguments(f.Scope, s.Hooks, l.origin("hooks"))
	a.warnOfHostKeys(f, s.Arguments.Artifacts, nil, l.origin("arguments").field("artifacts"))
}

func (a *advisor) warnOfTemplate(f *frame) {
	r, t := a.recorder, f.written
	if t.RetryStrategy != nil {
		warnOfRetries(r, t.RetryStrategy, f.at.field("retryStrategy"))
	}
	warnOfDuration(r, t.Timeout, f.at.field("timeout"))
	warnOfDuration(r, t.PendingTimeout, f.at.field("pendingTimeout"))
	if t.Suspend != nil {
		warnOfDuration(r, t.Suspend.Duration, f.at.field("suspend.duration"))
	}
	for i, param := range t.Outputs.Parameters {
		if param.ValueFrom != nil {
			warnOfExpression(r, param.ValueFrom.Expression, f.at.field("outputs.parameters").index(i).field("valueFrom.expression"))
		}
	}
	if t.NodeType() == api.TypePod {
		a.warnOfPod(f)
	}
	warnOfNearMisses(r, f, nil, t, f.at, "steps", "dag")
	a.warnOfHostKeys(f, t.Inputs.Artifacts, f.Template, f.at.field("inputs.artifacts"))
	if f.body == nil {
		return
	}
	if rules := a.plan.layers.cfg.Argo; !rules.SkippedOutputStaysText && !rules.SkippedOutputIsEmpty {
		warnOfSkippedOutputs(r, f)
	}
	for _, s := range f.body.calls {
		warnOfUnusedArguments(r, s.callee, s.Arguments, s.at)
		warnOfNearMisses(r, f, s, s.Step, s.at, "inline")
		warnOfWhen(r, s.When, s.at.field("when"))
		a.warnOfHookArguments(f.Scope, s.Hooks, s.at.field("hooks"))
		a.warnOfHostKeys(f, s.Arguments.Artifacts, s.callee, s.at.field("arguments.artifacts"))
		warnOfCall(r, a.plan.Spec, f, s)
		if f.Graph != nil && t.DAG != nil {
			warnOfTask(r, f, s)
		}
	}
}

func warnOfRetries(r recorder, retry *spec.RetryStrategy, at fieldPath) {
	checkInteger(r, retry.Limit, at.field("limit"))
	warnOfExpression(r, retry.Expression, at.field("expression"))
	if backoff := retry.Backoff; backoff != nil {
		warnOfDuration(r, backoff.Duration, at.field("backoff.duration"))
		warnOfDuration(r, backoff.MaxDuration, at.field("backoff.maxDuration"))
		warnOfDuration(r, backoff.Cap, at.field("backoff.cap"))
		if retry.Limit == nil && backoff.Duration != "" {
			r.differs(at.field("backoff"), "the back-off is waited for; with no limit, Argo retries at once")
		}
	}
}

func warnOfDuration(r recorder, text string, at fieldPath) {
	if _, err := strconv.Atoi(text); err == nil || text == "" || hasTag(text) {
		return
	}
	if _, err := time.ParseDuration(text); err != nil {
		r.warn(at, "'%s' is not a duration, such as 90s, 5m or 1h30m", text)
	}
}

// warnOfExpression checks a field that holds an expression without braces. If it has tags, its text is not known yet.
func warnOfExpression(r recorder, source string, at fieldPath) {
	if source == "" || hasTag(source) || !r.warns() {
		return
	}
	if _, err := expr.Variables(source); err != nil {
		r.warn(at, "the workflow fails if it comes to this expression: %s", err.Error())
	}
}
