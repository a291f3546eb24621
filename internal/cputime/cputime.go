// Package cputime reads how much CPU time this process has used.
package cputime

import (
	"syscall"
	"time"
)

// Used returns the time of all threads since the process began, in the kernel and outside it.
func Used() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
