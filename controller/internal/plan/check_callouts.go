package plan

import (
	"slices"
	"strings"
)

// checkCallOut checks a resource, HTTP, data or plugin template.
func (v *validator) checkCallOut(f *frame) {
	switch t := f.written; {
	case f.damaged:
	case t.Resource != nil:
		v.checkResource(f)
	case t.HTTP != nil:
		v.warnOfBareExpression(t.HTTP.SuccessCondition, f.at.field("http.successCondition"))
	case t.Data != nil:
		for i, step := range t.Data.Transformation {
			v.warnOfBareExpression(step.Expression, f.at.field("data.transformation").index(i).field("expression"))
		}
	case len(parseObject(*t.Plugin)) != 1:
		v.fail(f.at.field("plugin"), "expected exactly one key, the plugin's name")
	}
}

func (v *validator) checkResource(f *frame) {
	r, at := *f.Resource, f.at.field("resource")
	var fixed bool
	if r.Action, fixed = v.constant(f, r.Action); !fixed {
		return
	}
	if err := r.CheckAction(); err != nil {
		v.fail(at.field("action"), "%s", ownText(err.Error()))
		return
	}
	switch from := r.ManifestFrom; {
	case r.Manifest != "" && from != nil:
		v.fail(at, "shouldn't have both `manifest` and `manifestFrom` specified")
	case from != nil && (from.Artifact == nil || !f.parameters().inputArtifacts[from.Artifact.Name]):
		v.fail(at.field("manifestFrom"), "the artifact is not in inputs.artifacts")
	case r.Manifest == "" && from == nil && !slices.Contains([]string{"get", "delete", "patch"}, r.Action):
		v.fail(at, "either manifest or manifestFrom must be specified")
	}
	if !hasTag(strings.Join(r.Flags, "") + r.MergeStrategy + r.SuccessCondition + r.FailureCondition) {
		if _, err := r.Command(); err != nil {
			v.warn(at, "the step fails if it runs: %s", ownText(err.Error()))
		}
	}
}
