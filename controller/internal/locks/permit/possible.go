package permit

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// The holders of a permit that stands for more than one. Only [Possible] returns them.
const (
	// AnyNode stands for all of a lock's permits.
	AnyNode = "/any"
	// AnyName stands for all permits of every lock whose name starts with the given one.
	AnyName = "/any-name"
)

// synchronizationKey matches in any case, as decoding does inside a step.
var synchronizationKey = regexp.MustCompile(`(?i)"synchronization"\s*:`)

// Possible returns, sorted, the permits that a workflow could be granted next, going by its text alone.
//
// A name with a tag, such as gpu-{{item}}, stands for every lock whose name starts with gpu-. That holds only in the
// workflow's own namespace, since a workflow could otherwise hold up all the locks of another. Elsewhere such a lock
// counts only if the workflow's status says that it waits for it.
func Possible(wf *api.Workflow) []Permit {
	record := RecordOf(wf)
	possible := Request{Admission, record.Parallelism}.Permits()
	var written struct {
		Synchronization  spec.Synchronization `json:"synchronization"`
		Templates        json.RawMessage      `json:"templates"`
		TemplateDefaults json.RawMessage      `json:"templateDefaults"`
	}
	_ = json.Unmarshal(runningSpec(wf), &written) // A spec that cannot be read is granted nothing.
	waiter := AnyNode
	if written.Synchronization.AsLists().Asks() && record.Holding[Workflow] == nil {
		waiter = Workflow // No node begins before the workflow has its own locks.
		possible = append(possible, namedIn(&written.Synchronization, Workflow, wf.Namespace)...)
	}
	for lock := range record.Waiting {
		if lock.nameable() {
			possible = append(possible, Permit{waiter, lock})
		}
	}
	for _, templates := range append(slices.Collect(maps.Values(wf.Status.StoredTemplates)), written.Templates, written.TemplateDefaults) {
		for _, s := range synchronizationsIn(templates) {
			possible = append(possible, namedIn(s, AnyNode, wf.Namespace)...)
		}
	}
	slices.SortFunc(possible, Compare)
	return slices.Compact(possible)
}

// synchronizationsIn finds each synchronization in some JSON, at any depth, and decodes nothing else.
func synchronizationsIn(text []byte) (found []*spec.Synchronization) {
	for key := synchronizationKey.FindIndex(text); key != nil; key = synchronizationKey.FindIndex(text) {
		s, value := &spec.Synchronization{}, json.NewDecoder(bytes.NewReader(text[key[1]:]))
		_ = value.Decode(s) // What has the wrong type names no lock.
		found, text = append(found, s), text[key[1]+int(value.InputOffset()):]
	}
	return found
}

// namedIn returns a holder's permits of a synchronization whose tags are not expanded.
func namedIn(s *spec.Synchronization, holder, ownNamespace string) (permits []Permit) {
	for _, lock := range asWritten(s) {
		namespace, kind, name := lock.Parts()
		if namespace == "" || strings.Contains(namespace, "{{") {
			namespace = ownNamespace
		}
		switch start, _, hasTag := strings.Cut(name, "{{"); {
		case !hasTag:
			permits = append(permits, Permit{holder, NewLock(namespace, kind, name)})
		case namespace == ownNamespace:
			permits = append(permits, Permit{AnyName, NewLock(namespace, kind, start)})
		}
	}
	return slices.DeleteFunc(permits, func(p Permit) bool { return p.Holder != AnyName && !p.Lock.nameable() })
}

// asWritten returns the locks of a synchronization with their tags, and with no namespace unless they name one.
func asWritten(s *spec.Synchronization) (locks []Lock) {
	s = s.AsLists()
	for _, mutex := range s.Mutexes {
		kind := Mutex
		if mutex.Database {
			kind = DatabaseMutex
		}
		locks = append(locks, NewLock(mutex.Namespace, kind, mutex.Name))
	}
	for _, semaphore := range s.Semaphores {
		if ref := semaphore.ConfigMapKeyRef; ref != nil {
			locks = append(locks, NewLock(semaphore.Namespace, Semaphore, ref.Name+"/"+ref.Key))
		} else if semaphore.Database != nil {
			locks = append(locks, NewLock(semaphore.Namespace, DatabaseSemaphore, semaphore.Database.Key))
		}
	}
	return locks[:min(len(locks), maxLocks)]
}

// ReservedFor is statustext.ReservedFor.
func ReservedFor(lock Lock, message string) (namespace, name string, ok bool) {
	return statustext.ReservedFor(lock.Name(), message)
}
