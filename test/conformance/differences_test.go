package conformance

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// difference is a known way in which a file's outcome may differ from Argo's.
type difference struct {
	// lines matches the judge's lines that are excused. Any other still fails.
	lines  string
	reason string
}

// differences lists the files whose recorded outcome depends on timing or on a bug of Argo's.
var differences = map[string]difference{
	"hera/misc/daemon": {
		`^/nodes/W\.server/(phase|message|outputs/exitCode):`,
		"Argo stopped the daemon and then took its exit for a failure; a stopped daemon is Succeeded",
	},
}

// excuse returns the judge's lines that are not listed for the file.
func excuse(t *testing.T, file, found string) string {
	known, listed := differences[file]
	if !listed || found == "" {
		return found
	}
	t.Logf("differs: %s", known.reason)
	return strings.Join(slices.DeleteFunc(strings.Split(found, "\n"), regexp.MustCompile(known.lines).MatchString), "\n")
}
