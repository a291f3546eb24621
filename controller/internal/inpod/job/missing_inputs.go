package job

import "strings"

// missingInputs starts the message of an init container that found no object for some optional inputs.
const missingInputs = "these optional inputs are missing: "

// MissingInputs names optional inputs that are missing although the step's container mounts them. The kubelet would put
// an empty folder at each one's path. So the helper fails, and the controller makes another pod without those mounts.
type MissingInputs []string

// Error lists the names. Each ends with a semicolon, so that a message that was cut short cannot give a wrong name.
func (m MissingInputs) Error() string { return missingInputs + strings.Join(m, "; ") + ";" }

// ParseMissingInputs returns the inputs that an init container's termination message names, if any.
func ParseMissingInputs(message string) (names MissingInputs) {
	list, ok := strings.CutPrefix(message, missingInputs)
	for ok {
		var name string
		if name, list, ok = strings.Cut(list, ";"); ok {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}
