package reconciler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
)

// drafts holds what the engine asked for when each uncommitted pod was made, by the pod's UID. While commits fail,
// a template, a ConfigMap or another pod's result may change, and the same snapshot then gives another pod.
type drafts map[types.UID]*corev1.Pod

// refuse says why an adoptable pod is not the one that is wanted now. The zero refusal accepts it.
func (d drafts) refuse(made, wanted *corev1.Pod) refusal {
	if draft := d[made.UID]; draft == nil {
		d[made.UID] = wanted
	} else if !equality.Semantic.DeepEqual(draft, wanted) {
		// The UID makes the node's message new. So a commit follows, which abandons the pod.
		return refusal{cause: fmt.Sprintf("an outdated pod %s (%s) has yet to go", made.Name, made.UID)}
	}
	return refusal{}
}
