package permit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// Limits on what one workflow or template may ask for. Both are written into each of its pods.
const (
	maxLocks      = 32
	maxNameLength = 512
)

// A Lock is anything with a limited number of permits. Its form is NAMESPACE/KIND/NAME.
type Lock string

// Kind says where a lock's limit comes from.
type Kind string

// The kinds of lock. A Semaphore's name is CONFIGMAP/KEY, and a Parallelism has none.
const (
	Mutex             Kind = "Mutex"
	Semaphore         Kind = "ConfigMap"
	DatabaseMutex     Kind = "DatabaseMutex"
	DatabaseSemaphore Kind = "Database"
	Parallelism       Kind = "Parallelism"
)

// NewLock returns the lock of that name.
func NewLock(namespace string, kind Kind, name string) Lock {
	return Lock(namespace + "/" + string(kind) + "/" + name)
}

// ParallelismLock returns the limit on a namespace's workflows or, with no namespace, on all.
func ParallelismLock(namespace string) Lock { return NewLock(namespace, Parallelism, "") }

// Parts undoes NewLock.
func (l Lock) Parts() (namespace string, kind Kind, name string) {
	namespace, rest, _ := strings.Cut(string(l), "/")
	middle, name, _ := strings.Cut(rest, "/")
	return namespace, Kind(middle), name
}

// Kind returns the lock's kind.
func (l Lock) Kind() Kind {
	_, kind, _ := l.Parts()
	return kind
}

// IsParallelism reports whether the lock is a limit on workflows, which none of them asks for by name.
func (l Lock) IsParallelism() bool { return l.Kind() == Parallelism }

// IsMutex reports whether the lock's limit is always 1.
func (l Lock) IsMutex() bool { return l.Kind() == Mutex || l.Kind() == DatabaseMutex }

// InDatabase reports whether other installations may share the lock.
func (l Lock) InDatabase() bool { return l.Kind() == DatabaseSemaphore || l.Kind() == DatabaseMutex }

// nameable reports whether a synchronization could name the lock. A record that lists any other is forged.
func (l Lock) nameable() bool {
	namespace, kind, name := l.Parts()
	checked, err := checkedLock(namespace, "", kind, name)
	return err == nil && checked == l && namespace != "" && (l.IsMutex() || kind == Semaphore || kind == DatabaseSemaphore)
}

// Name is what people know the lock by. It is Argo's, which does not tell a database mutex from a semaphore.
func (l Lock) Name() string {
	switch namespace, kind, name := l.Parts(); {
	case kind == DatabaseMutex:
		return string(NewLock(namespace, DatabaseSemaphore, name))
	case kind == Parallelism && namespace == "":
		return "parallelism"
	case kind == Parallelism:
		return namespace + "/namespaceParallelism"
	}
	return string(l)
}

// Row is the name of a database lock in Argo's tables.
func (l Lock) Row() string {
	namespace, kind, name := l.Parts()
	if kind == DatabaseMutex {
		return "mtx/" + namespace + "/" + name
	}
	return "sem/" + namespace + "/" + name
}

// LockOfRow undoes Row.
func LockOfRow(row string) (_ Lock, ok bool) {
	prefix, rest, _ := strings.Cut(row, "/")
	namespace, name, named := strings.Cut(rest, "/")
	kind, known := map[string]Kind{"mtx": DatabaseMutex, "sem": DatabaseSemaphore}[prefix]
	return NewLock(namespace, kind, name), named && known
}

// Locks returns, sorted, the locks that a workflow in the given namespace means by s, whose tags are expanded.
func Locks(s *spec.Synchronization, namespace string) ([]Lock, error) {
	if n := len(s.Semaphores) + len(s.Mutexes); n > maxLocks {
		return nil, fmt.Errorf("it lists %d locks, and the limit is %d", n, maxLocks)
	}
	var locks []Lock
	for i, semaphore := range s.Semaphores {
		lock, err := semaphoreLock(semaphore, namespace)
		if err != nil {
			return nil, fmt.Errorf("semaphores[%d]: %w", i, err)
		}
		locks = append(locks, lock)
	}
	for i, mutex := range s.Mutexes {
		lock, err := checkedLock(mutex.Namespace, namespace, mutexKind(mutex), mutex.Name)
		if err != nil {
			return nil, fmt.Errorf("mutexes[%d]: %w", i, err)
		}
		locks = append(locks, lock)
	}
	slices.Sort(locks)
	for i := 1; i < len(locks); i++ {
		if locks[i] == locks[i-1] {
			return nil, fmt.Errorf("duplicate synchronization item found: %s", locks[i].Name())
		}
	}
	return locks, nil
}

func mutexKind(m spec.Mutex) Kind {
	if m.Database {
		return DatabaseMutex
	}
	return Mutex
}

func semaphoreLock(s spec.Semaphore, fallback string) (Lock, error) {
	ref := s.ConfigMapKeyRef
	switch {
	case (ref == nil) == (s.Database == nil):
		return "", errors.New("give exactly one of configMapKeyRef and database")
	case ref == nil:
		return checkedLock(s.Namespace, fallback, DatabaseSemaphore, s.Database.Key)
	case len(content.IsDNS1123Subdomain(ref.Name)) > 0:
		return "", fmt.Errorf("configMapKeyRef.name %.64q is not the name of a ConfigMap", ref.Name)
	case ref.Key == "" || strings.Contains(ref.Key, "/"):
		return "", fmt.Errorf("configMapKeyRef.key %.64q is not a key of a ConfigMap", ref.Key)
	}
	return checkedLock(s.Namespace, fallback, Semaphore, ref.Name+"/"+ref.Key)
}

func checkedLock(namespace, fallback string, kind Kind, name string) (Lock, error) {
	switch {
	case namespace == "":
		namespace = fallback
	case strings.Contains(namespace, "/") || len(namespace) > content.DNS1123LabelMaxLength:
		return "", fmt.Errorf("%.64q is not the name of a namespace", namespace)
	}
	switch {
	case name == "":
		return "", errors.New("the lock has no name")
	case len(name) > maxNameLength:
		return "", fmt.Errorf("the lock's name has %d bytes, and the limit is %d", len(name), maxNameLength)
	}
	// JSON would change any other bytes, and the lock would then go by two names.
	return Lock(strings.ToValidUTF8(string(NewLock(namespace, kind, name)), "\uFFFD")), nil
}
