package permit

import "oarlock.dev/oarlock/controller/internal/statustext"

// ReservedFor is statustext.ReservedFor.
func ReservedFor(lock Lock, message string) (namespace, name string, ok bool) {
	return statustext.ReservedFor(lock.Name(), message)
}
