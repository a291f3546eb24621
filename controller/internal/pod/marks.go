package pod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// marks are the annotations by which the controller recognizes and assesses a pod. None changes once it is set, unless
// another party overwrites the pod's metadata.
var marks = [...]string{
	api.AnnotationFence, api.AnnotationAdmitted, api.AnnotationNodeID, api.AnnotationNodeName,
	api.AnnotationPermits, api.AnnotationPodGCStrategy, annotationLayout,
}

// keptMarks is set in the cached copy of a pod if that has marks which the stored pod has lost. It is not a valid key,
// so no stored pod can have it.
const keptMarks = "kept marks"

// KeepMarks returns p with any marks restored that an earlier version of it had. It edits neither.
func KeepMarks(before, p *corev1.Pod) *corev1.Pod {
	kept := p
	for _, key := range marks {
		value := before.Annotations[key]
		// A late reply may predate the patch that set a mark, which is no loss.
		if value == "" || p.Annotations[key] == value || key == api.AnnotationAdmitted && api.Gated(p) {
			continue
		}
		if kept == p {
			kept = new(*p)
			kept.Annotations = maps.Clone(p.Annotations)
			metav1.SetMetaDataAnnotation(&kept.ObjectMeta, keptMarks, "true")
		}
		kept.Annotations[key] = value
	}
	return kept
}

// LostMarks returns the annotations to write back to a pod whose marks KeepMarks has restored, and nil for any other
// pod.
func LostMarks(p *corev1.Pod) map[string]*string {
	if p.Annotations[keptMarks] == "" {
		return nil
	}
	lost := map[string]*string{}
	for _, key := range marks {
		if value := p.Annotations[key]; value != "" {
			lost[key] = &value
		}
	}
	return lost
}

// NeedsMarks reports whether Assess could misjudge a pod of the given template that has lost its marks.
func NeedsMarks(t *spec.Template, p *corev1.Pod) bool {
	if t.CallsOut() || isTrue(t.Daemon) || t.ContainerSet != nil || len(t.Sidecars)+len(t.Outputs.Parameters)+len(t.Outputs.Artifacts) > 0 {
		return true
	}
	// The step may also have a result or a log to report. That shows in a wait container or, if there is none, only in
	// the report itself.
	reports := func(c corev1.ContainerStatus) bool {
		if c.State.Terminated == nil {
			return false
		}
		report, _, _ := wire.ParseFrame(c.State.Terminated.Message)
		return report != nil
	}
	return find(p.Spec.Containers, waitName) != nil || slices.ContainsFunc(p.Status.ContainerStatuses, reports)
}
