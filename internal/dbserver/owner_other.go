//go:build !unix

package dbserver

import "syscall"

// Here a server always runs as our own user.
type owner struct{}

func newOwner() (owner, error)                 { return owner{}, nil }
func (owner) tempDir() string                  { return "" }
func (owner) give(string) error                { return nil }
func (owner) attributes() *syscall.SysProcAttr { return nil }
