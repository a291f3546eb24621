//go:build linux

// Command oarlock-exec is the helper that the controller puts into pods whose
// steps have outputs, sidecars or several containers.
package main

import (
	"os"

	"oarlock.dev/oarlock/controller/executor"
)

func main() { os.Exit(executor.Main(os.Args[1:])) }
