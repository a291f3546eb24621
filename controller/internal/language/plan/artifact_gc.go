package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// StoredSpec returns the spec that a finished workflow ran by, without its templates. It leaves out what cannot be read.
// No restriction has been applied to it, so a pod must be made from a [ArtifactGCPod].
func StoredSpec(wf *api.Workflow) *spec.Workflow {
	data := wf.Spec
	if stored := wf.Status.StoredWorkflowTemplateSpec; len(stored) > 0 {
		data = stored
	}
	return &new(layers{cfg: new(config.Config)}).decode(data, fieldPath{}, new(faultList)).Workflow
}

// ArtifactGCPod says what the pod that deletes a finished workflow's artifacts runs, and as whom.
type ArtifactGCPod struct {
	Spec     *spec.Workflow
	Identity storage.GC
}

// ApproveArtifactGC decides what an artifact GC pod gets of the service account, labels and annotations that a workflow's
// status asks for. It returns that, or else the shared templates that lib has yet to fetch.
//
// Under templateReferencing, anybody may have written the workflow, so the pod gets only what the shared templates
// declare at present. A workflow that the restriction refuses, or whose template is gone, gets only what
// workflowDefaults give.
func ApproveArtifactGC(wf *api.Workflow, asked storage.GC, cfg *config.Config, lib Library) (ArtifactGCPod, []Ref) {
	if cfg.TemplateReferencing == "" {
		return ArtifactGCPod{Spec: StoredSpec(wf), Identity: asked}, nil
	}
	p, missing, _ := compile(&api.Workflow{ObjectMeta: wf.ObjectMeta, Spec: wf.Spec}, cfg, lib, running)
	if len(missing) > 0 {
		return ArtifactGCPod{}, missing
	}
	var approved *spec.Workflow
	var declared []*storage.GC
	if p == nil {
		_, defaults := new(layers{cfg: cfg}).defaults()
		approved = StoredSpec(&api.Workflow{Spec: defaults})
	} else {
		approved = p.Spec
		for _, t := range p.resolved {
			declared = appendArtifactRules(declared, t.Template)
		}
	}
	return ArtifactGCPod{Spec: approved, Identity: narrow(asked, cmp.Or(approved.ArtifactGC, &spec.ArtifactGC{}).GC, declared)}, nil
}

// appendArtifactRules adds the artifactGC of each output of a template, and of its inline templates.
func appendArtifactRules(rules []*storage.GC, t *spec.Template) []*storage.GC {
	for _, a := range t.Outputs.Artifacts {
		if a.GC != nil {
			rules = append(rules, a.GC)
		}
	}
	for call := range calls(t) {
		if call.Inline != nil {
			rules = appendArtifactRules(rules, call.Inline)
		}
	}
	return rules
}

// narrow returns the identity of the workflow's own rule, overridden by those parts of asked that the rule of some
// artifact declares.
func narrow(asked, own storage.GC, declared []*storage.GC) storage.GC {
	identity := storage.GC{
		ServiceAccountName: own.ServiceAccountName,
		PodMetadata:        &storage.PodMetadata{Labels: map[string]string{}, Annotations: map[string]string{}},
	}
	if slices.ContainsFunc(declared, func(rule *storage.GC) bool { return admits(rule.ServiceAccountName, asked.ServiceAccountName) }) {
		identity.ServiceAccountName = asked.ServiceAccountName
	}
	got, wanted := identity.PodMetadata, podMetadata(&asked)
	maps.Copy(got.Labels, podMetadata(&own).Labels)
	maps.Copy(got.Annotations, podMetadata(&own).Annotations)
	for _, rule := range declared {
		copyAdmitted(got.Labels, wanted.Labels, podMetadata(rule).Labels)
		copyAdmitted(got.Annotations, wanted.Annotations, podMetadata(rule).Annotations)
	}
	return identity
}

func podMetadata(rule *storage.GC) *storage.PodMetadata {
	return cmp.Or(rule.PodMetadata, &storage.PodMetadata{})
}

func copyAdmitted(into, wanted, declared map[string]string) {
	for key, written := range declared {
		if admits(written, wanted[key]) {
			into[key] = wanted[key]
		}
	}
}

// admits reports whether the text that a template's author wrote could have given the value. From its first tag on, the
// author has left the value to the submitter.
func admits(written, value string) bool {
	prefix, _, hasTag := strings.Cut(written, "{{")
	return value != "" && (value == written || hasTag && strings.HasPrefix(value, prefix))
}
