package host

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestTheFirstCommitOfAScheduledWorkflowRemovesItsHold(t *testing.T) {
	const name = "nightly-1000000000"
	b := newRig(t)
	b.intercept = func(r *http.Request) error {
		// This is how the CronWorkflow's owner would remove the hold.
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/workflows/"+name) {
			return http.ErrNotSupported
		}
		return nil
	}
	b.create("CronWorkflow", "nightly", "", `"spec": {"schedules": ["@daily"], "suspend": true, "workflowSpec": {`+instantSpec+"}}")
	parent := b.get(store.CronWorkflows, "nightly").Key()
	b.create("Workflow", name, fmt.Sprintf(`, "labels": {%q: "nightly", %q: %q}`, api.LabelCronWorkflow, api.LabelHeld, parent.UID),
		`"spec": {`+instantSpec+"}")
	listed := fmt.Appendf(nil, `{"active": [{"name": %q, "uid": %q}]}`, name, b.get(store.Workflows, name).UID)
	_, err := b.kube.Patch(b.Context(), store.CronWorkflows, parent, store.Change{Status: json.RawMessage(listed)})
	b.check(err)

	b.work(b.start(func(*Options) {}), 0)
	b.awaitPhase(name, api.Succeeded)
	if wf := b.get(store.Workflows, name); wf.Labels[api.LabelHeld] != "" {
		t.Errorf("it ran with its hold: %s", wf.JSON)
	}
}
