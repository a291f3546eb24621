package reconciler

import (
	"errors"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestARetryDoesNotInheritARefusalWhoseCommitWentUnanswered(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.faults["create"] = func(func() error) error { return apierrors.NewBadRequest("no such pod is allowed") }
	o.faults["commit"] = func(send func() error) error { return errors.Join(send(), io.ErrUnexpectedEOF) }
	_ = o.pass() // What matters is what it stored.
	if !finished(w.workflow()) {
		t.Fatalf("the refusal did not end the workflow: %+v", w.firstNode())
	}

	w.patch(`{"metadata":{"labels":{"workflows.argoproj.io/completed":null}},"status":{"phase":null,"message":null,"finishedAt":null,"nodes":null}}`)
	w.skew += time.Second
	if o.work(); len(w.admitted) != 1 {
		t.Errorf("%d pods were let run, and the node is %+v", len(w.admitted), w.firstNode())
	}
}
