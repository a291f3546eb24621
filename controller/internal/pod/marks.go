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

// marks are the annotations by which a pod is known and judged. None changes once it is set.
var marks = [...]string{
	api.AnnotationFence, api.AnnotationAdmitted, api.AnnotationNodeID, api.AnnotationNodeName,
	api.AnnotationPermits, api.AnnotationPodGCStrategy, annotationLayout,
}

// keptMarks is set in our copy alone, if that has marks which the stored pod lacks. No stored pod can have such a key.
const keptMarks = "kept marks"

// KeepMarks returns p with the marks that an earlier version of it had. It edits neither.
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

// LostMarks returns the annotations to write back to a pod that KeepMarks has made up for. For any other it is empty.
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
	// Its result or its log may be wanted too. A helper in an image volume shows only in its report.
	reports := func(c corev1.ContainerStatus) bool {
		if c.State.Terminated == nil {
			return false
		}
		report, _, _ := wire.ParseFrame(c.State.Terminated.Message)
		return report != nil
	}
	return find(p.Spec.Containers, waitName) != nil || slices.ContainsFunc(p.Status.ContainerStatuses, reports)
}
