//go:build !unix

package fleet

import "syscall"

// No controller is ever started here, where the embedded cluster does not run.
const freezeSignal, thawSignal = syscall.Signal(0), syscall.Signal(0)
