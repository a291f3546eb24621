//go:build linux

package artifact

import "oarlock.dev/oarlock/controller/internal/inpod/iohelper"

// Main runs the helper with the arguments after the program's name, and returns its exit code.
func Main(args []string) int { return iohelper.Main(args) }
