//go:build !linux

package local

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
)

var errUnsupported = errors.New("the embedded cluster runs only on Linux: use --kubeconfig to reach another cluster")

// Init does nothing on this system.
func Init() {}

func tether(*exec.Cmd)                           {}
func lockDir(string) (*os.File, error)           { return nil, errUnsupported }
func unlockDir(*os.File) error                   { return errUnsupported }
func reservePort() (string, io.Closer, error)    { return "", nil, errUnsupported }
func (*Cluster) startNode(context.Context) error { return errUnsupported }
