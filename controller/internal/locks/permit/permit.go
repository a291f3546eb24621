package permit

import (
	"cmp"
	"strings"
)

// The holders that are not nodes. Any other holder is a node's ID.
const (
	// Workflow holds the locks of spec.synchronization.
	Workflow = ""
	// Admission holds a workflow's parallelism permits.
	Admission = "/admission"
)

// A Permit is one hold on one lock, by some part of a workflow.
type Permit struct {
	Holder string `json:"holder"`
	Lock   Lock   `json:"lock"`
}

// maxHolderLength is that of a node's ID, which names a pod.
const maxHolderLength = 253

// grantable reports whether a synchronization could have been granted the permit.
func (p Permit) grantable() bool {
	return p.Lock.nameable() && len(p.Holder) <= maxHolderLength && !strings.Contains(p.Holder, "/")
}

// Compare orders permits by lock, then by holder.
func Compare(a, b Permit) int {
	return cmp.Or(cmp.Compare(a.Lock, b.Lock), cmp.Compare(a.Holder, b.Holder))
}

// HolderName returns a holder's name as Argo writes it: NAMESPACE/WORKFLOW, followed by /NODE-ID for a node.
func HolderName(namespace, workflow, holder string) string {
	if holder == Workflow || holder == Admission {
		return namespace + "/" + workflow
	}
	return namespace + "/" + workflow + "/" + holder
}

// A Request asks for one permit of each of some locks, all or none. The locks are sorted.
type Request struct {
	Holder string
	Locks  []Lock
	// Within lists the workflow's nodes that keep their own permits until this holder has ended. It is for finding deadlocks.
	Within []string
}

// Permits returns what the request would hold if it were granted.
func (r Request) Permits() []Permit {
	permits := make([]Permit, len(r.Locks))
	for i, lock := range r.Locks {
		permits[i] = Permit{r.Holder, lock}
	}
	return permits
}

// SetKey returns a text that is equal for equal lists of locks.
func SetKey(locks []Lock) string {
	if len(locks) == 1 {
		return string(locks[0])
	}
	var key strings.Builder
	for _, lock := range locks {
		key.WriteString(string(lock))
		key.WriteByte(0xff) // It is in no name, since those are UTF-8.
	}
	return key.String()
}

// A Verdict answers a Request. The zero value means that the request waits as it did before.
type Verdict struct {
	Granted bool
	// Lock is the one that has no permit to give, and Limit is that lock's limit.
	Lock  Lock
	Limit int
	// Holders names some holders of each lock that was asked for.
	Holders map[Lock][]string
	// Obstacle is what keeps it waiting, if that is not other holders. If it is Permanent,
	// someone has to act.
	Obstacle  string
	Permanent bool
}

// A Rank is a workflow's place in every queue.
type Rank struct {
	Priority int32
	// Created is in Unix seconds, which is all that Kubernetes keeps.
	Created         int64
	Namespace, Name string
}

// Compare is negative if r is served before other.
func (r Rank) Compare(other Rank) int {
	if order := cmp.Or(cmp.Compare(other.Priority, r.Priority), cmp.Compare(r.Created, other.Created)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
