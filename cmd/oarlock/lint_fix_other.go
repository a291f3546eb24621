//go:build !unix

package main

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a new file takes its rights from its folder.
func keepOwner(*os.File, fs.FileInfo) {}
