package cron

import (
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// expectBlocked checks the owner's answer, and that of a new owner, who knows only what is stored.
func (o *owner) expectBlocked(want Reason) {
	o.w.Helper()
	heir := o.w.newOwner()
	heir.refusal = o.refusal
	heir.reconcile()
	heir.reconcile()
	if got, inherited := o.Blocked()[o.w.key], heir.Blocked()[o.w.key]; got != want || inherited != want {
		o.w.Fatalf("it is blocked by %q, and for a new owner by %q, want %q\n%s", got, inherited, want, o.w.cron().JSON)
	}
}

func TestAFaultInTheSpecBlocksBeforeAnyTimeIsDue(t *testing.T) {
	for _, c := range []struct {
		fields, mend string
		reason       Reason
	}{
		{"schedules: [soon]", "schedules: ['@every 1h']", SpecError},
		{"timezone: Mars/Olympus", "timezone: null", SpecError},
		{"workflowSpec: {workflowTemplateRef: {name: none}}", "suspend: true", SpecError},
		{"schedules: ['0 0 30 2 *']", "schedules: ['@every 1h']", NoDate},
		{"when: 1 +", "when: 1 == 2", SubmissionError},
		{"when: 1 == 2", "when: null", ""},
		{"stopStrategy: {expression: 'true'}", "timezone: Mars/Olympus", ""},
	} {
		t.Run(c.fields, func(t *testing.T) {
			w := newWorld(t, c.fields)
			o := w.newOwner()
			for hour := range 3 {
				o.at(hour, 0)
				o.expectBlocked(c.reason)
			}
			w.edit(c.mend)
			o.look().reconcile()
			o.expectBlocked("")
		})
	}
}

func TestARefusedWorkflowBlocksUntilOneStarts(t *testing.T) {
	w := newWorld(t, "workflowMetadata: {labels: {a: b c}}")
	o := w.newOwner()
	o.at(1, 0)
	o.expectBlocked(SubmissionError)
	w.edit("workflowMetadata: null")
	o.at(2, 0)
	o.expectBlocked("")
}

func TestAFailingWebhookBlocks(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.refusal = apierrors.NewServiceUnavailable("the API server is everybody's trouble")
	o.at(1, 0)
	o.at(1, time.Second)
	o.expectBlocked("")
	o.refusal = apierrors.NewInternalError(errors.New("failed calling webhook"))
	o.at(1, 2*time.Second)
	o.expectBlocked(WriteRefused)
	o.refusal = nil
	o.at(1, 3*time.Second)
	o.expectBlocked("")
}

func TestOnlyRepeatedMissesBlock(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.at(1, maxBacklog)
	o.expectBlocked("")
	o.at(2, maxBacklog)
	o.expectBlocked(Missed)
	o.at(3, 0)
	o.expectBlocked("")
}

func TestForbidBlocksOnceARunTakesUnusuallyLong(t *testing.T) {
	w := newWorld(t, "concurrencyPolicy: Forbid")
	o := w.newOwner()
	o.at(1, 0)
	o.at(2, 0)
	o.at(2, minForbidden-time.Second)
	o.expectBlocked("")
	o.at(3, 0)
	o.expectBlocked(Forbidden)
	o.at(4, 0)
	w.finish(1, api.Succeeded)
	o.at(4, time.Minute)
	o.expectBlocked("")

	// The skips from 2 to 4 have shown that two hours are usual.
	for hour := 5; hour < 10; hour++ {
		o.at(hour, 0)
		o.expectBlocked("")
	}
	o.at(10, 0)
	o.expectBlocked(Forbidden)
}

func TestACronWorkflowThatVanishesIsForgotten(t *testing.T) {
	w := newWorld(t, "workflowSpec: {workflowTemplateRef: {name: none}}")
	o := w.newOwner()
	o.reconcile()
	template := types.NamespacedName{Namespace: w.key.Namespace, Name: "none"}
	if woken := o.Cache.TemplateChanged(template); !slices.Equal(woken, []store.Key{w.key}) || len(o.Blocked()) != 1 {
		t.Fatalf("its template wakes %v, and %v are blocked", woken, o.Blocked())
	}
	for _, key := range o.Cache.CronsListed(nil, versionOf(w.cron())) {
		o.Reconcile(t.Context(), key)
	}
	if len(o.Blocked())+len(o.Cache.uses.byCron)+len(o.Cache.uses.byTemplate) > 0 {
		t.Errorf("%v are blocked, and the cache has %v", o.Blocked(), o.Cache.uses)
	}
}
