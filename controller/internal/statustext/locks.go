package statustext

import (
	"strconv"
	"strings"
)

// LockLimit returns the limit that a WaitingForLock message gives for a lock, or 0.
func LockLimit(lockName, message string) int {
	rest, named := strings.CutPrefix(message, WaitingForLock.With(lockName+" lock"))
	_, status, _ := strings.Cut(rest, ". Lock status: ")
	_, text, _ := strings.Cut(status, "/")
	limit, err := strconv.ParseUint(text, 10, 31)
	if !named || err != nil {
		return 0
	}
	return int(limit)
}
