package reconciler

import "testing"

func TestAPodThatArgoNeverWroteDownIsStoppedByATerminate(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.bind("a")
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	w.claim().work()
	if p := w.pod("a"); p != nil && p.Spec.ActiveDeadlineSeconds == nil && p.DeletionTimestamp == nil {
		t.Errorf("the workflow is %s, and its pod runs on", w.workflow().Status.Phase)
	}
}
