package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

const atOnce = "ttlStrategy: {secondsAfterCompletion: 0}"

func expectExisting(t *testing.T, ns *rig.Namespace, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := ns.WorkflowAPI.Get(t.Context(), name, metav1.GetOptions{})
		rig.Check(t, err)
	}
}

func TestTimeToLive(t *testing.T) {
	ns := sideBySide(t)
	kept := ns.Submit("kept", "ttlStrategy: {secondsAfterFailure: 0}", instant)
	ns.Expect(kept, api.Succeeded)

	wf := awaitDeletion(ns, ns.Submit("brief", "ttlStrategy: {secondsAfterSuccess: 2}", rig.Shell("main", "true")))
	if lived := wf.Deleted.Sub(wf.Status.FinishedAt.Time); wf.Status.Phase != api.Succeeded || lived < 2*time.Second {
		t.Errorf("it was deleted %s after it ended as %s", lived, wf.Status.Phase)
	}
	restored := ns.Object("restored", atOnce, instant)
	restored.SetLabels(map[string]string{api.LabelCompleted: "true"})
	restored.Object["status"] = map[string]any{"phase": "Failed", "finishedAt": "2020-01-01T00:00:00Z"}
	awaitDeletion(ns, ns.Create(restored))

	expectExisting(t, ns, kept)
	_, err := ns.WorkflowAPI.Patch(t.Context(), kept, types.MergePatchType, []byte(`{"spec":{"ttlStrategy":{"secondsAfterSuccess":0}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	awaitDeletion(ns, kept)
}

func TestRetentionCountsAcrossShards(t *testing.T) {
	cluster.Fleet(t)
	ns := cluster.Namespace(t)
	t.Cleanup(func() { setConfig(t, nil) })
	ns.Expect(ns.Submit("failed", "activeDeadlineSeconds: 0", instant), api.Failed)
	for i := range 8 {
		ns.Expect(ns.Submit(fmt.Sprint("w", i), "", instant), api.Succeeded)
		if i == 4 {
			setConfig(t, map[string]string{"retentionPolicy": "{completed: 2, failed: 1}"})
		}
	}
	for i := range 6 {
		awaitDeletion(ns, fmt.Sprint("w", i))
	}
	expectExisting(t, ns, "failed", "w6", "w7")
}
