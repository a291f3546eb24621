// Package bucket is the embedded cluster's artifact store: one bucket in a folder, served with
// as much of S3's API as oarlock-io and Argo Server use.
package bucket

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Name is the bucket's.
const Name = "artifacts"

// Each part of a key gets a letter before it on disk. So "a" and "a/b" can both be keys, and ".." is only a name.
const (
	folderMark = "d"
	fileMark   = "f"

	objectsDir = "objects"
	draftsDir  = "drafts"
)

// A Bucket holds objects by key.
type Bucket struct{ root *os.Root }

// Open opens or makes a bucket, and drops the uploads that an earlier run left unfinished.
func Open(dir string) (*Bucket, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(root.RemoveAll(draftsDir), root.MkdirAll(draftsDir, 0o700), root.MkdirAll(objectsDir, 0o700)); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &Bucket{root}, nil
}

// Close releases the folder.
func (b *Bucket) Close() error { return b.root.Close() }

// split returns the folder on disk of a key or prefix, and the start of a name in it.
func split(key string) (dir, name string) {
	parts := strings.Split(key, "/")
	dir = objectsDir
	for _, part := range parts[:len(parts)-1] {
		dir += "/" + folderMark + part
	}
	return dir, parts[len(parts)-1]
}

func fileOf(key string) string {
	dir, name := split(key)
	return dir + "/" + fileMark + name
}

// Get opens an object.
func (b *Bucket) Get(key string) (*os.File, error) { return b.root.Open(fileOf(key)) }

// Keys returns those with a prefix, in order.
func (b *Bucket) Keys(prefix string) (keys []string, err error) {
	top, _ := split(prefix)
	err = fs.WalkDir(b.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parts := strings.Split(name, "/")[1:]
		for i := range parts {
			parts[i] = parts[i][1:]
		}
		if key := strings.Join(parts, "/"); strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
		return nil
	})
	slices.Sort(keys)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return keys, err
}

// write makes a file appear whole or not at all, and returns its tag.
func (b *Bucket) write(name string, fill func(io.Writer) error) (etag string, err error) {
	draftName := path.Join(draftsDir, rand.Text())
	draft, err := b.root.Create(draftName)
	if err != nil {
		return "", err
	}
	defer func() { _ = b.root.Remove(draftName) }() // It is gone already if all went well.
	err = fill(draft)
	info, errStat := draft.Stat()
	if err := cmp.Or(err, errStat, draft.Close(), b.root.MkdirAll(path.Dir(name), 0o700)); err != nil {
		return "", err
	}
	return tagOf(info), b.root.Rename(draftName, name)
}

// tagOf has a dash, which tells clients that it is no checksum.
func tagOf(info fs.FileInfo) string {
	return fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size())
}
