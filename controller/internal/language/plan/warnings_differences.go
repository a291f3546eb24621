package plan

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// This file warns of the patterns that Oarlock runs differently from Argo, on purpose.

// differs warns of such a pattern.
func (r recorder) differs(at fieldPath, how ownText) { r.warn(at, "differs from Argo: %s", how) }

// mayFailHere is differs for a pattern with which a workflow that succeeds on Argo can fail on Oarlock.
func (r recorder) mayFailHere(at fieldPath, format string, args ...any) {
	r.warn(at, "can fail where Argo succeeds: "+format, args...)
}

var quotedItem = regexp.MustCompile(`['"]\{\{\s*item\b`)

func warnOfTask(r recorder, f *frame, s *callSite) {
	i, ok := f.Graph.Index[s.Name]
	if !ok {
		return
	}
	task := &f.Graph.Tasks[i]
	target := f.DAG.Target
	isTarget := target == "" && len(task.Dependants) == 0 || hasTag(target) || strings.Contains(" "+target+" ", " "+s.Name+" ")
	if s.ContinueOn != nil && (s.ContinueOn.Failed || s.ContinueOn.Error) && len(task.Needs) > 0 && isTarget {
		r.mayFailHere(s.at.field("continueOn"), "it excuses this task alone, and not a failed dependency that keeps it from running")
	}
	if len(task.Dependants) > 0 && s.callee != nil && s.callee.signature().computesOutput {
		r.mayFailHere(s.at,
			"if an output expression of this task's template fails, so does the DAG; Argo omits what depends on it and succeeds")
	}
	if hasTag(s.WithParam) && quotedItem.MatchString(s.When) {
		r.differs(s.at.field("when"), "it is decided for each item; Argo may decide it once, before it has the items, and skip them all")
	}
}

// warnOfCall covers steps and tasks alike.
func warnOfCall(r recorder, workflow *spec.Workflow, f *frame, s *callSite) {
	warnOfItemEscapes(r, s)
	isLast := s.position == len(f.body.calls)-1
	if isLast && s.ContinueOn != nil && s.ContinueOn.Failed && workflow.ActiveDeadlineSeconds != nil {
		r.mayFailHere(s.at.field("continueOn"), "it does not excuse a step that the workflow's deadline ends")
	}
	if s.Inline == nil {
		return
	}
	passed := map[string]bool{}
	for _, arg := range s.Arguments.Parameters {
		passed[arg.Name] = arg.Value != nil && string(*arg.Value) == "{{inputs.parameters."+arg.Name+"}}"
	}
	for i, input := range s.Inline.Inputs.Parameters {
		if f.signature().inputs[input.Name] && !passed[input.Name] {
			r.differs(s.at.field("inline.inputs.parameters").index(i),
				"the inline template reads this input of its own; Argo gives it the outer template's of the same name")
		}
	}
}

// computesOutput reports whether a template can end in Error after all its steps have succeeded.
func computesOutput(t *spec.Template) bool {
	return t.NodeType() != api.TypePod && slices.ContainsFunc(t.Outputs.Parameters, func(p api.Parameter) bool {
		return p.ValueFrom != nil && p.ValueFrom.Default == nil && mayFail.MatchString(p.ValueFrom.Expression)
	})
}

// mayFail matches a call of a function. An expression that only chooses between outputs does not fail on their values.
var mayFail = regexp.MustCompile(`\w\(`)

// warnOfItemEscapes finds an {{item.KEY}} whose value has a character that JSON escapes.
func warnOfItemEscapes(r recorder, s *callSite) {
	var used map[string]bool
	for i, item := range s.WithItems {
		if item[0] != '{' || !bytes.ContainsRune(item, '\\') {
			continue
		}
		if used == nil {
			used = itemKeysIn(s.Step)
		}
		var members map[string]any
		_ = json.Unmarshal(item, &members) // It was cut from valid JSON.
		for key, value := range members {
			if text, ok := value.(string); ok && used[key] && strings.ContainsAny(text, "\"\\\n\r\t") {
				r.differs(s.at.field("withItems").index(i),
					"quotes, backslashes and line breaks reach {{item.KEY}} as they are; Argo adds JSON's escapes")
				return
			}
		}
	}
}

func itemKeysIn(call *spec.Step) map[string]bool {
	keys := map[string]bool{}
	eachText(call, func(text string) {
		for _, tag := range expr.Tags(text) {
			if key, ok := strings.CutPrefix(tag.Body, "item."); ok && !tag.Expression {
				keys[key] = true
			}
		}
	})
	return keys
}

// warnOfTagsInArguments finds a workflow parameter that is meant to carry a tag to where it is used.
func warnOfTagsInArguments(r recorder, params []api.Parameter, origins map[string]fieldPath) {
	for _, param := range params {
		if param.Value == nil {
			continue
		}
		for _, tag := range expr.Tags(string(*param.Value)) {
			if !tag.Expression && expr.Reserved(tag.Body) && !strings.HasPrefix(tag.Body, "workflow.") {
				r.mayFailHere(origins[param.Name].field("value"),
					"{{%s}} stays text, as a value is never expanded again where it is used", tag.Body)
				break
			}
		}
	}
}

// warnOfWorkflowHook covers a hook of the workflow itself, other than its exit hook.
func warnOfWorkflowHook(r recorder, s *spec.Workflow, hook *spec.Hook, at fieldPath) {
	if s.RetryStrategy != nil || s.TemplateDefaults != nil && s.TemplateDefaults.RetryStrategy != nil {
		r.differs(at, "a workflow hook is not counted as an attempt of the entrypoint; Argo reruns or abandons work because of it")
	}
	for i, param := range hook.Arguments.Parameters {
		if param.Value != nil && strings.Contains(string(*param.Value), "workflow.outputs.") {
			r.differs(at.field("arguments.parameters").index(i),
				"the hook gets the global output as it is when the hook fires; Argo passes its first value")
		}
	}
}
