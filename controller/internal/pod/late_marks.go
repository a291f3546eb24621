package pod

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
)

// AnnotationStoppedAt is set by the patch that stops a pod. It holds that time, in Unix seconds.
const AnnotationStoppedAt = "oarlock.dev/stopped-at"

// lateMarks are the annotations that a pod is given after its creation. By then a workflow or a webhook may have filled
// its annotations to their size limit. Such a pod gets the marks as labels, whose total size has no limit, and Trim
// reads them back.
var lateMarks = []string{api.AnnotationAdmitted, AnnotationStoppedAt}

// lateMarksSize is enough for all of them, with their values.
const lateMarksSize = 128

// HasRoomForMarks reports whether a pod's annotations can take api.AnnotationAdmitted and AnnotationStoppedAt.
func HasRoomForMarks(p *corev1.Pod) bool {
	size := lateMarksSize
	for key, value := range p.Annotations {
		size += len(key) + len(value)
	}
	return size <= apivalidation.TotalAnnotationSizeLimitB
}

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
