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
	"os"
	"path"
	"strings"
	"time"
)

const (
	// An archive may expand to allowance, and maxRatio times its own size besides.
	allowance = 4 << 30
	maxRatio  = 200
	// entryCost is what each file, folder and link counts for, besides its content.
	entryCost = 4 << 10
	// maxLink is the longest target that Linux gives a link.
	maxLink = 4096
)

// Limit returns how far an archive of this size may expand, in bytes.
func Limit(size int64) int64 { return allowance + maxRatio*size }

// IsTarGz reports whether content starts as a gzipped tar does.
func IsTarGz(content *io.SectionReader) bool {
	plain, err := gzip.NewReader(rewound(content))
	if err == nil {
		_, err = tar.NewReader(plain).Next()
	}
	return err == nil
}

func rewound(content *io.SectionReader) io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(content, 0, content.Size()), bufferSize)
}

// Unpack writes an archive's content into an empty folder, and returns the path there that stands for
// the whole: its one top-level entry, or else ".". The format is TarGz or Zip.
func Unpack(into *os.Root, archive *io.SectionReader, format Format, limit int64) (top string, err error) {
	u := &unpacker{root: into, limit: limit, room: limit}
	if format == Zip {
		err = u.zip(archive)
	} else {
		err = u.tarGz(archive)
	}
	if err != nil {
		return "", err
	}
	entries, err := fs.ReadDir(into.FS(), ".")
	if len(entries) == 1 {
		return entries[0].Name(), err
	}
	return ".", err
}

type unpacker struct {
	root        *os.Root
	limit, room int64
	// lastDir spares the files of one folder from each making it.
	lastDir string
}

func (u *unpacker) tarGz(archive *io.SectionReader) error {
	plain, err := gzip.NewReader(rewound(archive))
	if err != nil {
		return fmt.Errorf("it is not a gzipped tar: %w", err)
	}
	for r := tar.NewReader(plain); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			// Only the end of the stream has the checksum. What pads it counts towards the limit.
			if _, err = io.CopyN(io.Discard, plain, u.room); errors.Is(err, io.EOF) {
				return nil
			}
			return errors.Join(err, u.spend(u.room))
		} else if err != nil {
			return err
		}
		name, err := u.admit(header.Name, header.Size)
		if err != nil {
			return err
		}
		switch mode := header.FileInfo().Mode(); header.Typeflag {
		case tar.TypeDir:
			err = u.folder(name, mode)
		case tar.TypeReg, tar.TypeGNUSparse:
			err = u.file(name, mode, header.ModTime, r)
		case tar.TypeSymlink:
			err = u.replace(name, func() error { return u.root.Symlink(header.Linkname, name) })
		case tar.TypeLink:
			err = u.replace(name, func() error { return u.root.Link(relative(header.Linkname), name) })
		}
		if err != nil {
			return err
		}
	}
}

func (u *unpacker) zip(archive *io.SectionReader) error {
	r, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return err
	}
	// Package zip holds each file to the size that it declares, so the sum can be judged first.
	names := make([]string, len(r.File))
	for i, f := range r.File {
		if names[i], err = u.admit(f.Name, int64(min(f.UncompressedSize64, uint64(u.limit)))); err != nil {
			return err
		}
	}
	for i, f := range r.File {
		if err := u.zipEntry(names[i], f); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) zipEntry(name string, f *zip.File) error {
	if f.Mode().IsDir() {
		return u.folder(name, f.Mode())
	}
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if f.Mode().Type() != fs.ModeSymlink {
		return u.file(name, f.Mode(), f.Modified, content)
	}
	target, err := io.ReadAll(io.LimitReader(content, maxLink))
	if err != nil {
		return err
	}
	return u.replace(name, func() error { return u.root.Symlink(string(target), name) })
}

// relative drops a leading slash, as tar does.
func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// admit counts an entry against the limit, and returns its path.
func (u *unpacker) admit(name string, size int64) (string, error) {
	clean := relative(name)
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fmt.Errorf("illegal file path: %.200q leads out of the target", name)
	}
	// Each folder on the way may have to be made.
	if dir := path.Dir(clean); dir != u.lastDir {
		size = min(size, u.limit) + entryCost*int64(strings.Count(strings.TrimPrefix(dir, u.lastDir), "/"))
	}
	return clean, u.spend(size)
}

func (u *unpacker) spend(size int64) error {
	u.room -= entryCost + min(size, u.limit)
	if u.room < 0 {
		return fmt.Errorf("the archive expands past the limit of %d bytes", u.limit)
	}
	return nil
}

// folder keeps it open to the step, which may be another user.
func (u *unpacker) folder(name string, mode fs.FileMode) error {
	if err := u.root.MkdirAll(name, 0o755); err != nil {
		return err
	}
	return u.root.Chmod(name, mode.Perm()|0o755)
}

func (u *unpacker) file(name string, mode fs.FileMode, modified time.Time, content io.Reader) error {
	return u.replace(name, func() error {
		f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		if err := errors.Join(err, f.Chmod(mode.Perm()), f.Close()); err != nil {
			return err
		}
		return u.root.Chtimes(name, modified, modified)
	})
}

// replace makes an entry, and its folder. Of two with one name, the later wins.
func (u *unpacker) replace(name string, create func() error) error {
	if dir := path.Dir(name); dir != u.lastDir {
		if err := u.root.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		u.lastDir = dir
	}
	err := create()
	if errors.Is(err, fs.ErrExist) && u.root.Remove(name) == nil {
		return create()
	}
	return err
}
