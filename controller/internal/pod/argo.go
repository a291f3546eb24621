package pod

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// annotationArgoOutputs is where Argo's executor, up to 3.5, puts its outputs if it may not write a task result.
const annotationArgoOutputs = "workflows.argoproj.io/outputs"

// argoLayout is the part of a layout that only a pod of Argo's controller has.
type argoLayout struct {
	// Silent says that the step has no outputs, so a missing task result loses nothing.
	Silent bool `json:"silent,omitempty"`
	// LogsOnly says that a resource step has nothing to report but its log. Argo 3.4 stores none for it, and writes no task result.
	LogsOnly bool `json:"logsOnly,omitempty"`
}

// argoTemplate holds the fields that matter here of the template that Argo puts in a pod's ARGO_TEMPLATE.
type argoTemplate struct {
	Daemon       bool `json:"daemon"`
	ContainerSet struct {
		Containers []struct{ Name string } `json:"containers"`
	} `json:"containerSet"`
	Outputs         struct{ Parameters, Artifacts []struct{} } `json:"outputs"`
	ArchiveLocation struct{ ArchiveLogs bool }                 `json:"archiveLocation"`
	Data            *struct{}                                  `json:"data"`
	Resource        *struct{}                                  `json:"resource"`
}

// ByArgo reports whether Argo's controller made a pod.
func ByArgo(p *corev1.Pod) bool {
	if p.Annotations[api.AnnotationFence] != "" {
		return false
	}
	l, _ := layoutOf(p)
	return l.Argo != nil
}

// IsDaemon reports whether a pod runs until it is stopped.
func IsDaemon(p *corev1.Pod) bool {
	l, _ := layoutOf(p)
	return l.Daemon
}

// IsPlain reports whether a pod has no layout, so that its status says all that its node needs.
func IsPlain(p *corev1.Pod) bool { return p.Annotations[annotationLayout] == "" }

// argoVerb returns the subcommand of Argo's executor that a container runs, or "".
func argoVerb(c *corev1.Container) string {
	// In a resource or data pod, the executor wraps itself.
	command := c.Command[slices.Index(c.Command, "--")+1:]
	if len(command) < 2 || path.Base(command[0]) != "argoexec" {
		return ""
	}
	return command[1]
}

// layoutByArgo works out the layout of a pod that Argo made, from its untrimmed spec. For any other pod the layout is
// empty.
func layoutByArgo(p *corev1.Pod) (l layout) {
	if p.Annotations[api.AnnotationFence] != "" {
		return l
	}
	var wrapped []string
	for i := range p.Spec.Containers {
		switch c := &p.Spec.Containers[i]; argoVerb(c) {
		case "wait", "supervisor":
			l.Reporter, l.Followers = c.Name, []string{c.Name}
		case "resource", "data", "agent":
			l.Reporter = cmp.Or(l.Reporter, c.Name)
		default:
			wrapped = append(wrapped, c.Name)
		}
	}
	if l.Reporter == "" {
		return l
	}
	var t argoTemplate
	// A template of over 128 KiB is in a ConfigMap instead.
	known := json.Unmarshal([]byte(variable(p, "ARGO_TEMPLATE")), &t) == nil
	for _, member := range t.ContainerSet.Containers {
		l.Members = append(l.Members, member.Name)
	}
	if !known && find(p.Spec.Containers, mainName) == nil {
		l.Members = wrapped
	}
	declared := len(t.Outputs.Parameters)+len(t.Outputs.Artifacts) > 0 || t.Data != nil
	l.Daemon, l.Argo = t.Daemon, &argoLayout{
		Silent:   known && !declared && !t.ArchiveLocation.ArchiveLogs && variable(p, "ARGO_INCLUDE_SCRIPT_OUTPUT") != "true",
		LogsOnly: !declared && t.Resource != nil,
	}
	return l
}

func variable(p *corev1.Pod, name string) string {
	for c := range allContainers(&p.Spec) {
		for _, v := range c.Env {
			if v.Name == name {
				return v.Value
			}
		}
	}
	return ""
}

// keepArgoLayout stores the layout of a pod of Argo's in the cached copy, because it cannot be worked out after Trim.
func keepArgoLayout(p *corev1.Pod) {
	if l := layoutByArgo(p); l.Argo != nil {
		_ = l.storeLayout(p) // It holds nothing that could fail.
	}
}

// Reports says whether a task result may have been written by a pod. Argo's task results name no pod, so any of them is
// accepted for a pod of Argo's.
func Reports(p *corev1.Pod, report *wire.Report) bool {
	return report != nil && (report.PodUID == string(p.UID) || report.PodUID == "" && ByArgo(p))
}

// ArgoOutputs returns the outputs that Argo's executor reported, with the exit code from known. If it reported none,
// ArgoOutputs returns known. Both arguments may be nil.
func ArgoOutputs(report *wire.Report, known *api.Outputs) *api.Outputs {
	var outputs *api.Outputs
	if report == nil || json.Unmarshal(report.ArgoOutputs, &outputs) != nil || outputs == nil {
		return known
	}
	if known != nil {
		outputs.ExitCode = known.ExitCode
	}
	return outputs
}

// AnnotatedReport returns the outputs that Argo's executor left on its pod, or nil.
func AnnotatedReport(p *corev1.Pod) *wire.Report {
	outputs := json.RawMessage(p.Annotations[annotationArgoOutputs])
	switch {
	case len(outputs) == 0:
		return nil
	case json.Unmarshal(outputs, new(api.Outputs)) != nil:
		return &wire.Report{Final: true, Error: "the pod's annotation " + annotationArgoOutputs + " is damaged"}
	}
	return &wire.Report{Final: true, ArgoOutputs: outputs}
}

// assessArgoPod is Assess for a pod of Argo's.
func (v *view) assessArgoPod(report *wire.Report) Outcome {
	report = cmp.Or(AnnotatedReport(v.Pod), report)
	o, ranToEnd := v.verdict()
	// The executor is given all the time that it needs to store artifacts.
	_, ended := v.workEnded()
	if ended && !v.terminal() && v.exit(v.Reporter) == nil && (ranToEnd || v.DeletionTimestamp == nil) {
		o = Outcome{Phase: api.Running}
	} else if ranToEnd && v.exit(v.Reporter) != nil && !v.Argo.Silent {
		switch {
		case report == nil || !report.Final:
			o = Outcome{Phase: api.Running, NeedsReport: true}
		case report.Error != "" && o.Phase == api.Succeeded && !v.Argo.LogsOnly:
			o = Outcome{Phase: api.Error, Message: report.Error}
		}
	}
	o = v.describe(o, report, ranToEnd)
	if o.Phase.Finished() {
		o.Outputs = ArgoOutputs(report, o.Outputs)
	}
	return o
}
