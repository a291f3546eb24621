// Package checkup holds what `oarlock doctor` finds, and what it exchanges with package preview, which makes the checks
// that need the controller's own code. The types are here so that they are no part of the public API.
package checkup

import (
	"fmt"
	"slices"
	"strings"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error marks something that would go wrong.
	Error Severity = "error"
	// Warning marks something that may go wrong, or that could not be checked.
	Warning Severity = "warning"
	// Note marks a difference that does no harm.
	Note Severity = "note"
)

// A Finding is one thing to know before an install or a move. Its texts may quote a cluster's users.
type Finding struct {
	Severity Severity `json:"severity"`
	// Subject is what it concerns. For an object that is KIND/NAMESPACE/NAME.
	Subject string `json:"subject"`
	Cause   string `json:"cause"`
	Remedy  string `json:"remedy"`
}

// Findings are all that was found.
type Findings []Finding

// Add appends a finding.
func (fs *Findings) Add(severity Severity, subject, cause, remedy string) {
	*fs = append(*fs, Finding{severity, subject, cause, remedy})
}

// Unchecked warns that a check could not be made.
func (fs *Findings) Unchecked(subject, what string, err error) {
	fs.Add(Warning, subject, what+" could not be checked: "+err.Error(), "run doctor again, as a user who may make that request")
}

// Failed reports whether any is an Error.
func (fs Findings) Failed() bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == Error })
}

// Subject names an object, whose namespace may be empty.
func Subject(kind, namespace, name string) string {
	return strings.Replace(kind+"/"+namespace+"/"+name, "//", "/", 1)
}

// maxNamed is how many items a sentence lists.
const maxNamed = 8

// Some lists the first few items, and counts the rest.
func Some(items []string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed], ", "), len(items)-maxNamed)
	}
	return strings.Join(items, ", ")
}
