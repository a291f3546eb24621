package plan

import (
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// checkLocks checks a synchronization. One with tags is checked when they have values.
func (v *validator) checkLocks(s *spec.Synchronization, at place, kind Kind) {
	tagged := false
	eachText(s, func(text string) { tagged = tagged || hasTag(text) })
	if _, err := permit.Locks(s, "NAMESPACE"); err != nil && !tagged {
		v.add(kind, at, "%s", err.Error())
	}
}
