package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// checkWorkflow checks what lies outside the templates.
func (v *validator) checkWorkflow(wf *api.Workflow) {
	s, l := v.plan.Spec, v.plan.layers
	if len(wf.Name) > maxObjectName {
		v.fail(place{path: "metadata.name"}, "name %q must not be more than %d characters long (currently %d)", wf.Name, maxObjectName, len(wf.Name))
	}
	if s.WorkflowTemplateRef != nil && len(l.own.Templates) > 0 {
		v.fail(place{path: "spec.templates"}, "templates cannot be used together with workflowTemplateRef")
	}

	// Merging joins arguments of one name, so names are checked as they were written.
	repeated := v.kind
	if s.WorkflowTemplateRef != nil {
		repeated = v.unchecked()
	}
	v.checkNames(l.own.Arguments.Parameters, place{path: "spec.arguments.parameters"}, false, repeated)
	origins := l.parameterOrigins()
	for i := range s.Arguments.Parameters {
		param := &s.Arguments.Parameters[i]
		at, ok := origins[param.Name]
		if !ok {
			at = place{path: "spec.arguments.parameters"}.index(i)
		}
		v.checkArgument(param, at, v.purpose == Draft || v.purpose == Shared || l.damaged)
	}

	v.checkStorage()
	if gc := s.PodGC; gc != nil {
		at := l.origin("podGC")
		strategies := []spec.GCStrategy{"", spec.OnPodCompletion, spec.OnPodSuccess, spec.OnWorkflowCompletion, spec.OnWorkflowSuccess}
		if !slices.Contains(strategies, gc.Strategy) {
			// Argo looks only at the workflow's own.
			kind := v.kind
			if l.own.PodGC == nil || l.own.PodGC.Strategy == "" {
				kind = v.unchecked()
			}
			v.add(kind, at.field("strategy"), "unknown strategy '%s'; choose one of: %s", string(gc.Strategy), choices(strategies))
		}
		if _, err := metav1.LabelSelectorAsSelector(gc.LabelSelector); err != nil {
			v.fail(at.field("labelSelector"), "invalid: %s", err.Error())
		}
	}
	if s.Synchronization != nil {
		v.checkLocks(s.Synchronization, l.origin("synchronization"), v.kind)
	}
	if s.PodPriority != nil {
		v.checkPriority(*s.PodPriority, s.PodPriorityClassName, l.origin("podPriority"))
	}
	if s.Metrics != nil {
		v.checkMetrics(s.Metrics, l.origin("metrics"), v.warn)
	}
	if s.PodResources != nil {
		v.checkPodResources(s.PodResources, l.origin("podResources"))
	}
	if v.warns() {
		v.warnOfWorkflow()
	}
}

// choices lists the values of an enumeration, less the empty one.
func choices[T ~string](values []T) string {
	var names []string
	for _, value := range values {
		if value != "" {
			names = append(names, string(value))
		}
	}
	return strings.Join(names, ", ")
}

func (v *validator) checkEntrypoint() {
	s := v.plan.Spec
	if s.Entrypoint == "" {
		if v.purpose != Shared && !v.plan.layers.damaged {
			v.fail(place{path: "spec"}, "spec.entrypoint is required")
		}
		return
	}
	at := v.plan.layers.origin("entrypoint")
	t := v.namedCallee(nil, s.Entrypoint, at)
	if t == nil {
		return
	}
	if v.purpose == Shared {
		v.reach(t, nil)
		return
	}
	if !v.plan.layers.damaged {
		v.checkSupplied(t, s.Arguments, at, Invalid)
	}
	inputs := expr.Map{}
	for _, param := range t.Inputs.Parameters {
		value, given := v.globals.values["workflow.parameters."+param.Name]
		switch {
		case given:
			inputs["inputs.parameters."+param.Name] = value
		case v.globals.parameters[param.Name]:
		case param.Value != nil:
			inputs["inputs.parameters."+param.Name] = string(*param.Value)
		case param.Default != nil:
			inputs["inputs.parameters."+param.Name] = string(*param.Default)
		}
	}
	v.reach(t, inputs)
}

func (v *validator) checkWorkflowHooks() {
	s, l := v.plan.Spec, v.plan.layers
	if s.OnExit != "" {
		at := l.origin("onExit")
		if t := v.namedCallee(nil, s.OnExit, at); t != nil {
			if v.purpose != Shared && !l.damaged {
				v.checkSupplied(t, s.Arguments, at, Invalid)
			}
			v.reach(t, nil)
		}
	}
	if len(s.Hooks) > 0 {
		v.checkHooks(nil, s.Hooks, l.origin("hooks"))
	}
}

// checkPodResources holds pod-level resources to what Kubernetes allows there, which
// would otherwise be found out only halfway through the workflow.
func (v *validator) checkPodResources(r *corev1.ResourceRequirements, at place) {
	if len(r.Claims) > 0 {
		v.fail(at.field("claims"), "claims is not supported for pod-level resources")
	}
	check := func(list corev1.ResourceList, at place) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
				v.fail(at.key(string(name)), "%q is not a valid pod-level resource; use cpu, memory or hugepages-*", string(name))
			}
		}
	}
	check(r.Limits, at.field("limits"))
	check(r.Requests, at.field("requests"))
}
