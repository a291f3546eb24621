//go:build linux

// Command oarlock-io is the helper that the controller puts into pods to move
// artifacts and logs, and to carry out resource, HTTP, data and plugin templates.
package main

import (
	"os"

	"oarlock.dev/oarlock/controller/artifact"
)

func main() { os.Exit(artifact.Main(os.Args[1:])) }
