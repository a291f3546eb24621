package reconciler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

var errDenied = apierrors.NewBadRequest(`admission webhook "w" denied the request: no`)

func TestARefusalIsToldOnceItLastsAndThenSeldom(t *testing.T) {
	var l refusalLog
	start := time.Now()
	var told []string
	for second := range 700 {
		version := map[bool]string{true: "1", false: "2"}[second < 100]
		l.add(refusedWrite{kind: writeWorkflow, version: version}, errDenied)
		// These come and go, or are nothing that a user could mend.
		if second%2 == 0 {
			l.add(refusedWrite{kind: stopPod, pod: &corev1.Pod{}}, errDenied)
		}
		l.add(refusedWrite{kind: releasePod, pod: &corev1.Pod{}}, io.ErrUnexpectedEOF)
		l.add(refusedWrite{kind: deletePod, pod: &corev1.Pod{}}, apierrors.NewConflict(schema.GroupResource{}, "p", errors.New("changed")))
		events, _ := l.endPass(start.Add(time.Duration(second) * time.Second))
		for _, e := range events {
			told = append(told, fmt.Sprint(second, " s, version ", e.Annotations[api.AnnotationRefusedVersion]))
		}
	}
	if got, want := strings.Join(told, "; "), "2 s, version 1; 100 s, version 2"; got != want {
		t.Errorf("told at %s, want %s", got, want)
	}
	l.add(refusedWrite{kind: writeWorkflow, version: "2"}, errDenied)
	if events, _ := l.endPass(start.Add(100*time.Second + repeatAfter)); len(events) != 1 {
		t.Error("it was not repeated before its Event could expire")
	}
}

func TestATimeoutDoesNotHideTheRefusalsOwnWords(t *testing.T) {
	var l refusalLog
	var told []string
	start, pod := time.Now(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p"}}
	for i, err := range []error{context.DeadlineExceeded, context.DeadlineExceeded, errDenied, context.DeadlineExceeded, errDenied} {
		l.add(refusedWrite{kind: ungatePod, pod: pod}, err)
		events, _ := l.endPass(start.Add(time.Duration(i) * refusalPatience))
		for _, e := range events {
			told = append(told, e.Message)
		}
	}
	if len(told) != 2 || !strings.HasSuffix(told[1], errDenied.Error()) || l.ungates["p"].cause != errDenied.Error() {
		t.Errorf("the Events say %q, and the node %q", told, l.ungates["p"].cause)
	}
}

func TestOneEventStandsForAllRefusedPods(t *testing.T) {
	var l refusalLog
	var events []Event
	start := time.Now()
	for _, now := range []time.Time{start, start.Add(refusalPatience)} {
		for i := range 500 {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i), UID: types.UID(fmt.Sprint(i))}}
			l.add(refusedWrite{kind: ungatePod, pod: pod}, apierrors.NewBadRequest(strings.Repeat("é", maxCause)))
		}
		events, _ = l.endPass(now)
	}
	if len(events) != 1 || !strings.HasPrefix(events[0].Message, "Cannot start pod p0: éé") || len(events[0].Message) > 2*maxCause || len(l.ungates) != 500 {
		t.Errorf("%d pods have a cause, and the Events are %v", len(l.ungates), events)
	}
}

func deny(func() error) error { return errDenied }

func TestANewOwnerThatCannotStampStopsWhatIsTerminated(t *testing.T) {
	w := submit(t)
	w.claim().work()
	w.bind("a")
	o := w.claim()
	w.patch(`{"spec": {"suspend": true}}`)
	o.faults["commit"] = deny
	_ = o.seeWorkflow().pass()
	o.wrote("commit")

	w.patch(`{"spec": {"shutdown": "Terminate"}}`)
	o.faults["commit"] = deny
	_ = o.seeWorkflow().pass()
	o.wrote("commit stop")
	if !held(w.pod("a")) {
		t.Error("the pod was released before its result was committed")
	}
}

func TestAHaltThatWasWithdrawnStopsNothing(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patch(`{"spec": {"activeDeadlineSeconds": 0}}`)
	o.seeWorkflow().seePods()
	w.patch(`{"spec": {"activeDeadlineSeconds": null}}`)
	o.faults["commit"], o.writes = lose, nil
	_ = o.pass()
	o.wrote("commit")
}

func TestAPodThatWasDeletedForAHaltEndsWithTheHaltsMessage(t *testing.T) {
	w := submit(t)
	o := w.claim()
	o.work()
	// The owner has yet to hear that the pod has a host, so it deletes it.
	w.bind("a")
	w.patch(`{"spec": {"shutdown": "Terminate"}}`)
	o.faults["commit"], o.writes = deny, nil
	_ = o.seeWorkflow().pass()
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

// persist makes each pass when it is due, for a minute, while a kind of write is refused. It returns what the user was told.
func (o *owner) persist(kind string) []string {
	l := &listener{world: o.world}
	o.operator.Env = l
	o.seeWorkflow().seePods()
	for end := o.skew + time.Minute; o.skew < end && len(o.writes) < 40; {
		o.faults[kind] = deny
		next := must(o.operator.Reconcile(o.Context(), o.key))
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
	o.operator.Env = l
	for _, fault := range []func(func() error) error{deny, lose, deny} {
		o.faults["commit"] = fault
		must(o.seeWorkflow().seePods().operator.Reconcile(o.Context(), o.key))
		o.skew += refusalPatience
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
	o.cfg.Persistence, o.operator.Offloads, o.writes = &config.Persistence{NodeStatusOffLoad: true}, fullDatabase{}, nil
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
	o.operator.Offloads = fullDatabase{}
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
	_ = o.seeWorkflow().seePods().pass()
	o.wrote("commit")
	if o.work(); !strings.Contains(w.firstNode().Message, "exit code 7") {
		t.Errorf("the node says %q", w.firstNode().Message)
	}
}

func TestAnUnwritableWorkflowIsTriedOnlyWhenDueOrEdited(t *testing.T) {
	o := submit(t).claim()
	try := func() int {
		o.writes, o.faults["commit"] = nil, deny
		_ = o.seeWorkflow().pass()
		return len(o.writes)
	}
	for range 12 {
		o.skew += retryBackoff.Max
		try()
	}
	// The clock stands still from here on, however slow the machine is.
	o.operator.Env = stoppedClock{o.world, o.Now().Add(retryBackoff.Max)}
	if first, second := try(), try(); first == 0 || second > 0 {
		t.Errorf("the try that was due made %d writes, and one right after it %d", first, second)
	}
	o.patch(`{"spec": {"shutdown": "Terminate"}}`)
	if try() == 0 {
		t.Error("a terminate had to wait")
	}
}
