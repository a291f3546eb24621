package plan

import (
	"slices"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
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
	// Argo's validation does not look at the manifest of a get or a delete.
	report := v.fail
	if r.Action == job.Get || r.Action == job.Delete {
		report = v.warn
	}
	switch from := r.ManifestFrom; {
	case r.Manifest != "" && from != nil:
		report(at, "shouldn't have both `manifest` and `manifestFrom` specified")
	case from != nil && from.Artifact == nil:
		v.warn(at.field("manifestFrom"), "the step fails if it runs: no artifact is named")
	case from != nil && !f.parameters().inputArtifacts[from.Artifact.Name]:
		report(at.field("manifestFrom"), "the artifact is not in inputs.artifacts")
	case r.Manifest == "" && from == nil && !slices.Contains([]string{job.Get, job.Delete, job.Patch}, r.Action):
		v.fail(at, "either manifest or manifestFrom must be specified")
	}
	if !hasTag(r.SuccessCondition + r.FailureCondition) {
		call := job.ResourceCall{Resource: r, Outputs: make([]job.Query, len(f.Outputs.Parameters))}
		if _, err := call.Conditions(); err != nil {
			v.warn(at, "the step fails if it runs: %s", ownText(err.Error()))
		}
	}
}
