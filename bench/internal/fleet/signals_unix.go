//go:build unix

package fleet

import "syscall"

const freezeSignal, thawSignal = syscall.SIGSTOP, syscall.SIGCONT
