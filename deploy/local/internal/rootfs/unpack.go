package rootfs

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// maxSize bounds an image as it is unpacked, with each entry counted as a block at least.
const (
	maxSize   = 64 << 30
	blockSize = 4096
)

// unpack makes links last, so that nothing is written through one. It leaves out devices and setuid bits.
func unpack(dir string, flat io.Reader) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var links []*tar.Header
	archive, room := tar.NewReader(flat), int64(maxSize)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		room -= max(h.Size, blockSize)
		if room < 0 {
			return fmt.Errorf("the image is larger than %d GiB", maxSize>>30)
		}
		h.Name = relative(h.Name)
		if h.Typeflag == tar.TypeLink || h.Typeflag == tar.TypeSymlink {
			links = append(links, h)
		} else if err := makeEntry(root, h, archive); err != nil {
			return err
		}
	}
	// A layer that fails its checksum shows only at the very end.
	_, err = io.Copy(io.Discard, flat)
	for _, h := range links {
		err = cmp.Or(err, makeLink(root, h))
	}
	return cmp.Or(err, root.Chmod(".", 0o755))
}

func relative(name string) string { return cmp.Or(path.Clean("/" + name)[1:], ".") }

func makeEntry(root *os.Root, h *tar.Header, content io.Reader) (err error) {
	mode := h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	switch h.Typeflag {
	case tar.TypeDir:
		mode, err = mode|0o700, root.MkdirAll(h.Name, 0o755)
	case tar.TypeReg:
		var file *os.File
		if err = root.MkdirAll(path.Dir(h.Name), 0o755); err == nil {
			file, err = root.Create(h.Name)
		}
		if err == nil {
			_, err = io.Copy(file, content)
			err = cmp.Or(err, file.Close(), root.Chtimes(h.Name, h.ModTime, h.ModTime))
		}
	default:
		return nil
	}
	_ = root.Lchown(h.Name, h.Uid, h.Gid) // Without root there is only one user.
	return cmp.Or(err, root.Chmod(h.Name, mode))
}

func makeLink(root *os.Root, h *tar.Header) error {
	err := root.MkdirAll(path.Dir(h.Name), 0o755)
	if err == nil && h.Typeflag == tar.TypeSymlink {
		err = root.Symlink(h.Linkname, h.Name)
	} else if err == nil {
		err = root.Link(relative(h.Linkname), h.Name)
	}
	// A later layer may have replaced the link, or removed what it led to.
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
