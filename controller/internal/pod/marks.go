package pod

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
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
	reports := func(c corev1.ContainerStatus) bool { return reportIn(c.State) != nil }
	return find(p.Spec.Containers, waitName) != nil || slices.ContainsFunc(p.Status.ContainerStatuses, reports)
}

// AnnotationStoppedAt is set by the patch that stops a pod. It holds that time, in Unix seconds.
const AnnotationStoppedAt = "oarlock.dev/stopped-at"

// lateMarks are the annotations that a pod is given after its creation. By then a workflow or a webhook may have filled
// its annotations to their size limit. Such a pod gets the marks as labels, whose total size has no limit, and Trim
// reads them back.
var lateMarks = []string{api.AnnotationAdmitted, AnnotationStoppedAt}

// lateMarksSize is enough for all of them, with their values.
const lateMarksSize = 128

// HasRoomForMarks reports whether a pod's annotations can take api.AnnotationAdmitted and AnnotationStoppedAt.
func HasRoomForMarks(p *corev1.Pod) bool { return AnnotationRoom(p.Annotations) >= lateMarksSize }

// readMarksFromLabels copies such labels to the annotations of the cached copy of a pod.
func readMarksFromLabels(p *corev1.Pod) {
	for _, key := range lateMarks {
		if value, ok := p.Labels[key]; ok && p.Annotations != nil {
			p.Annotations[key] = value
		}
	}
}

// Stopped reports whether a pod has been told to stop, which is done by giving it a deadline of one second.
func Stopped(p *corev1.Pod) bool { return ptr.Deref(p.Spec.ActiveDeadlineSeconds, 0) == 1 }

// StoppedAt returns when a pod was told to stop, or zero if that is not known.
func StoppedAt(p *corev1.Pod) time.Time {
	seconds, err := strconv.ParseInt(p.Annotations[AnnotationStoppedAt], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// AnnotationRoom returns how many more bytes of annotations the API server would accept on a pod, or on any other object.
// It is negative if they are over the limit.
func AnnotationRoom(annotations map[string]string) int {
	room := validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	return room
}
