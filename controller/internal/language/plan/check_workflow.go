package plan

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

var podGCStrategies = []spec.GCStrategy{"", spec.OnPodCompletion, spec.OnPodSuccess, spec.OnWorkflowCompletion, spec.OnWorkflowSuccess}

// checkWorkflow checks what lies outside the templates.
func (v *validator) checkWorkflow(r recorder, name string) {
	s, l := v.plan.Spec, v.plan.layers
	if len(name) > maxObjectName {
		r.fail(newPath("metadata.name"), "name %q must not be more than %d characters long (currently %d)", name, maxObjectName, len(name))
	}
	if s.WorkflowTemplateRef != nil && len(l.own.Templates) > 0 {
		r.fail(newPath("spec.templates"), "templates cannot be used together with workflowTemplateRef")
	}
	// Merging joins the arguments of one name, so names are checked as they were written.
	// Argo allows a repeated name beside a workflowTemplateRef.
	parameters, repeated := newPath("spec.arguments.parameters"), r
	if s.WorkflowTemplateRef != nil {
		repeated = r.lax()
	}
	checkNames(r, repeated, l.own.Arguments.Parameters, parameters, isParameterName)
	origins := l.parameterOrigins()
	valuesOptional := r.purpose == Draft || r.purpose == Shared || l.damaged
	for i := range s.Arguments.Parameters {
		param := &s.Arguments.Parameters[i]
		checkArgument(r, param, cmp.Or(origins[param.Name], parameters.index(i)), valuesOptional)
	}
	v.artifacts.checkArguments(r, s.Arguments.Artifacts, l.origin("arguments").field("artifacts"), valuesOptional)
	if s.ArtifactGC != nil {
		checkGCStrategy(r, &s.ArtifactGC.GC, l.origin("artifactGC"))
	}
	for i, plugin := range s.ExecutorPlugins {
		if len(plugin.Spec.Sidecar.Container.Ports) == 0 {
			r.warn(l.origin("executorPlugins").index(i),
				"plugin templates fail if they run: plugin '%s' has no port", cmp.Or(plugin.Name, "?"))
		}
	}
	checkPodGC(r, s.PodGC, l.own.PodGC, l.origin("podGC"))
	checkLocks(r, s.Synchronization, l.origin("synchronization"))
	checkPriority(r, s.PodPriority, s.PodPriorityClassName, l.origin("podPriority"))
	checkMetrics(r.as(Warning), s.Metrics, l.origin("metrics"))
	checkPodResources(r, s.PodResources, l.origin("podResources"))
	if r.warns() {
		v.advisor.warnOfWorkflow(v.workflow)
	}
}

// checkPodGC checks the podGC that is in force. own is the one that the workflow itself sets. Both may be nil.
func checkPodGC(r recorder, gc, own *spec.PodGC, at fieldPath) {
	if gc == nil {
		return
	}
	if !slices.Contains(podGCStrategies, gc.Strategy) {
		r := r
		if own == nil || own.Strategy == "" {
			r = r.lax() // Argo looks only at the workflow's own strategy.
		}
		r.fail(at.field("strategy"), unknownStrategy, string(gc.Strategy), choices(podGCStrategies))
	}
	if _, err := metav1.LabelSelectorAsSelector(gc.LabelSelector); err != nil {
		r.fail(at.field("labelSelector"), "invalid: %s", err.Error())
	}
}

// These messages are each used for several fields.
const (
	unknownStrategy    = "unknown strategy '%s'; choose one of: %s"
	unknownRetryPolicy = "%s is not a valid RetryPolicy; choose one of: %s"
)

// choices lists the values of an enumeration, whose first value is the empty one.
func choices[T ~string](values []T) string {
	var names []string
	for _, value := range values[1:] {
		names = append(names, string(value))
	}
	return strings.Join(names, ", ")
}

func (v *validator) checkEntrypoint(r recorder) {
	s, l := v.plan.Spec, v.plan.layers
	if s.Entrypoint == "" {
		if r.purpose != Shared && !l.damaged {
			r.fail(newPath("spec"), "spec.entrypoint is required")
		}
		return
	}
	t := v.checkWorkflowCall(r, s.Entrypoint, l.origin("entrypoint"))
	if t == nil || r.purpose == Shared {
		v.enqueue(t, nil)
		return
	}
	v.enqueue(t, v.workflow.globals.entrypointInputs(t))
}

func (v *validator) checkWorkflowHooks(r recorder) {
	s, l := v.plan.Spec, v.plan.layers
	if s.OnExit != "" {
		v.enqueue(v.checkWorkflowCall(r, s.OnExit, l.origin("onExit")), nil)
	}
	v.checkHooks(r, v.workflow, s.Hooks, l.origin("hooks"))
}

// checkWorkflowCall returns the entrypoint or the exit handler, and checks that the workflow's arguments supply its
// inputs. A shared template may leave the arguments to its workflows.
func (v *validator) checkWorkflowCall(r recorder, name string, at fieldPath) *Template {
	t := v.callees.byFixedName(r, v.workflow, name, at)
	if t != nil && r.purpose != Shared && !v.plan.layers.damaged {
		checkSupplied(r, t, v.plan.Spec.Arguments, at)
	}
	return t
}
