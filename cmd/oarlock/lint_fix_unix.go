//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives the new file the old one's owner, as far as the user is permitted to. Otherwise root would become the
// owner of another user's file.
func keepOwner(draft *os.File, original fs.FileInfo) {
	if stat, ok := original.Sys().(*syscall.Stat_t); ok {
		_ = draft.Chown(int(stat.Uid), int(stat.Gid))
	}
}
