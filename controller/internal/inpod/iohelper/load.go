//go:build linux

package iohelper

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/internal/tarball"
)

// envUnpackLimit, in bytes, takes the place of tarball.Limit.
const envUnpackLimit = "OARLOCK_UNPACK_LIMIT"

// These name the download, and what is unpacked from it, in a draft's folder.
const (
	fetchedName  = "fetched"
	unpackedName = "unpacked"
)

// draft is an input that is being fetched. It lies in a hidden folder of its volume until one rename takes it to its
// path.
type draft struct {
	*job.File
	volume *os.Root
	name   string
	// top is the artifact's path in the folder, or empty if it is optional and missing.
	top string
}

// loadAll fetches the inputs in parallel. It then moves them to their paths in order, since one may lie inside another.
func (h *helper) loadAll(ctx context.Context, inputs []job.File) error {
	drafts := make([]draft, len(inputs))
	for i := range drafts {
		drafts[i].File = &inputs[i]
		defer drafts[i].discard()
	}
	// If a mounted optional input is missing, the step needs another pod. Those go first, so that the others are not
	// fetched twice.
	if err := h.loadSome(ctx, drafts, func(f *job.File) bool { return f.MountedOptional }); err != nil {
		return err
	}
	var missing job.MissingInputs
	for _, d := range drafts {
		if d.MountedOptional && d.top == "" {
			missing = append(missing, d.Name)
		}
	}
	if len(missing) > 0 {
		return missing
	}
	if err := h.loadSome(ctx, drafts, func(f *job.File) bool { return !f.MountedOptional }); err != nil {
		return err
	}
	for _, d := range drafts {
		if d.top == "" {
			continue
		}
		err := tarball.Move(d.volume, path.Join(d.name, d.top), d.Within)
		if err == nil && d.Mode != nil {
			err = setMode(d.volume, d.Within, fs.FileMode(*d.Mode).Perm(), d.RecurseMode)
		}
		if err != nil {
			return d.failure(err)
		}
	}
	return nil
}

