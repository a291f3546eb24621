package lockuse

import (
	"cmp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// A Use says that an object holds a lock, waits for it or may yet ask for it.
type Use struct {
	Lock permit.Lock
	// Prefix says that the name has a tag, and so stands for every lock that starts as Lock does.
	Prefix bool
	// User is KIND/NAMESPACE/NAME.
	User string
	// Namespace is the user's.
	Namespace string
}

// Home returns the lock's namespace.
func (u Use) Home() string {
	home, _, _ := u.Lock.Parts()
	return home
}

// Overlaps reports whether the two may be uses of the same lock.
func (u Use) Overlaps(other Use) bool { return u.covers(other.Lock) || other.covers(u.Lock) }

func (u Use) covers(lock permit.Lock) bool {
	return u.Lock == lock || u.Prefix && strings.HasPrefix(string(lock), string(u.Lock))
}

// Name returns the lock as users see it, with * after a prefix.
func (u Use) Name() string {
	if u.Prefix {
		return u.Lock.Name() + "*"
	}
	return u.Lock.Name()
}

// Crossing returns the uses whose user and home are on different sides, sorted by lock and then by user.
func Crossing(uses []Use, adopted func(namespace string) bool) []Use {
	var crossing []Use
	for _, u := range uses {
		if adopted(u.Namespace) != adopted(u.Home()) {
			crossing = append(crossing, u)
		}
	}
	return sorted(crossing)
}

// sorted orders uses in place, and drops repeats.
func sorted(uses []Use) []Use {
	slices.SortFunc(uses, func(a, b Use) int {
		if order := cmp.Compare(a.Lock, b.Lock); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.User, b.User))
	})
	return slices.Compact(uses)
}

// Withheld says why Argo is not given a workflow with a use whose home is Oarlock's.
func Withheld(u Use) string {
	return "it names lock " + u.Name() + ", which Oarlock grants: adopt namespace " + u.Namespace + " too, or return namespace " + u.Home()
}
