package reconciler

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// refusalPatience is how long a write must have been refused before its user is told.
	refusalPatience = 2 * time.Second
	// A refusal that changes is told again after retellAfter, and one that does not after repeatAfter, since Events expire.
	retellAfter = 5 * time.Second
	repeatAfter = 10 * time.Minute
	// maxCause bounds a refusal's words, which may be repeated in every node.
	maxCause = 1024
)

// write is a kind of write, in the words that start the Event of its refusal.
type write string

const (
	writeWorkflow write = "Cannot write the workflow"
	ungatePod     write = "Cannot start pod"
	stopPod       write = "Cannot stop pod"
	releasePod    write = "Cannot release pod"
	deletePod     write = "Cannot delete pod"
	updatePod     write = "Cannot update pod"
)

var writeKinds = [...]write{writeWorkflow, ungatePod, stopPod, releasePod, deletePod, updatePod}

func (s settlement) kind() write {
	switch {
	case s.change.Ungate:
		return ungatePod
	case s.change.Stop:
		return stopPod
	case s.deletion != keep:
		return deletePod
	case s.change.Release:
		return releasePod
	}
	return updatePod
}

// refusedWrite is one write that the API server turned down, or did not answer in time.
type refusedWrite struct {
	kind  write
	cause string
	// denied says that the cause is admission's own words, and not a timeout or the like.
	denied bool
	// version is that of the workflow that could not be written, and pod is set for any other kind.
	version string
	pod     *corev1.Pod
}

// saysMoreThan reports whether w has the refusal's own words, and what was shown does not.
func (w refusedWrite) saysMoreThan(shown refusedWrite) bool { return w.denied && !shown.denied }

func (w refusedWrite) event() Event {
	e := Event{Event: engine.Event{Type: corev1.EventTypeWarning, Reason: api.ReasonWriteRefused}}
	if w.pod == nil {
		e.Message = fmt.Sprintf("%s: %s", w.kind, w.cause)
		e.Annotations = map[string]string{api.AnnotationRefusedVersion: w.version}
		return e
	}
	e.Message, e.PodName, e.PodUID = fmt.Sprintf("%s %s: %s", w.kind, w.pod.Name, w.cause), w.pod.Name, w.pod.UID
	e.Annotations = map[string]string{api.AnnotationRefusedPod: string(w.pod.UID)}
	return e
}

// refusalLog follows one workflow's refused writes from pass to pass, and says when to tell its user.
// One pod stands for all that meet the same kind of refusal.
type refusalLog struct {
	// latest holds those of the pass in progress.
	latest  []refusedWrite
	lasting map[write]*lastingRefusal
	// ungates holds the first refusal of each pod that is still behind its gate.
	ungates map[types.UID]refusedWrite
}

type lastingRefusal struct {
	since, toldAt time.Time
	told          refusedWrite
	// version is the workflow's at the last try, and nextTry is when the next is due.
	version store.Version
	nextTry time.Time
}

// backOff makes a workflow that is known to be unwritable wait for its next try. Its own
// tries at its locks, or its pods' news, would otherwise bring one pass after another.
func (l *refusalLog) backOff(version store.Version, until time.Time) {
	if r := l.lasting[writeWorkflow]; r != nil && !r.toldAt.IsZero() {
		r.version, r.nextTry = version, until
	}
}

// retryAt returns the end of that wait, or zero if there is none. A client's write ends it.
func (l *refusalLog) retryAt(version store.Version) time.Time {
	if r := l.lasting[writeWorkflow]; r != nil && r.version == version {
		return r.nextTry
	}
	return time.Time{}
}

// add notes how a write to the API server went.
func (l *refusalLog) add(w refusedWrite, err error) {
	if store.Obstructed(err) {
		l.note(w, err)
	}
}

func (l *refusalLog) note(w refusedWrite, err error) {
	if w.cause, w.denied = store.Cause(err), store.Denied(err); len(w.cause) > maxCause {
		w.cause = strings.ToValidUTF8(w.cause[:maxCause], "") + "..."
	}
	l.latest = append(l.latest, w)
}

// ended notes that a write of the given kind has landed.
func (l *refusalLog) ended(kind write) { delete(l.lasting, kind) }

// refused reports whether the pass in progress has met a refusal of the given kind.
func (l *refusalLog) refused(kind write) bool {
	_, ok := l.first(kind)
	return ok
}

func (l *refusalLog) first(kind write) (refusedWrite, bool) {
	for _, w := range l.latest {
		if w.kind == kind {
			return w, true
		}
	}
	return refusedWrite{}, false
}

// endPass returns the Events that are due, and when the first of the others will be, or zero.
func (l *refusalLog) endPass(now time.Time) (events []Event, next time.Time) {
	if len(l.latest)+len(l.lasting) == 0 {
		return nil, next
	}
	lasting := map[write]*lastingRefusal{}
	for _, kind := range writeKinds {
		w, ok := l.first(kind)
		if !ok {
			continue
		}
		r := l.lasting[kind]
		if r == nil {
			r = &lastingRefusal{since: now}
		}
		lasting[kind] = r
		if due := r.due(w); !now.Before(due) {
			events, r.told, r.toldAt = append(events, w.event()), w, now
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	ungates := map[types.UID]refusedWrite{}
	for _, w := range l.latest {
		if w.kind == ungatePod {
			ungates[w.pod.UID] = w
			if first, ok := l.ungates[w.pod.UID]; ok && !w.saysMoreThan(first) {
				// Words that differ each time would cost a commit each time.
				ungates[w.pod.UID] = first
			}
		}
	}
	*l = refusalLog{lasting: lasting, ungates: ungates}
	return events, next
}

func (r *lastingRefusal) due(w refusedWrite) time.Time {
	switch {
	case r.toldAt.IsZero():
		return r.since.Add(refusalPatience)
	case w.saysMoreThan(r.told):
		return r.toldAt
	case w.version != r.told.version, w.pod != nil && w.pod.UID != r.told.pod.UID:
		return r.toldAt.Add(retellAfter)
	}
	return r.toldAt.Add(repeatAfter)
}
