package e2e

import (
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// fromTemplate runs a workflow that is labelled as made from a template, and waits so many seconds in its second step.
func fromTemplate(ns *rig.Namespace, template, settings, seconds string) invariants.Workflow {
	wf := ns.Object("", settings, steps("first", "wait"), "{name: first, suspend: {duration: '0'}}", "{name: wait, suspend: {duration: '"+seconds+"'}}")
	wf.SetGenerateName("w-")
	wf.SetLabels(map[string]string{api.LabelWorkflowTemplate: template})
	return ns.AwaitEnd(ns.Create(wf))
}

func secondsTaken(wf invariants.Workflow) int64 {
	return wf.Status.FinishedAt.Unix() - wf.Status.StartedAt.Unix()
}

func TestDurationsAreEstimatedFromTheLastSuccess(t *testing.T) {
	ns := sideBySide(t)
	first := fromTemplate(ns, "t", "", "1")
	// A replica's watch may have yet to bring it.
	var next invariants.Workflow
	rig.Await(t, "an estimate", func() bool { next = fromTemplate(ns, "t", "", "1"); return next.Status.EstimatedDuration > 0 })
	if first.Status.EstimatedDuration != 0 || next.Node("wait").EstimatedDuration == 0 {
		t.Errorf("the first run's estimate is %d, and a later step's %d", first.Status.EstimatedDuration, next.Node("wait").EstimatedDuration)
	}
	if other := fromTemplate(ns, "other", "", "0"); other.Status.EstimatedDuration != 0 {
		t.Errorf("another template's workflow is estimated at %d s", other.Status.EstimatedDuration)
	}
}
