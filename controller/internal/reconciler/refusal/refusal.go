// Package refusal follows the writes that the API server refuses for one workflow, and says when to tell its user.
//
// For example, a webhook denies every commit from 12:00:00 on. Each reconcile adds the refusal to the workflow's [Log].
// The first reconcile that ends after 12:00:02 is handed it back, to send as an Event, and so is one every ten minutes.
// The first reconcile that does not meet the refusal ends it. `oarlock why` reads those Events.
package refusal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// GracePeriod is how long a write must have been refused before the user is told.
	GracePeriod = 2 * time.Second
	// retellAfter is how soon the user is told again if it is another version or pod that is refused.
	retellAfter = 5 * time.Second
	// RepeatAfter is how soon the user is told again of the same refusal, since Events expire.
	RepeatAfter = 10 * time.Minute
	// maxCause bounds a refusal's words, which may be repeated in every node.
	maxCause = 1024
)

// Kinds lists the kinds of write in the order in which they are told.
var Kinds = [...]statustext.RefusedWrite{
	statustext.CannotWriteWorkflow, statustext.CannotUngatePod, statustext.CannotStopPod,
	statustext.CannotCompletePod, statustext.CannotDeletePod, statustext.CannotUpdatePod,
}

// KindOf names a pod action by the part of it that matters most to a user.
func KindOf(a fence.Action) statustext.RefusedWrite {
	switch {
	case a.Change.Ungate:
		return statustext.CannotUngatePod
	case a.Change.Stop:
		return statustext.CannotStopPod
	case a.Delete != fence.Keep:
		return statustext.CannotDeletePod
	case a.Change.Complete:
		return statustext.CannotCompletePod
	}
	return statustext.CannotUpdatePod
}

// A Write is one that the API server turned down, or did not answer in time.
type Write struct {
	Kind statustext.RefusedWrite
	// Version is the resourceVersion of a Workflow that could not be written. Pod is set for any other kind.
	Version string
	Pod     *corev1.Pod

	cause string
	// denied says that the cause is admission's own words, and not a timeout or the like.
	denied bool
}

// saysMoreThan reports whether w has admission's own words, and what was shown before does not.
func (w Write) saysMoreThan(shown Write) bool { return w.denied && !shown.denied }

// Event returns what the user is told.
func (w Write) Event() engine.Event {
	e := engine.Event{Type: corev1.EventTypeWarning, Reason: api.ReasonWriteRefused}
	if w.Pod == nil {
		e.Message = fmt.Sprintf("%s: %s", w.Kind, w.cause)
		e.Annotations = map[string]string{api.AnnotationRefusedVersion: w.Version}
		return e
	}
	e.Message = fmt.Sprintf("%s %s: %s", w.Kind, w.Pod.Name, w.cause)
	e.Annotations = map[string]string{api.AnnotationRefusedPod: string(w.Pod.UID)}
	return e
}

// A Log follows one workflow's refused writes from reconcile to reconcile. One pod stands for all that meet the same
// kind of refusal. The zero value is an empty log.
type Log struct {
	// latest holds the refusals of the reconcile in progress.
	latest  []Write
	lasting map[statustext.RefusedWrite]*lasting
	// ungates holds the first refusal of each pod that is still behind its gate.
	ungates map[types.UID]Write
}

// lasting is a kind of refusal that every reconcile has met since some time.
type lasting struct {
	since, toldAt time.Time
	told          Write
	// version is the workflow's at the last try, and nextTry is when the next is due.
	version store.Version
	nextTry time.Time
}

// Add takes the result of a write to the API server, and keeps it if the user should hear of it.
func (l *Log) Add(w Write, err error) {
	if store.Obstructed(err) {
		l.AddAny(w, err)
	}
}

// AddAny is Add for an error that the user should hear of whatever it is, such as a database's.
func (l *Log) AddAny(w Write, err error) {
	w.cause, w.denied = store.Cause(err), store.Denied(err)
	if len(w.cause) > maxCause {
		w.cause = strings.ToValidUTF8(w.cause[:maxCause], "") + "..."
	}
	l.latest = append(l.latest, w)
}

// Landed notes that a write of the given kind has succeeded.
func (l *Log) Landed(kind statustext.RefusedWrite) { delete(l.lasting, kind) }

// Met reports whether the reconcile in progress has met a refusal of the given kind.
func (l *Log) Met(kind statustext.RefusedWrite) bool { return l.first(kind) >= 0 }

func (l *Log) first(kind statustext.RefusedWrite) int {
	return slices.IndexFunc(l.latest, func(w Write) bool { return w.Kind == kind })
}

// UngateError says why a pod could not be ungated in the last reconcile, or is empty.
func (l *Log) UngateError(pod types.UID) string { return l.ungates[pod].cause }

// BackOff makes a workflow wait for its next try, if its user has been told that it cannot be written. Its own tries at
// its locks, or its pods' events, would otherwise bring one reconcile after another.
func (l *Log) BackOff(version store.Version, until time.Time) {
	if r := l.lasting[statustext.CannotWriteWorkflow]; r != nil && !r.toldAt.IsZero() {
		r.version, r.nextTry = version, until
	}
}

// RetryAt returns the end of that wait, or zero if there is none. A new version of the workflow ends it.
func (l *Log) RetryAt(version store.Version) time.Time {
	if r := l.lasting[statustext.CannotWriteWorkflow]; r != nil && r.version == version {
		return r.nextTry
	}
	return time.Time{}
}

// EndReconcile takes the reconcile's error, if it had one. It returns the refusals that are to be told now, and when
// the first of the others will be due, or zero.
func (l *Log) EndReconcile(failure error, now time.Time) (tell []Write, next time.Time) {
	// A reconcile that failed for another cause, such as a lost request, does not show that a refusal has ended.
	if len(l.latest) == 0 && (failure != nil || len(l.lasting) == 0) {
		return nil, next
	}
	after := Log{lasting: map[statustext.RefusedWrite]*lasting{}, ungates: map[types.UID]Write{}}
	for _, kind := range Kinds {
		if !l.Met(kind) {
			continue
		}
		w, r := l.latest[l.first(kind)], cmp.Or(l.lasting[kind], &lasting{since: now})
		after.lasting[kind] = r
		if due := r.due(w); !now.Before(due) {
			tell = append(tell, w)
			r.told, r.toldAt = w, now
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	for _, w := range l.latest {
		if w.Kind != statustext.CannotUngatePod {
			continue
		}
		// The cause goes into the node's message, so words that differ each time would cost a commit each time.
		if first, ok := l.ungates[w.Pod.UID]; ok && !w.saysMoreThan(first) {
			w = first
		}
		after.ungates[w.Pod.UID] = w
	}
	*l = after
	return tell, next
}

// due returns when to tell the user of w.
func (r *lasting) due(w Write) time.Time {
	switch {
	case r.toldAt.IsZero():
		return r.since.Add(GracePeriod)
	case w.saysMoreThan(r.told):
		return r.toldAt
	case w.Version != r.told.Version, w.Pod != nil && w.Pod.UID != r.told.Pod.UID:
		return r.toldAt.Add(retellAfter)
	}
	return r.toldAt.Add(RepeatAfter)
}
