// Package marks tells from a workflow's metadata which controller it belongs to while namespaces are split with Argo.
// The replicas, the mover and the filter all go by it, so no workflow is both controllers'.
//
// Only in a namespace that is Returning does the workflow itself matter. There it is one of three things:
//
//   - Oarlock's, if it has [Begun].
//   - Argo's, once the mover has marked it as [Returned].
//   - Nobody's, until then. It is new or retried, and waits for the mover.
package marks

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/internal/split"
)

const (
	// AnnotationReturned has the value of [ReturnMark].
	AnnotationReturned = "oarlock.dev/returned"
	// AnnotationWaiting says why neither controller has been given the workflow. Only people read it.
	AnnotationWaiting = "oarlock.dev/waiting"
)

// Stamped reports whether Oarlock has written this very workflow, and has not handed it back.
func Stamped(wf *metav1.ObjectMeta) bool {
	return fence.HasOwnStamp(wf) && fence.StampOf(wf).Lease != fence.HandedBack
}

// Begun reports whether the workflow's present run is one that Oarlock has written. A retry is a new run.
func Begun(wf *metav1.ObjectMeta) bool {
	_, ended := wf.Annotations[api.AnnotationFinished]
	return Stamped(wf) && (!ended || wf.Labels[api.LabelCompleted] == "true")
}

// ReturnMark holds for one workflow and one return, so that neither a copy nor a later return inherits it.
func ReturnMark(wf *metav1.ObjectMeta, side split.Side) string {
	return fmt.Sprintf("%s/%d", wf.UID, side.Return)
}

// Returned reports whether the mover has given the workflow to Argo.
func Returned(wf *metav1.ObjectMeta, side split.Side) bool {
	return wf.Annotations[AnnotationReturned] == ReturnMark(wf, side)
}

// OarlockRuns reports whether Oarlock is to run a workflow, and to look after its pods.
func OarlockRuns(sides split.Sides, wf *metav1.ObjectMeta) bool {
	side := sides.Of(wf.Namespace)
	return side.Phase == split.Oarlock || side.Phase == split.Returning && Begun(wf) && !Returned(wf, side)
}

// ArgoSees reports whether a workflow is Argo's. Oarlock cleans up after every other one.
func ArgoSees(sides split.Sides, wf *metav1.ObjectMeta) bool {
	side := sides.Of(wf.Namespace)
	return side.Phase == split.Argo || side.Phase == split.Returning && Returned(wf, side)
}

// Fresh reports whether a workflow is new or has been retried. Argo gives a retried one no completed label until it ends.
func Fresh(wf *metav1.ObjectMeta) bool { return wf.Labels[api.LabelCompleted] == "" }

// Waiting returns why a workflow has been given to neither controller, or "". The annotation outlives the wait, so it
// counts only until a controller has run the workflow.
func Waiting(wf *metav1.ObjectMeta) string {
	if !Fresh(wf) {
		return ""
	}
	return wf.Annotations[AnnotationWaiting]
}
