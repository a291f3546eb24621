//go:build !unix

package main

import (
	"io/fs"
	"os"
)

// keepOwner does nothing on systems where a new file inherits its permissions from its folder.
func keepOwner(*os.File, fs.FileInfo) {}
