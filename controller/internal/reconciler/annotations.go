package reconciler

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
)

// annotationReserve is more than all our annotations take, apart from api.AnnotationStarting.
const annotationReserve = 1 << 10

// uidSize is what one pod takes in api.AnnotationStarting.
const uidSize = len("00000000-0000-0000-0000-000000000000,")

// Nothing depends on optionalAnnotations. A finished workflow can also do without the rest of ours, the last most reluctantly.
var (
	optionalAnnotations = append(tracing.Annotations(), api.AnnotationReplica)
	endingAnnotations   = slices.Concat(optionalAnnotations, []string{api.AnnotationRestored, api.AnnotationCheckpoint, api.AnnotationStarting, api.AnnotationFence, api.AnnotationFinished})
)

// annotationRoom returns how many more bytes of annotations the API server would accept.
func annotationRoom(annotations map[string]string) int {
	room := validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	return room
}

// startingLimit returns how many pods of a workflow may be uncommitted or listed at once.
func startingLimit(wf *api.Workflow) int {
	room := annotationRoom(wf.Annotations) + len(wf.Annotations[api.AnnotationStarting]) - annotationReserve
	return min(max(1, room/uidSize), maxStarting)
}

// fitAnnotations removes as many of our annotations as it must and may, and fails if that is not enough.
func fitAnnotations(wf *api.Workflow) error {
	spare := optionalAnnotations
	if finished(wf) {
		spare = endingAnnotations
	}
	for _, key := range spare {
		if annotationRoom(wf.Annotations) >= 0 {
			return nil
		}
		delete(wf.Annotations, key)
	}
	if over := -annotationRoom(wf.Annotations); over > 0 {
		return fmt.Errorf("metadata.annotations: with the controller's own, they would be %d bytes over Kubernetes' limit of %d. "+
			"Leave %d bytes free; `kubectl create` does not add the copy of the workflow that `kubectl apply` does", over, validation.TotalAnnotationSizeLimitB, annotationReserve)
	}
	return nil
}
