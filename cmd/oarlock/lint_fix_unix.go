//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner does what the user has the right to. It matters most to root, who would otherwise take over another's file.
func keepOwner(draft *os.File, original fs.FileInfo) {
	if stat, ok := original.Sys().(*syscall.Stat_t); ok {
		_ = draft.Chown(int(stat.Uid), int(stat.Gid))
	}
}
