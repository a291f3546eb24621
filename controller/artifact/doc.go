// Package artifact is the entry point of oarlock-io, the helper that moves a step's artifacts and runs
// resource, HTTP, data and plugin templates. Its code is in controller/internal/inpod/iohelper. It runs on Linux.
package artifact
