package permit

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// A Mark is api.AnnotationPermits on a workflow. It is committed before the workflow's first
// grant, so that a shard's owner knows which workflows could hold one.
type Mark struct {
	// UID tells a workflow's own record from one that it was copied with.
	UID types.UID `json:"uid"`
	// Parallelism lists the parallelism limits that apply to the workflow. It holds a permit of each if it is Admitted.
	Parallelism []Lock `json:"slots,omitempty"`
	Admitted    bool   `json:"admitted,omitempty"`
}

// MarkOf returns a workflow's own mark, if it has one.
func MarkOf(wf *metav1.ObjectMeta) (Mark, bool) {
	var mark Mark
	if text := wf.Annotations[api.AnnotationPermits]; text == "" || json.Unmarshal([]byte(text), &mark) != nil || mark.UID != wf.UID {
		return Mark{}, false
	}
	// The workflow's author can write a mark, and must not take another namespace's parallelism permits with it.
	mark.Parallelism = slices.DeleteFunc(mark.Parallelism, func(l Lock) bool {
		return l != ParallelismLock("") && l != ParallelismLock(wf.Namespace)
	})
	return mark, true
}

// String returns the annotation's value.
func (m Mark) String() string { return encode(m) }

// A Record is what a workflow says of its locks.
type Record struct {
	Mark
	// Holding has each holder's locks.
	Holding map[string][]Lock
	// Waiting names some holders of each lock that is waited for.
	Waiting map[Lock][]string
}

// RecordOf reads a workflow's record. The status counts in two cases: the workflow has its own mark, or it has no mark at all
// and holds locks that Argo's controller granted. Otherwise the record is empty, with no UID.
// The record leaves out what no spec could have asked for.
func RecordOf(wf *api.Workflow) Record {
	mark, marked := MarkOf(&wf.ObjectMeta)
	r := Record{Mark: mark, Holding: map[string][]Lock{}, Waiting: map[Lock][]string{}}
	status := wf.Status.Synchronization
	copied := !marked && wf.Annotations[api.AnnotationPermits] != ""
	if status == nil || copied {
		return r
	}
	holderNamed := holderReader(wf)
	hold := func(lock Lock, names ...string) {
		for _, name := range names {
			if holder, own := holderNamed(lock, name); own && (Permit{holder, lock}).grantable() && len(r.Holding[holder]) < maxLocks {
				r.Holding[holder] = append(r.Holding[holder], lock)
			}
		}
	}
	for _, entry := range status.Semaphore.Holding {
		hold(Lock(entry.Semaphore), entry.Holders...)
	}
	for _, entry := range status.Mutex.Holding {
		hold(mutexNamed(entry.Mutex), entry.Holder)
	}
	if !marked {
		if len(r.Holding) == 0 {
			return r
		}
		r.Mark = Mark{UID: wf.UID, Admitted: true}
	}
	for _, entry := range status.Semaphore.Waiting {
		r.Waiting[Lock(entry.Semaphore)] = entry.Holders
	}
	for _, entry := range status.Mutex.Waiting {
		r.Waiting[mutexNamed(entry.Mutex)] = strings.Fields(entry.Holder)
	}
	return r
}

// ListedIn returns the locks that a status, which may be nil, says are held or waited for, whoever wrote it.
func ListedIn(status *api.SynchronizationStatus) (locks []Lock) {
	if status == nil {
		return nil
	}
	for _, entry := range slices.Concat(status.Semaphore.Holding, status.Semaphore.Waiting) {
		locks = append(locks, Lock(entry.Semaphore))
	}
	for _, entry := range slices.Concat(status.Mutex.Holding, status.Mutex.Waiting) {
		locks = append(locks, mutexNamed(entry.Mutex))
	}
	return slices.DeleteFunc(locks, func(l Lock) bool { return !l.nameable() })
}

// mutexNamed undoes Lock.Name for a mutex.
func mutexNamed(name string) Lock {
	if namespace, kind, rest := Lock(name).Parts(); kind == DatabaseSemaphore {
		return NewLock(namespace, DatabaseMutex, rest)
	}
	return Lock(name)
}

// Held returns, sorted, every permit that the record lists.
func (r Record) Held() []Permit {
	var held []Permit
	if r.Admitted {
		held = Request{Holder: Admission, Locks: r.Parallelism}.Permits()
	}
	for holder, locks := range r.Holding {
		held = append(held, Request{Holder: holder, Locks: locks}.Permits()...)
	}
	slices.SortFunc(held, Compare)
	return slices.Compact(held)
}

// Status returns the record as the named workflow's status.synchronization, which leaves out parallelism.
func (r Record) Status(namespace, name string) *api.SynchronizationStatus {
	if len(r.Holding)+len(r.Waiting) == 0 {
		return nil
	}
	holding := map[Lock][]string{}
	for _, p := range r.Held() {
		if !p.Lock.IsParallelism() {
			holding[p.Lock] = append(holding[p.Lock], HolderName(namespace, name, p.Holder))
		}
	}
	var status api.SynchronizationStatus
	status.Semaphore.Holding, status.Mutex.Holding = entries(holding)
	status.Semaphore.Waiting, status.Mutex.Waiting = entries(r.Waiting)
	return &status
}

func entries(holders map[Lock][]string) (semaphores []api.SemaphoreHolding, mutexes []api.MutexHolding) {
	for _, lock := range slices.Sorted(maps.Keys(holders)) {
		if !lock.IsMutex() {
			semaphores = append(semaphores, api.SemaphoreHolding{Semaphore: lock.Name(), Holders: holders[lock]})
			continue
		}
		mutex := api.MutexHolding{Mutex: lock.Name()}
		if len(holders[lock]) > 0 {
			mutex.Holder = holders[lock][0]
		}
		mutexes = append(mutexes, mutex)
	}
	return semaphores, mutexes
}

// OnPod returns the permits that a pod runs under. Parallelism permits belong to workflows, and are never among them.
func OnPod(pod *metav1.ObjectMeta) []Permit {
	var permits []Permit
	if text := pod.Annotations[api.AnnotationPermits]; text == "" || json.Unmarshal([]byte(text), &permits) != nil {
		return nil
	}
	return slices.DeleteFunc(permits, func(p Permit) bool { return !p.grantable() })
}

// SetOnPod records the permits that a pod runs under, in place of whatever its author wrote there.
func SetOnPod(pod *metav1.ObjectMeta, permits []Permit) {
	delete(pod.Annotations, api.AnnotationPermits)
	if len(permits) > 0 {
		metav1.SetMetaDataAnnotation(pod, api.AnnotationPermits, encode(permits))
	}
}

func encode[T Mark | []Permit](value T) string {
	text, _ := json.Marshal(value) // Neither type holds anything that could fail.
	return string(text)
}
