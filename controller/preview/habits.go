package preview

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// habits are what a namespace's workflows set for their pods. Policies look at such things, so a sample step has them too.
type habits struct {
	// account, security and metadata are the last that were seen. Workflows that are running are seen last.
	account  string
	security *corev1.PodSecurityContext
	metadata *spec.Metadata
	// executors are the service accounts as which steps report their results.
	executors map[string]bool
}

// podWishes is the part of a spec, or of a template, that habits are taken from.
type podWishes struct {
	ServiceAccountName  string                     `json:"serviceAccountName"`
	Executor            spec.Executor              `json:"executor"`
	SecurityContext     *corev1.PodSecurityContext `json:"securityContext"`
	PodMetadata         *spec.Metadata             `json:"podMetadata"`
	WorkflowTemplateRef *spec.WorkflowTemplateRef  `json:"workflowTemplateRef"`
	Templates           []podWishes                `json:"templates"`
	// WorkflowSpec is a CronWorkflow's.
	WorkflowSpec *podWishes `json:"workflowSpec"`
}

func hasTag(text string) bool { return strings.Contains(text, "{{") }

// defaults returns the spec of the ConfigMap's workflowDefaults.
func (r *review) defaults() *spec.Workflow {
	var defaults struct {
		Spec spec.Workflow `json:"spec"`
	}
	_ = json.Unmarshal(r.cfg.WorkflowDefaults, &defaults) // There may be none, and lint reports a fault with each CronWorkflow.
	return &defaults.Spec
}

func (r *review) noteHabits(kind, namespace string, text json.RawMessage) {
	w := &podWishes{}
	_ = json.Unmarshal(text, w) // Lint reports what cannot be read.
	w = cmp.Or(w.WorkflowSpec, w)
	h := cmp.Or(r.habits[namespace], &habits{executors: map[string]bool{}})
	r.habits[namespace] = h
	h.security, h.metadata = cmp.Or(w.SecurityContext, h.security), cmp.Or(w.PodMetadata, h.metadata)
	if !hasTag(w.ServiceAccountName) {
		h.account = cmp.Or(w.ServiceAccountName, h.account)
	}
	// A template that names no account takes that of its caller, and a reference takes that of its template.
	fallback := ""
	if kind != api.KindWorkflowTemplate && w.WorkflowTemplateRef == nil {
		fallback = r.defaultExecutor()
	}
	for _, t := range append(w.Templates, podWishes{}) {
		account := cmp.Or(t.Executor.ServiceAccountName, w.Executor.ServiceAccountName, t.ServiceAccountName, w.ServiceAccountName, fallback)
		if account != "" && !hasTag(account) {
			h.executors[account] = true
		}
	}
}

func (r *review) defaultExecutor() string {
	defaults := r.defaults()
	return cmp.Or(cmp.Or(defaults.Executor, &spec.Executor{}).ServiceAccountName, defaults.ServiceAccountName, "default")
}

// sampleSpec returns the spec of a workflow that is like those of a namespace, with no tags.
func (r *review) sampleSpec(namespace string) *spec.Workflow {
	defaults, h := r.defaults(), cmp.Or(r.habits[namespace], &habits{})
	s := &spec.Workflow{
		PodSettings: defaults.PodSettings, PodPriorityClassName: defaults.PodPriorityClassName, ImagePullSecrets: defaults.ImagePullSecrets,
	}
	s.ServiceAccountName, s.SecurityContext = cmp.Or(h.account, s.ServiceAccountName), cmp.Or(h.security, s.SecurityContext)
	if hasTag(s.PodSpecPatch) {
		s.PodSpecPatch = ""
	}
	s.PodMetadata = &spec.Metadata{Labels: map[string]string{}, Annotations: map[string]string{}}
	for _, m := range []*spec.Metadata{defaults.PodMetadata, h.metadata} {
		if m != nil {
			maps.Copy(s.PodMetadata.Labels, m.Labels)
			maps.Copy(s.PodMetadata.Annotations, m.Annotations)
		}
	}
	for key, value := range s.PodMetadata.Labels {
		if hasTag(value) {
			s.PodMetadata.Labels[key] = sampleName
		}
	}
	return s
}
