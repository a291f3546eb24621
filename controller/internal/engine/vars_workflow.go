package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// workflowFields are the variables under "workflow." whose names are fixed.
var workflowFields = []string{
	"name", "namespace", "uid", "serviceAccountName", "mainEntrypoint", "priority", "scheduledTime",
	"duration", "status", "failures", "creationTimestamp", "creationTimestamp.s",
	"parameters", "parameters.json", "labels", "labels.json", "annotations", "annotations.json",
}

// timeLayouts maps the suffixes of workflow.creationTimestamp, mostly strftime's letters, to layouts.
var timeLayouts = map[string]string{
	"RFC3339": time.RFC3339,
	"Y":       "2006", "y": "06", "m": "01", "B": "January", "b": "Jan", "d": "02", "A": "Monday", "a": "Mon",
	"H": "15", "I": "03", "p": "PM", "M": "04", "S": "05", "L": ".000", "Z": "MST", "z": "-0700",
}

// workflowValue looks up a variable, given without its "workflow.".
func (s *scope) workflowValue(name string) (string, bool) {
	wf, workflow := s.p.wf, s.p.plan.Spec
	family, key, _ := strings.Cut(name, ".")
	switch family {
	case "parameters":
		return s.parameterValue(key)
	case "labels":
		return metadataValue(wf.Labels, key)
	case "annotations":
		return metadataValue(wf.Annotations, key)
	case "creationTimestamp":
		return timeValue(wf.CreationTimestamp.UTC(), key)
	case "outputs":
		s.volatile = true
		if artifact, ok := strings.CutPrefix(name, outputArtifactPrefix); ok {
			return s.artifactValue("workflow."+name, artifactsOf(wf.Status.Outputs), artifact)
		}
		return outputValue(wf.Status.Outputs, name)
	}
	switch name {
	case "name":
		return wf.Name, true
	case "namespace":
		return wf.Namespace, true
	case "uid":
		return string(wf.UID), true
	case "serviceAccountName":
		return s.specValue(name, workflow.ServiceAccountName), true
	case "mainEntrypoint":
		return s.specValue(name, workflow.Entrypoint), true
	case "priority":
		return strconv.Itoa(int(*cmp.Or(workflow.Priority, new(int32)))), workflow.Priority != nil
	case "scheduledTime":
		value, ok := wf.Annotations[api.AnnotationScheduledTime]
		return value, ok
	case "duration":
		s.volatile = true
		return fmt.Sprintf("%f", max(s.p.now.Sub(cmp.Or(wf.Status.StartedAt.Time, s.p.now)), 0).Seconds()), true
	case "status":
		return string(s.workflowStatus()), true
	case "failures":
		if s.volatile = true; s.inHook() {
			return s.derive(nil, name, "", func() (string, error) { return s.p.failures(), nil }), true
		}
	}
	return "", false
}

func (s *scope) workflowNames(prefix string) []string {
	var names []string
	add := func(family, key string) { names = append(names, "workflow."+family+key) }
	covers := func(family string) bool {
		return strings.HasPrefix("workflow."+family, prefix) || family != "parameters." && strings.HasPrefix(prefix, "workflow."+family)
	}
	for _, field := range workflowFields {
		add("", field)
	}
	for family, keys := range map[string]map[string]string{"creationTimestamp.": timeLayouts, "labels.": s.p.wf.Labels, "annotations.": s.p.wf.Annotations} {
		if covers(family) {
			for key := range keys {
				add(family, key)
			}
		}
	}
	for family, parameters := range map[string][]api.Parameter{"parameters.": s.p.plan.Spec.Arguments.Parameters, outputPrefix: s.p.globalOutputs()} {
		if covers(family) {
			for _, parameter := range parameters {
				add(family, parameter.Name)
			}
		}
	}
	if s.named != nil {
		names = append(names, artifactNames("workflow."+outputArtifactPrefix, artifactsOf(s.p.wf.Status.Outputs), "")...)
	}
	slices.Sort(names)
	return names
}

func metadataValue(values map[string]string, key string) (string, bool) {
	value, ok := values[key]
	if !ok && (key == "" || key == "json") {
		// The controller's own marks change from one write to the next.
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key, _ string) bool { return strings.HasPrefix(key, "oarlock.dev/") })
		return toJSON(values), true
	}
	return value, ok
}

func timeValue(t time.Time, suffix string) (string, bool) {
	if suffix == "s" {
		return strconv.FormatInt(t.Unix(), 10), true
	}
	layout, ok := timeLayouts[cmp.Or(suffix, "RFC3339")]
	return t.Format(layout), ok
}

// specValue expands a value that the author wrote in the workflow's spec. Its time and
// chance are the workflow's, so that every step sees the same.
func (s *scope) specValue(name, written string) string {
	if !strings.Contains(written, "{{") {
		return written
	}
	return s.derive(s.frame, "workflow."+name, written, func() (string, error) {
		return expr.Expand(written, expr.Env{Vars: s, Now: s.p.wf.CreationTimestamp.Time, Seed: s.p.seed("", name), Meter: &s.p.meter})
	})
}

// inHook reports whether the text is for a hook or exit handler at any level.
func (s *scope) inHook() bool {
	hooked := s.call != nil && s.call.subject != nil
	for f := s.frame; f != nil && !hooked; f = f.in {
		hooked = f.call.subject != nil
	}
	return hooked
}

// inWorkflowHook reports whether the text is for the exit handler or a hook of the workflow.
func (s *scope) inWorkflowHook() bool {
	c := s.call
	for f := s.frame; f != nil; f = f.in {
		c = f.call
	}
	return c != nil && c.subject != nil
}

// workflowStatus is the root's phase inside a workflow hook, and Running elsewhere.
func (s *scope) workflowStatus() api.Phase {
	if !s.inWorkflowHook() || s.asRunning && s.frame == nil {
		return api.Running
	}
	s.volatile = s.volatile || s.frame != nil
	root := s.p.graph.Get(s.p.entry.id)
	switch {
	case stateOf(root) != busy && s.p.Oversize() != "":
		return api.Error
	case stateOf(root) == busy || root.Phase.Unsuccessful():
		return root.Phase
	}
	return api.Succeeded
}

// failures lists the failed nodes as JSON, quoted once more as pipelines expect.
func (p *pass) failures() string {
	type failure struct {
		DisplayName  string      `json:"displayName"`
		Message      string      `json:"message"`
		TemplateName string      `json:"templateName"`
		Phase        api.Phase   `json:"phase"`
		PodName      string      `json:"podName"`
		FinishedAt   metav1.Time `json:"finishedAt"`
	}
	var failures []failure
	for _, n := range p.graph.All() {
		if n.Phase.Unsuccessful() {
			failures = append(failures, failure{n.DisplayName, n.Message, n.Template(), n.Phase, p.wf.PodName(n), n.FinishedAt})
		}
	}
	slices.SortStableFunc(failures, func(a, b failure) int { return a.FinishedAt.Compare(b.FinishedAt.Time) })
	return strconv.Quote(toJSON(failures))
}
