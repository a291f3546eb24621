package refusal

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
	"oarlock.dev/oarlock/controller/internal/statustext"
)

var errDenied = apierrors.NewBadRequest(`admission webhook "w" denied the request: no`)

func TestARefusalIsToldOnceItLastsAndThenSeldom(t *testing.T) {
	var l Log
	start := time.Now()
	var told []string
	for second := range 700 {
		version := map[bool]string{true: "1", false: "2"}[second < 100]
		l.Add(Write{Kind: statustext.CannotWriteWorkflow, Version: version}, errDenied)
		// These come and go, or are nothing that a user could mend.
		if second%2 == 0 {
			l.Add(Write{Kind: statustext.CannotStopPod, Pod: &corev1.Pod{}}, errDenied)
		}
		l.Add(Write{Kind: statustext.CannotCompletePod, Pod: &corev1.Pod{}}, io.ErrUnexpectedEOF)
		l.Add(Write{Kind: statustext.CannotDeletePod, Pod: &corev1.Pod{}}, apierrors.NewConflict(schema.GroupResource{}, "p", errors.New("changed")))
		events, _ := l.EndReconcile(nil, start.Add(time.Duration(second)*time.Second))
		for _, e := range events {
			told = append(told, fmt.Sprint(second, " s, version ", e.Event().Annotations[api.AnnotationRefusedVersion]))
		}
	}
	if got, want := strings.Join(told, "; "), "2 s, version 1; 100 s, version 2"; got != want {
		t.Errorf("told at %s, want %s", got, want)
	}
	l.Add(Write{Kind: statustext.CannotWriteWorkflow, Version: "2"}, errDenied)
	if events, _ := l.EndReconcile(nil, start.Add(100*time.Second+RepeatAfter)); len(events) != 1 {
		t.Error("it was not repeated before its Event could expire")
	}
}

func TestATimeoutDoesNotHideTheRefusalsOwnWords(t *testing.T) {
	var l Log
	var told []string
	start, pod := time.Now(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p"}}
	for i, err := range []error{context.DeadlineExceeded, context.DeadlineExceeded, errDenied, context.DeadlineExceeded, errDenied} {
		l.Add(Write{Kind: statustext.CannotUngatePod, Pod: pod}, err)
		events, _ := l.EndReconcile(nil, start.Add(time.Duration(i)*GracePeriod))
		for _, e := range events {
			told = append(told, e.Event().Message)
		}
	}
	if len(told) != 2 || !strings.HasSuffix(told[1], errDenied.Error()) || l.UngateError("p") != errDenied.Error() {
		t.Errorf("the Events say %q, and the node %q", told, l.UngateError("p"))
	}
}

func TestOneEventStandsForAllRefusedPods(t *testing.T) {
	var l Log
	var events []Write
	start := time.Now()
	for _, now := range []time.Time{start, start.Add(GracePeriod)} {
		for i := range 500 {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i), UID: types.UID(fmt.Sprint(i))}}
			l.Add(Write{Kind: statustext.CannotUngatePod, Pod: pod}, apierrors.NewBadRequest(strings.Repeat("é", maxCause)))
		}
		events, _ = l.EndReconcile(nil, now)
	}
	if len(events) != 1 || !strings.HasPrefix(events[0].Event().Message, "Cannot start pod p0: éé") || len(events[0].Event().Message) > 2*maxCause || len(l.ungates) != 500 {
		t.Errorf("%d pods have a cause, and the Events are %v", len(l.ungates), events)
	}
}
