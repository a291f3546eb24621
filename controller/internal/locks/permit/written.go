package permit

import (
	"bytes"
	"encoding/json"
	"regexp"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Written is a lock as a spec names it. Its namespace may be empty, and that and its name may hold tags.
type Written struct {
	Namespace string
	Kind      Kind
	Name      string
}

// WrittenIn returns the locks of each synchronization in some JSON, at any depth.
func WrittenIn(text []byte) (locks []Written) {
	for _, s := range synchronizationsIn(text) {
		locks = append(locks, asWritten(s)...)
	}
	return locks
}

// synchronizationKey matches in any case, as decoding does inside a step.
var synchronizationKey = regexp.MustCompile(`(?i)"synchronization"\s*:`)

// synchronizationsIn finds each synchronization in some JSON, at any depth, and decodes nothing else.
func synchronizationsIn(text []byte) (found []*spec.Synchronization) {
	for key := synchronizationKey.FindIndex(text); key != nil; key = synchronizationKey.FindIndex(text) {
		s, value := &spec.Synchronization{}, json.NewDecoder(bytes.NewReader(text[key[1]:]))
		_ = value.Decode(s) // What has the wrong type names no lock.
		found, text = append(found, s), text[key[1]+int(value.InputOffset()):]
	}
	return found
}

func asWritten(s *spec.Synchronization) (locks []Written) {
	s = s.AsLists()
	for _, mutex := range s.Mutexes {
		locks = append(locks, Written{mutex.Namespace, mutexKind(mutex), mutex.Name})
	}
	for _, semaphore := range s.Semaphores {
		if ref := semaphore.ConfigMapKeyRef; ref != nil {
			locks = append(locks, Written{semaphore.Namespace, Semaphore, ref.Name + "/" + ref.Key})
		} else if semaphore.Database != nil {
			locks = append(locks, Written{semaphore.Namespace, DatabaseSemaphore, semaphore.Database.Key})
		}
	}
	return locks[:min(len(locks), maxLocks)]
}
