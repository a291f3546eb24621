package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// An entry is a file, or a folder if its name ends in a slash.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// entryTime is fixed, so that an archive depends on its content alone. It is not 1970, of which some tars warn.
var entryTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// readTree returns the file at root, or every file below it, with name in the place of root.
func readTree(root, name string) (entries []entry, err error) {
	err = filepath.WalkDir(root, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		below, err := filepath.Rel(root, file)
		if err != nil {
			return err
		}
		content, err := os.ReadFile(file)
		entries = append(entries, entry{path.Join(name, filepath.ToSlash(below)), 0o644, content})
		return err
	})
	return entries, err
}

func writeTar(out io.Writer, entries []entry) error {
	archive := tar.NewWriter(out)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content)), ModTime: entryTime}); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func tarGz(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	if err := writeTar(compressor, entries); err != nil {
		return nil, err
	}
	err := compressor.Close()
	return packed.Bytes(), err
}