// loadSome fetches the chosen inputs in parallel.
func (h *helper) loadSome(ctx context.Context, drafts []draft, chosen func(*job.File) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(artifactsAtATime)
	for i := range drafts {
		if d := &drafts[i]; chosen(d.File) {
			group.Go(func() error {
				if err := h.load(ctx, d); err != nil {
					return d.failure(err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func (d *draft) failure(err error) error {
	return fmt.Errorf("artifact %s failed to load: %w", d.Name, err)
}

func (d *draft) discard() {
	if d.volume != nil {
		_ = d.volume.RemoveAll(d.name) // What stays behind is hidden, and harms nothing.
		d.volume.Close()
	}
}

func (h *helper) load(ctx context.Context, d *draft) (err error) {
	f := d.File
	d.name = ".oarlock-" + rand.Text()
	if d.volume, err = os.OpenRoot(f.Volume); err != nil {
		return err
	}
	root, err := subRoot(d.volume, d.name)
	// The step's user may be allowed to write only further down the volume.
	for dir := path.Dir(f.Within); err != nil && dir != "."; dir = path.Dir(dir) {
		d.name = path.Join(dir, path.Base(d.name))
		if beside, errBeside := subRoot(d.volume, d.name); errBeside == nil {
			root, err = beside, nil
		}
	}
	if err != nil {
		return err
	}
	defer root.Close()
	h.say("loading artifact %s from %s", f.Name, describe(&f.Location))
	moved := newMeter()
	top, err := h.fetch(ctx, &f.Artifact, root, moved)
	switch {
	case f.Optional && errors.Is(err, driver.ErrNotFound):
		h.say("optional artifact %s is missing: %v", f.Name, err)
		return nil
	case err != nil:
		return err
	}
	h.say("loaded artifact %s: %s", f.Name, moved)
	d.top = top
	return nil
}

func subRoot(parent *os.Root, name string) (*os.Root, error) {
	if err := parent.Mkdir(name, 0o755); err != nil {
		return nil, err
	}
	return parent.OpenRoot(name)
}

// fetch brings an artifact into an empty folder, unpacked, and returns its path there.
func (h *helper) fetch(ctx context.Context, a *storage.Artifact, root *os.Root, moved *meter) (top string, err error) {
	switch {
	case a.Raw != nil:
		moved.add(int64(len(a.Raw.Data)))
		return fetchedName, root.WriteFile(fetchedName, []byte(a.Raw.Data), 0o644)
	case a.ByPlugin():
		return h.fetchFromPlugin(ctx, a, root)
	case a.Git != nil:
		return fetchedName, h.Retry(ctx, func() error {
			if err := root.RemoveAll(fetchedName); err != nil {
				return err
			}
			return h.Clone(ctx, a.Git, filepath.Join(root.Name(), fetchedName))
		})
	}
	store, err := h.open(ctx, &a.Location)
	if err != nil {
		return "", err
	}
	return h.fetchStored(ctx, metered{store, moved}, a, root)
}

// fetchStored fetches the object at the artifact's key or, if there is none, the folder below that key.
func (h *helper) fetchStored(ctx context.Context, store driver.Store, a *storage.Artifact, root *os.Root) (top string, err error) {
	if isURL(&a.Location) {
		if err := h.get(ctx, store, a.Key(), root, fetchedName); err != nil {
			return "", err
		}
		return unpack(a, root)
	}
	keys := objectKeys(&a.Location)
	found, err := h.getObject(ctx, store, keys, root)
	if err != nil {
		return "", err
	} else if found {
		return unpack(a, root)
	}
	prefix, below, err := h.list(ctx, store, inputPrefixes(&a.Location)...)
	switch {
	case err != nil:
		return "", err
	case len(below) == 0:
		return "", fmt.Errorf("key %s: %w", a.Key(), driver.ErrNotFound)
	case slices.Equal(below, []string{prefix}) && !slices.Contains(keys, prefix):
		// What looks like an empty folder may be a file that was stored with a slash after this key.
		if found, err := h.getObject(ctx, store, below, root); err != nil {
			return "", err
		} else if found {
			return unpack(a, root)
		}
	}
	return unpackedName, h.getFolder(ctx, store, prefix, below, root)
}

// getObject fetches the first of the keys that has an object, other than a folder's marker.
func (h *helper) getObject(ctx context.Context, store driver.Store, keys []string, root *os.Root) (found bool, err error) {
	for _, key := range keys {
		if key == "" {
			continue
		}
		if err := h.get(ctx, store, key, root, fetchedName); errors.Is(err, driver.ErrNotFound) {
			continue
		} else if err != nil {
			return false, err
		}
		if info, err := root.Stat(fetchedName); err != nil || info.Size() > 0 || !isMarker(key) {
			return err == nil, err
		}
	}
	return false, nil
}

func (h *helper) get(ctx context.Context, store driver.Store, key string, root *os.Root, name string) error {
	return h.Retry(ctx, func() error {
		file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
		if err != nil {
			return err
		}
		return cmp.Or(store.Get(ctx, key, file), file.Close())
	})
}

func (h *helper) getFolder(ctx context.Context, store driver.Store, prefix string, keys []string, parent *os.Root) error {
	root, err := subRoot(parent, unpackedName)
	if err != nil {
		return err
	}
	defer root.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtATime)
	for _, key := range keys {
		group.Go(func() error {
			name := "./" + strings.TrimPrefix(key, prefix)
			err := root.MkdirAll(path.Dir(name), 0o755)
			if err == nil && !isMarker(name) {
				err = h.get(ctx, store, key, root, name)
			}
			if errors.Is(err, driver.ErrNotFound) {
				return fmt.Errorf("key %s was deleted while its folder was being read", key)
			}
			return err
		})
	}
	return group.Wait()
}

// unpack unpacks the download if it is an archive, and returns the result's path. Unless the artifact says what it is,
// the content decides.
func unpack(a *storage.Artifact, root *os.Root) (top string, err error) {
	content, done, err := openSection(root, fetchedName)
	if err != nil {
		return "", err
	}
	defer done()
	format, _ := job.Packing(a)
	declared := a.Zipped() || a.Archive != nil && a.Archive.Tar != nil
	if a.Unpacked() || !declared && !tarball.IsTarGz(content) {
		return fetchedName, nil
	}
	limit := tarball.Limit(content.Size())
	if text := os.Getenv(envUnpackLimit); text != "" {
		if limit, err = strconv.ParseInt(text, 10, 62); err != nil {
			return "", fmt.Errorf("%s: %w", envUnpackLimit, err)
		}
	}
	into, err := subRoot(root, unpackedName)
	if err != nil {
		return "", err
	}
	defer into.Close()
	top, err = tarball.Unpack(into, content, tarball.Format(format), limit)
	return path.Join(unpackedName, top), errors.Join(err, root.Remove(fetchedName))
}

// openSection opens a regular file, and refuses any other: a named pipe would keep the step from ever ending.
func openSection(root *os.Root, name string) (content *io.SectionReader, done func(), err error) {
	info, err := root.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), func() { file.Close() }, nil
}

// setMode sets the mode of a file or folder, and skips links. It sets a folder's last, since the mode may shut it out.
func setMode(root *os.Root, name string, mode fs.FileMode, recurse bool) error {
	info, err := root.Lstat(name)
	if err != nil || info.Mode().Type() == fs.ModeSymlink {
		return err
	}
	if recurse && info.IsDir() {
		entries, err := fs.ReadDir(root.FS(), name)
		for i := 0; err == nil && i < len(entries); i++ {
			err = setMode(root, path.Join(name, entries[i].Name()), mode, recurse)
		}
		if err != nil {
			return err
		}
	}
	return root.Chmod(name, mode)
}
