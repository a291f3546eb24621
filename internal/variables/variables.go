// Package variables finds the names that a workflow's tags and expressions read, without parsing them. It may find a name
// in text that is no tag, so it is no substitute for validation.
package variables

import "regexp"

// member matches the .NAME or ['NAME'] that follows a variable, and captures the name. In JSON a quote may be escaped.
const member = `(?:\??\.|(?:\?\.)?\[\s*\\?["'])([\w-]+)`

var (
	// Parameter captures the name of a workflow's parameter. IsAll says of each whether it stands for all of them.
	Parameter = regexp.MustCompile(`\bworkflow(?:\??\.parameters\b|\[\\?["']parameters\\?["']\])(?:` + member + `)?`)
	// InputArtifact captures the name of an input artifact.
	InputArtifact = regexp.MustCompile(`inputs\.artifacts` + member)
)

// IsAll reports whether what Parameter has captured means that all of the parameters are read at once.
func IsAll(name string) bool { return name == "" || name == "json" }
