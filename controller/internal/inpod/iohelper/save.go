//go:build linux

package iohelper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/tarball"
)

// errAbsent says that the step left nothing at an output's path.
var errAbsent = errors.New("no such file or directory")

// saveAll returns the names of the outputs and logs that it stored whole, and the first failure.
func (h *helper) saveAll(ctx context.Context, s *job.Save) (saved []string, first error) {
	files := slices.Clone(s.Outputs)
	for i, log := range s.Logs {
		log.Archive, log.Path = &storage.Archive{None: &struct{}{}}, "the log of "+s.Containers[i]
		files = append(files, job.File{Artifact: log, Volume: h.sharedDir, Within: wire.LogPath(s.Containers[i])})
	}
	for i, err := range eachOf(len(files), func(i int) error { return h.save(ctx, &files[i]) }) {
		switch f := &files[i]; {
		case err == nil:
			saved = append(saved, f.Name)
		case f.Optional && errors.Is(err, errAbsent):
			h.say("optional artifact %s is missing: %v", f.Name, err)
		default:
			err = fmt.Errorf("output artifact %s: %w", f.Name, err)
			h.say("%v", err)
			first = cmp.Or(first, err)
		}
	}
	return saved, first
}

func (h *helper) save(ctx context.Context, f *job.File) error {
	volume, within := f.Volume, f.Within
	if volume == "" {
		volume, within = h.sharedDir, wire.StagedPath(f.Name)
	}
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Stat(within); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", f.Path, errAbsent)
	} else if err != nil {
		return err
	}
	h.say("saving artifact %s to %s", f.Name, describe(&f.Location))
	moved := newMeter()
	opened, err := h.storeOf(ctx, &f.Artifact)
	if err != nil {
		return err
	}
	store := metered{opened, moved}
	switch {
	case f.Volume == "":
		err = h.putStaged(ctx, store, &f.Artifact, root, within)
	case f.Unpacked():
		err = h.putEach(ctx, store, &f.Location, func(visit visitor) error { return tarball.Files(root.FS(), within, visit) })
	default:
		err = h.putPacked(ctx, store, &f.Artifact, root.FS(), within)
	}
	if err == nil {
		err = h.finish(ctx, opened, f.Key())
	}
	if err == nil {
		h.say("saved artifact %s: %s", f.Name, moved)
	}
	return err
}

func (h *helper) finish(ctx context.Context, store driver.Store, key string) error {
	if finisher, ok := store.(driver.Finisher); ok {
		return h.Retry(ctx, func() error { return finisher.Finish(ctx, key) })
	}
	return nil
}

func (h *helper) put(ctx context.Context, store driver.Store, key string, content *io.SectionReader) error {
	return h.Retry(ctx, func() error { return store.Put(ctx, key, content) })
}

func (h *helper) putStaged(ctx context.Context, store driver.Store, a *storage.Artifact, shared *os.Root, name string) error {
	archive, done, err := openSection(shared, name)
	if err != nil {
		return err
	}
	defer done()
	// The pod's storage is freed now, and not only when the pod is deleted.
	defer func() { _ = shared.Remove(name) }()
	if !a.Unpacked() {
		return h.put(ctx, store, objectKey(&a.Location), archive)
	}
	return h.putEach(ctx, store, &a.Location, func(visit visitor) error { return tarball.Members(archive, visit) })
}

// visitor is called with each file of an artifact.
type visitor = func(tarball.Member) error

// putEach stores a file under the location's key, or each file of a folder below it.
func (h *helper) putEach(ctx context.Context, store driver.Store, l *storage.Location, members func(visitor) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtATime)
	err := members(func(m tarball.Member) error {
		group.Go(func() error {
			if m.EmptyFolder {
				h.putMarker(ctx, store, l, m.Name)
				return nil
			}
			content, done, err := m.Open()
			if err != nil {
				return err
			}
			defer done()
			if m.Name == "" {
				return h.put(ctx, store, objectKey(l), content)
			}
			return h.put(ctx, store, path.Join(l.Key(), m.Name), content)
		})
		return ctx.Err()
	})
	return cmp.Or(group.Wait(), err)
}

// putMarker keeps an empty folder. Not every store accepts a marker, and Argo stores none, so a failure is only logged.
func (h *helper) putMarker(ctx context.Context, store driver.Store, l *storage.Location, name string) {
	if isURL(l) {
		return
	}
	bare := path.Join(l.Key(), name)
	marker := folder(bare)
	err := h.put(ctx, store, marker, io.NewSectionReader(strings.NewReader(""), 0, 0))
	if err == nil {
		// A store that is a file system underneath may drop the slash, and so make an empty file.
		if _, keys, _ := h.list(ctx, store, bare); slices.Contains(keys, bare) && !slices.Contains(keys, marker) {
			err = errors.Join(errors.New("the store has no markers"), store.Delete(ctx, marker))
		}
	}
	if err != nil {
		h.say("the empty folder %q is not kept: %v", marker, err)
	}
}

// putPacked packs into a file first, so that the upload can be sent in parts, and sent again.
func (h *helper) putPacked(ctx context.Context, store driver.Store, a *storage.Artifact, tree fs.FS, within string) error {
	spool, err := os.CreateTemp(h.scratchDir, "")
	if err != nil {
		return err
	}
	defer spool.Close()
	format, level := job.Packing(a)
	errRemove := os.Remove(spool.Name()) // The open file stays usable, and nothing is left behind.
	if err := cmp.Or(errRemove, tarball.Write(spool, tree, within, path.Base(a.Path), tarball.Format(format), level)); err != nil {
		return err
	}
	size, err := spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return h.put(ctx, store, objectKey(&a.Location), io.NewSectionReader(spool, 0, size))
}
