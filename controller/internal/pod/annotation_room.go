package pod

import "k8s.io/apimachinery/pkg/api/validation"

// AnnotationRoom returns how many more bytes of annotations the API server would accept on a pod, or on any other object.
// It is negative if they are over the limit.
func AnnotationRoom(annotations map[string]string) int {
	room := validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	return room
}
