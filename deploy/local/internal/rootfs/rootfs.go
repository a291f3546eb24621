// Package rootfs pulls images, and keeps each one unpacked in a folder that is named after its digest.
package rootfs

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// maxSize bounds an image as it is unpacked, with each entry counted as a block at least.
const (
	maxSize   = 64 << 30
	blockSize = 4096
)

// An Image is unpacked in Dir.
type Image struct {
	Dir string
	v1.Config
}

// A Cache asks a registry about each reference once. Several processes may share its folder.
type Cache struct {
	Dir string

	mu    sync.Mutex
	pulls map[string]func() (*Image, error)
}

// Get returns an image, and pulls it if need be, with the user's Docker credentials.
func (c *Cache) Get(ctx context.Context, reference string) (*Image, error) {
	c.mu.Lock()
	if c.pulls == nil {
		c.pulls = map[string]func() (*Image, error){}
	}
	if c.pulls[reference] == nil {
		c.pulls[reference] = sync.OnceValues(func() (*Image, error) {
			image, err := c.pull(ctx, reference)
			if err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.pulls, reference)
			}
			return image, err
		})
	}
	pull := c.pulls[reference]
	c.mu.Unlock()
	return pull()
}

func (c *Cache) pull(ctx context.Context, reference string) (*Image, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	source, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return nil, err
	}
	digest, errDigest := source.Digest()
	config, errConfig := source.ConfigFile()
	if err := cmp.Or(errDigest, errConfig, os.MkdirAll(c.Dir, 0o700)); err != nil {
		return nil, err
	}
	image := &Image{Dir: filepath.Join(c.Dir, digest.Hex), Config: config.Config}
	if _, err := os.Stat(image.Dir); err == nil {
		return image, nil
	}
	draft, err := os.MkdirTemp(c.Dir, "draft-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(draft)
	flat := mutate.Extract(source)
	defer flat.Close()
	if err := unpack(draft, flat); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, image.Dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return image, nil
}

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
		if room -= max(h.Size, blockSize); room < 0 {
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

// IDs returns the user and group that the image asks to run as.
func (i *Image) IDs() (uid, gid int, err error) {
	user, group, hasGroup := strings.Cut(cmp.Or(i.User, "0"), ":")
	entry, err := i.lookUp("etc/passwd", user)
	if err != nil {
		return 0, 0, err
	}
	if uid, gid = entry[0], entry[1]; hasGroup {
		entry, err = i.lookUp("etc/group", group)
		gid = entry[0]
	}
	return uid, gid, err
}

// lookUp returns the two numbers after a name's password. A number need not be in the file.
func (i *Image) lookUp(file, who string) (ids [2]int, err error) {
	var text []byte
	if f, err := os.OpenInRoot(i.Dir, file); err == nil {
		text, _ = io.ReadAll(io.LimitReader(f, 1<<20)) // What was read will do.
		f.Close()
	}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && (fields[0] == who || fields[2] == who) {
			ids[1], _ = strconv.Atoi(fields[3]) // A group has its members there.
			who = fields[2]
			break
		}
	}
	if ids[0], err = strconv.Atoi(who); err != nil {
		return ids, fmt.Errorf("the image's /%s has no entry for %q", file, who)
	}
	return ids, nil
}
