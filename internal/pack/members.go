package pack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// Member is a regular file of what was packed.
type Member struct {
	// Name is its path below the top-level entry, and empty if it is that entry.
	Name string
	// Open gives its content, which is good until done is called.
	Open func() (content *io.SectionReader, done func(), err error)
}

// Files visits the regular files at or below top.
func Files(tree fs.FS, top string, visit func(Member) error) error {
	return walk(tree, top, "", func(e entry) error {
		if !e.info.Mode().IsRegular() {
			return nil
		}
		return visit(Member{e.name, func() (*io.SectionReader, func(), error) {
			f, err := tree.Open(e.source)
			if err != nil {
				return nil, nil, err
			}
			return io.NewSectionReader(f.(io.ReaderAt), 0, e.info.Size()), func() { f.Close() }, nil
		}})
	})
}

// Members is Files for what Write packed as a Tar.
func Members(archive *io.SectionReader, visit func(Member) error) error {
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !fs.ValidPath(strings.TrimSuffix(header.Name, "/")) {
			return fmt.Errorf("illegal file path: %q", header.Name)
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		start, _ := archive.Seek(0, io.SeekCurrent) // A SectionReader always knows where it is.
		_, name, _ := strings.Cut(header.Name, "/")
		if err := visit(Member{name, func() (*io.SectionReader, func(), error) {
			return io.NewSectionReader(archive, start, header.Size), func() {}, nil
		}}); err != nil {
			return err
		}
	}
}
