package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// writeChecksums lists every file of a folder in its SHA256SUMS, as `sha256sum -c` reads them.
func writeChecksums(folder string) error {
	files, err := readTree(folder, "")
	if err != nil {
		return err
	}
	var sums []byte
	for _, file := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(file.content), file.name)
	}
	return os.WriteFile(filepath.Join(folder, "SHA256SUMS"), sums, 0o644)
}
