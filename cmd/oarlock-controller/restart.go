package main

import (
	"os"
	"runtime"
	"syscall"
)

// A parent may ask Linux to kill this process when the parent dies. That request survives an exec only if the first
// thread makes the exec, so main is kept on that thread.
func init() { runtime.LockOSThread() }

// restart replaces the process with a new run of its program, and returns only if it cannot. Exiting would leave that
// to the kubelet, whose back-off grows to five minutes: workflows that hang could then keep every replica down.
func restart() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}
