package mutants

import (
	"path"
	"slices"
	"strings"
)

const internal = "controller/internal/"

// The usual edits of a condition, and of a statement.
const (
	never   = `(SAME) && !REMOVED`
	always  = `(SAME || REMOVED)`
	skipped = `if !REMOVED { SAME }`
)

// tested returns a mutant that a test catches. A test that names no package is in that of the edit.
func tested(safeguard, test string, e edit) mutant {
	if !strings.Contains(test, " ") {
		test = "./" + path.Dir(e.file) + " " + test
	}
	return mutant{safeguard: safeguard, edits: []edit{e}, test: test}
}

var mutants = slices.Concat(
	reconcilerMutants, engineMutants, replicaMutants, locksMutants, cleanupMutants, podMutants, metricsMutants, splitMutants)
