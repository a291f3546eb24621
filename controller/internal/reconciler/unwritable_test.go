package reconciler

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/refusal"
	"oarlock.dev/oarlock/controller/internal/store"
)

var errDenied = apierrors.NewBadRequest(`admission webhook "w" denied the request: no`)

func deny(func() error) error { return errDenied }

func TestANewOwnerThatCannotStampStopsWhatIsTerminated(t *testing.T) {
	w := submit(t)
	w.claim().work()
	w.bind("a")
	o := w.claim()
	w.patch(`{"spec": {"suspend": true}}`)
	o.faults["commit"] = deny
	_ = o.seeWorkflow().reconcile()
	o.wrote("commit")

	w.patch(`{"spec": {"shutdown": "Terminate"}}`)
	o.faults["commit"] = deny
	_ = o.seeWorkflow().reconcile()
	o.wrote("commit stop")
	if !fence.HasResultFinalizer(w.pod("a")) {
		t.Error("the pod lost its finalizer before its result was committed")
	}
}

func TestAShutdownThatWasWithdrawnStopsNothing(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patch(`{"spec": {"activeDeadlineSeconds": 0}}`)
	o.seeWorkflow().seePods()
	w.patch(`{"spec": {"activeDeadlineSeconds": null}}`)
	o.faults["commit"], o.writes = lose, nil
	_ = o.reconcile()
	o.wrote("commit")
}

func TestAPodThatWasDeletedForAShutdownEndsWithTheShutdownsMessage(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	// The owner has yet to hear that the pod is scheduled, so it deletes it.
	w.bind("a")
	w.patch(`{"spec": {"shutdown": "Terminate"}}`)
	o.faults["commit"], o.writes = deny, nil
	_ = o.seeWorkflow().reconcile()
	o.wrote("commit delete label")
	w.patchPod("a", `{"status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 143}}}]}}`, "status")
	if o.work(); w.firstNode().Phase != api.Failed || !strings.Contains(w.firstNode().Message, "Terminate") {
		t.Errorf("the node is %s: %s", w.firstNode().Phase, w.firstNode().Message)
	}
}

// listener is an Environment that keeps the Events of refused writes.
type listener struct {
	*world
	told []string
}

func (l *listener) Publish(_ store.Key, events []Event) {
	for _, e := range events {
		if e.Reason == api.ReasonWriteRefused {
			l.told = append(l.told, e.Message)
		}
	}
}

// persist reconciles each time when it is due, for a minute, while a kind of write is refused. It returns what the user was told.
func (o *owner) persist(kind string) []string {
	l := &listener{world: o.world}
	o.reconciler.Env = l
	o.seeWorkflow().seePods()
	for end := o.skew + time.Minute; o.skew < end && len(o.writes) < 40; {
		o.faults[kind] = deny
		next := must(o.reconciler.Reconcile(o.Context(), o.key))
		if next.IsZero() {
			break
		}
		o.skew += max(time.Millisecond, next.Sub(o.Now()))
	}
	return l.told
}

func TestARefusalIsToldThoughEveryOtherRequestIsLost(t *testing.T) {
	o := submit(t).claim()
	l := &listener{world: o.world}
	o.reconciler.Env = l
	for _, fault := range []func(func() error) error{deny, lose, deny} {
		o.faults["commit"] = fault
		must(o.seeWorkflow().seePods().reconciler.Reconcile(o.Context(), o.key))
		o.skew += refusal.GracePeriod
	}
	if len(l.told) != 1 {
		t.Errorf("the user was told %q", l.told)
	}
}

// fullDatabase takes no nodes, and gives none.
type fullDatabase struct{ store.Offloads }

func (fullDatabase) SaveNodes(context.Context, store.Key, []byte) (string, error) {
	return "", errors.New("the disk is full")
}

func (fullDatabase) LoadNodes(context.Context, store.Key, string) ([]byte, error) {
	return nil, errors.New("it is shutting down")
}

func TestAWorkflowWhoseNodesCannotBeReadSaysSoAndCanBeTerminated(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.work()
	o.bind("a")
	o.cfg.Persistence, o.reconciler.Offloads, o.writes = &config.Persistence{NodeStatusOffLoad: true}, fullDatabase{}, nil
	o.patch(`{"spec": {"shutdown": "Terminate"}, "status": {"nodes": null, "offloadNodeStatusVersion": "1"}}`)
	if told := o.persist("commit"); len(told) != 1 || told[0] != "Cannot write the workflow: reading offloaded nodes: it is shutting down" {
		t.Errorf("the user was told %q", told)
	}
	if o.writes[0] != "stop" {
		t.Errorf("the writes were %v", o.writes)
	}
}

func TestADatabaseThatRefusesTheNodesIsNamed(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.cfg.Persistence, o.cfg.Upkeep.AlwaysOffload = &config.Persistence{NodeStatusOffLoad: true}, true
	o.reconciler.Offloads = fullDatabase{}
	if told := o.persist("commit"); len(told) != 1 || told[0] != "Cannot write the workflow: offloading nodes: the disk is full" {
		t.Errorf("the user was told %q", told)
	}
}

func TestAPodThatEndsWhileACommitHangsIsNotStopped(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patch(`{"spec": {"shutdown": "Terminate"}}`)
	o.writes, o.faults["commit"] = nil, func(func() error) error {
		w.patchPod("a", `{"status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 7}}}]}}`, "status")
		o.seePods()
		return context.DeadlineExceeded
	}
	_ = o.seeWorkflow().seePods().reconcile()
	o.wrote("commit")
	if o.work(); !strings.Contains(w.firstNode().Message, "exit code 7") {
		t.Errorf("the node says %q", w.firstNode().Message)
	}
}

func TestAnUnwritableWorkflowIsTriedOnlyWhenDueOrEdited(t *testing.T) {
	o := submit(t).claim()
	try := func() int {
		o.writes, o.faults["commit"] = nil, deny
		_ = o.seeWorkflow().reconcile()
		return len(o.writes)
	}
	for range 12 {
		o.skew += retryBackoff.Max
		try()
	}
	// The clock stands still from here on, however slow the machine is.
	o.reconciler.Env = stoppedClock{o.world, o.Now().Add(retryBackoff.Max)}
	if first, second := try(), try(); first == 0 || second > 0 {
		t.Errorf("the try that was due made %d writes, and one right after it %d", first, second)
	}
	o.patch(`{"spec": {"shutdown": "Terminate"}}`)
	if try() == 0 {
		t.Error("a terminate had to wait")
	}
}

func TestARefusedFinalizerRemovalIsToldAndBacksOffWhileTheWorkflowRuns(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.work()
	o.exit("a", 0)
	o.writes = nil
	if told := o.persist("complete"); len(told) != 1 || !strings.HasPrefix(told[0], "Cannot release pod") || len(o.writes) > 30 {
		t.Errorf("after %d writes the user was told %q", len(o.writes), told)
	}
}
