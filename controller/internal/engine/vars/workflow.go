package vars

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
	"oarlock.dev/oarlock/controller/internal/engine/values"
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
func (s *Scope) workflowValue(name string) (string, bool) {
	wf, workflow := s.src.Workflow, s.src.Plan.Spec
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
		s.reads |= readVolatile
		if artifact, ok := strings.CutPrefix(name, outputArtifactPrefix); ok {
			return s.artifactValue("workflow."+name, values.Artifacts(wf.Status.Outputs), artifact)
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
		s.reads |= readVolatile
		return fmt.Sprintf("%f", max(s.src.Now.Sub(cmp.Or(wf.Status.StartedAt.Time, s.src.Now)), 0).Seconds()), true
	case "status":
		return string(s.workflowStatus()), true
	case "failures":
		s.reads |= readVolatile
		if s.inHook() {
			return s.derive(nil, name, "", func() (string, error) { return s.src.Failures(), nil }), true
		}
	}
	return "", false
}

func (s *Scope) workflowNames(prefix string) []string {
	wf, parameters := s.src.Workflow, s.src.Plan.Spec.Arguments.Parameters
	var names []string
	add := func(family, key string) { names = append(names, "workflow."+family+key) }
	covers := func(family string) bool {
		return strings.HasPrefix("workflow."+family, prefix) || family != "parameters." && strings.HasPrefix(prefix, "workflow."+family)
	}
	for _, field := range workflowFields {
		add("", field)
	}
	keyed := map[string]map[string]string{"creationTimestamp.": timeLayouts, "labels.": wf.Labels, "annotations.": wf.Annotations}
	for family, keys := range keyed {
		if covers(family) {
			for key := range keys {
				add(family, key)
			}
		}
	}
	listed := map[string][]api.Parameter{"parameters.": parameters, OutputPrefix: values.Parameters(wf.Status.Outputs)}
	for family, parameters := range listed {
		if covers(family) {
			for _, parameter := range parameters {
				add(family, parameter.Name)
			}
		}
	}
	if s.artifacts != nil {
		names = append(names, artifactNames("workflow."+outputArtifactPrefix, values.Artifacts(wf.Status.Outputs), "")...)
	}
	slices.Sort(names)
	return names
}

func metadataValue(all map[string]string, key string) (string, bool) {
	value, ok := all[key]
	if !ok && (key == "" || key == "json") {
		// The controller's own marks change from one write to the next.
		all = maps.Clone(all)
		maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, "oarlock.dev/") })
		return values.JSON(all), true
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
// random numbers are the workflow's, so that every step sees the same.
func (s *Scope) specValue(name, written string) string {
	if !strings.Contains(written, "{{") {
		return written
	}
	return s.derive(s.frame, "workflow."+name, written, func() (string, error) {
		env := expr.Env{Vars: s, Now: s.src.Workflow.CreationTimestamp.Time, Seed: s.src.seed("", name), Meter: s.src.Meter}
		return expr.Expand(written, env)
	})
}

// inHook reports whether the text is for a hook or exit handler at any level.
func (s *Scope) inHook() bool {
	hooked := s.isHook()
	for f := s.frame; f != nil && !hooked; f = f.In {
		hooked = f.Call.IsHook()
	}
	return hooked
}

// workflowStatus is the root's phase inside a hook or the exit handler of the workflow, and Running elsewhere.
func (s *Scope) workflowStatus() api.Phase {
	outermost := s.call
	for f := s.frame; f != nil; f = f.In {
		outermost = f.Call
	}
	if outermost == nil || !outermost.IsHook() || s.view == subjectRunning && s.frame == nil {
		return api.Running
	}
	if s.frame != nil {
		s.reads |= readVolatile
	}
	root := s.src.Graph.Get(outermost.Subject.ID)
	atRest := root.Phase.Finished() || root.Daemoned
	switch {
	case atRest && s.src.Oversize:
		return api.Error
	case !atRest || root.Phase.Unsuccessful():
		return root.Phase
	}
	return api.Succeeded
}

// Failures lists the failed nodes as JSON, quoted once more as pipelines expect.
func (src *Sources) Failures() string {
	type failure struct {
		DisplayName  string      `json:"displayName"`
		Message      string      `json:"message"`
		TemplateName string      `json:"templateName"`
		Phase        api.Phase   `json:"phase"`
		PodName      string      `json:"podName"`
		FinishedAt   metav1.Time `json:"finishedAt"`
	}
	var failures []failure
	for _, n := range src.Graph.All() {
		if n.Phase.Unsuccessful() {
			failures = append(failures, failure{n.DisplayName, n.Message, n.Template(), n.Phase, src.Workflow.PodName(n), n.FinishedAt})
		}
	}
	slices.SortStableFunc(failures, func(a, b failure) int { return a.FinishedAt.Compare(b.FinishedAt.Time) })
	return strconv.Quote(values.JSON(failures))
}
