package tarball

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Format is a kind of archive.
type Format string

// The formats.
const (
	TarGz Format = "tgz"
	Zip   Format = "zip"
	// Tar is not compressed, so [Members] can read its files in place.
	Tar Format = "tar"
)

// bufferSize spares the file system the compressor's small writes.
const bufferSize = 256 << 10

// entry is one file, folder or link.
type entry struct {
	// name starts with the top-level entry's, and source is its path in the tree.
	name, source string
	info         fs.FileInfo
	link         string
}

// walk visits top, following it if it is a link, and all below it, following none.
// Sockets, pipes and devices are left out.
func walk(tree fs.FS, top, name string, visit func(entry) error) error {
	return fs.WalkDir(tree, top, func(source string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		e := entry{name: name, source: source}
		if source != top {
			e.name = path.Join(name, strings.TrimPrefix(source, top+"/"))
		}
		if e.info, err = d.Info(); err != nil {
			return err
		}
		switch kind := e.info.Mode().Type(); {
		case kind == fs.ModeSymlink:
			if e.link, err = fs.ReadLink(tree, source); err != nil {
				return err
			}
		case kind == 0, kind == fs.ModeDir:
		case source == top:
			return fmt.Errorf("%s is neither a regular file nor a folder", path.Base(top))
		default:
			return nil
		}
		return visit(e)
	})
}

// Write packs the file or folder top of a tree, under a name. The level is gzip's, and matters only to TarGz.
func Write(out io.Writer, tree fs.FS, top, name string, format Format, level int) error {
	buffered := bufio.NewWriterSize(out, bufferSize)
	var err error
	switch format {
	case Zip:
		err = writeZip(buffered, tree, top, name)
	case Tar:
		err = writeTar(buffered, tree, top, name)
	default:
		var compressed *gzip.Writer
		if compressed, err = gzip.NewWriterLevel(buffered, level); err == nil {
			err = writeTar(compressed, tree, top, name)
			err = errors.Join(err, compressed.Close())
		}
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// unnamed keeps package tar from looking up the owner's name for every file.
type unnamed struct{ fs.FileInfo }

func (unnamed) Uname() (string, error) { return "", nil }
func (unnamed) Gname() (string, error) { return "", nil }

func writeTar(out io.Writer, tree fs.FS, top, name string) error {
	w := tar.NewWriter(out)
	err := walk(tree, top, name, func(e entry) error {
		header, err := tar.FileInfoHeader(unnamed{e.info}, e.link)
		if err != nil {
			return err
		}
		header.Name = e.archiveName()
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		return e.copyTo(w, tree)
	})
	if err != nil {
		return err
	}
	return w.Close()
}

func writeZip(out io.Writer, tree fs.FS, top, name string) error {
	w := zip.NewWriter(out)
	err := walk(tree, top, name, func(e entry) error {
		header, err := zip.FileInfoHeader(e.info)
		if err != nil {
			return err
		}
		header.Name, header.Method = e.archiveName(), zip.Deflate
		content, err := w.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(content, e.link); err != nil {
			return err
		}
		return e.copyTo(content, tree)
	})
	if err != nil {
		return err
	}
	return w.Close()
}

func (e entry) archiveName() string {
	if e.info.IsDir() {
		return e.name + "/"
	}
	return e.name
}

// copyTo copies a file as long as it was when it was listed, since a sidecar may still be adding to it.
func (e entry) copyTo(out io.Writer, tree fs.FS) error {
	if !e.info.Mode().IsRegular() {
		return nil
	}
	f, err := tree.Open(e.source)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.CopyN(out, f, e.info.Size()); err != nil {
		return fmt.Errorf("packing %s: %w", e.name, err)
	}
	return nil
}
