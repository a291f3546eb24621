// Package executor is the entry point of oarlock-exec, the helper that wraps a step's command.
// Its code is in controller/internal/inpod/exechelper. It runs on Linux.
package executor
