package tarball

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// Member is a regular file of what was packed, or a folder that has no file or folder in it.
type Member struct {
	// Name is its path below the top-level entry, and empty if it is that entry.
	Name        string
	EmptyFolder bool
	// Open gives a file's content, which is good until done is called.
	Open func() (content *io.SectionReader, done func(), err error)
}

// emptyFolders passes files on, and holds each folder back until the next entry shows whether it is empty.
// That works because a folder comes just before what it holds.
type emptyFolders struct {
	visit func(Member) error
	held  *Member
}

func (e *emptyFolders) add(m Member) error {
	if e.held != nil && (e.held.Name == "" || strings.HasPrefix(m.Name, e.held.Name+"/")) {
		e.held = nil
	}
	if err := e.flush(); err != nil {
		return err
	}
	if m.EmptyFolder {
		e.held = &m
		return nil
	}
	return e.visit(m)
}

func (e *emptyFolders) flush() error {
	held := e.held
	e.held = nil
	if held == nil {
		return nil
	}
	return e.visit(*held)
}

// Files visits the regular files and the empty folders at or below top.
func Files(tree fs.FS, top string, visit func(Member) error) error {
	members := emptyFolders{visit: visit}
	err := walk(tree, top, "", func(e entry) error {
		if e.info.IsDir() {
			return members.add(Member{Name: e.name, EmptyFolder: true})
		} else if !e.info.Mode().IsRegular() {
			return nil
		}
		return members.add(Member{Name: e.name, Open: func() (*io.SectionReader, func(), error) {
			f, err := tree.Open(e.source)
			if err != nil {
				return nil, nil, err
			}
			return io.NewSectionReader(f.(io.ReaderAt), 0, e.info.Size()), func() { f.Close() }, nil
		}})
	})
	if err != nil {
		return err
	}
	return members.flush()
}

// Members is Files for what Write packed as a Tar.
func Members(archive *io.SectionReader, visit func(Member) error) error {
	members := emptyFolders{visit: visit}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return members.flush()
		} else if err != nil {
			return err
		}
		whole := strings.TrimSuffix(header.Name, "/")
		if !fs.ValidPath(whole) {
			return fmt.Errorf("illegal file path: %q", header.Name)
		}
		_, name, _ := strings.Cut(whole, "/")
		switch header.Typeflag {
		case tar.TypeDir:
			err = members.add(Member{Name: name, EmptyFolder: true})
		case tar.TypeReg:
			start, _ := archive.Seek(0, io.SeekCurrent) // A SectionReader always knows where it is.
			err = members.add(Member{Name: name, Open: func() (*io.SectionReader, func(), error) {
				return io.NewSectionReader(archive, start, header.Size), func() {}, nil
			}})
		}
		if err != nil {
			return err
		}
	}
}
