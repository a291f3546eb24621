package preview

import (
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/migrate/lockuse"
	"oarlock.dev/oarlock/internal/checkup"
	"oarlock.dev/oarlock/internal/split"
)

// judgeLocks names each lock that would lie across the split once some namespaces have moved. With none, it names each
// that could, as it is used from outside its own namespace.
func judgeLocks(uses []lockuse.Use, moving []string, sides split.Sides) (findings checkup.Findings) {
	foreign := slices.DeleteFunc(slices.Clone(uses), func(u lockuse.Use) bool { return u.Namespace == u.Home() })
	severity, concerned := checkup.Warning, foreign
	if len(moving) > 0 {
		severity = checkup.Error
		concerned = lockuse.Crossing(foreign, func(namespace string) bool {
			return slices.Contains(moving, namespace) || sides.Of(namespace).Phase == split.Oarlock
		})
	}
	byLock, ties := map[string][]lockuse.Use{}, tiesOf(foreign)
	for _, u := range concerned {
		byLock[u.Name()] = append(byLock[u.Name()], u)
	}
	for _, name := range slices.Sorted(maps.Keys(byLock)) {
		var users []string
		for _, u := range byLock[name] {
			users = append(users, u.User)
		}
		home := byLock[name][0].Home()
		cause := "it belongs to the namespace " + home + ", and is used from outside it by " + checkup.Some(users)
		if len(moving) > 0 {
			cause = "it would have holders under both controllers: it belongs to the namespace " + home +
				", and is used from the other side by " + checkup.Some(users)
		}
		findings.Add(severity, "Lock/"+name, cause, "adopt these namespaces together: "+strings.Join(ties.group(home), " "))
	}
	return findings
}

// ties has the namespaces with which each shares a lock.
type ties map[string]map[string]bool

func tiesOf(uses []lockuse.Use) ties {
	t := ties{}
	for _, u := range uses {
		for from, to := range map[string]string{u.Namespace: u.Home(), u.Home(): u.Namespace} {
			if t[from] == nil {
				t[from] = map[string]bool{}
			}
			t[from][to] = true
		}
	}
	return t
}

// group returns, sorted, all the namespaces that a chain of locks ties to one.
func (t ties) group(namespace string) []string {
	reached := map[string]bool{namespace: true}
	for pending := []string{namespace}; len(pending) > 0; pending = pending[1:] {
		for next := range t[pending[0]] {
			if !reached[next] {
				reached[next], pending = true, append(pending, next)
			}
		}
	}
	return slices.Sorted(maps.Keys(reached))
}
