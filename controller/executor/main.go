//go:build linux

package executor

import "oarlock.dev/oarlock/controller/internal/inpod/exechelper"

// Main runs the helper with the arguments after the program's name, and returns its exit code.
func Main(args []string) int { return exechelper.Main(args) }

// Companion is oarlock-io's way to the step's containers and to the controller.
//
// Deprecated: it is of use only inside oarlock-io. Call artifact.Main.
type Companion = exechelper.Companion

// NewCompanion returns a Companion that writes its termination message at the given path.
//
// Deprecated: it is of use only inside oarlock-io. Call artifact.Main.
func NewCompanion(messagePath string) Companion { return exechelper.NewCompanion(messagePath) }

// Brief cuts the text of a failure to what fits in any termination message.
//
// Deprecated: it is of use only inside the helpers.
func Brief(text string) string { return exechelper.Brief(text) }

// TakeVariable returns a variable that the controller set, and hides it from any command.
//
// Deprecated: it is of use only inside the helpers.
func TakeVariable(name string) (string, error) { return exechelper.TakeVariable(name) }
