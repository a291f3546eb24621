//go:build linux

package iohelper

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
)

// storeOf returns the store of any artifact. A plugin is told all about the artifact, so its store serves only that
// one.
func (h *helper) storeOf(ctx context.Context, a *storage.Artifact) (driver.Store, error) {
	if a.ByPlugin() {
		return h.plugins.Open(ctx, *a)
	}
	return h.open(ctx, &a.Location)
}

// fetchFromPlugin is fetch for an artifact that a plugin reaches.
func (h *helper) fetchFromPlugin(ctx context.Context, a *storage.Artifact, root *os.Root) (top string, err error) {
	store, err := h.plugins.Open(ctx, *a)
	if err != nil {
		return "", err
	}
	top = fetchedName
	isFolder, err := store.Load(ctx, filepath.Join(root.Name(), top))
	if err == nil && !isFolder {
		top, err = unpack(a, root)
	}
	if err != nil {
		return "", err
	}
	return top, openToAll(root, top)
}

// openToAll lets any user read and write a file or folder, as Argo does with a plugin's. An artifact's own mode is set later.
func openToAll(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	switch {
	case err != nil || info.Mode().Type() == fs.ModeSymlink:
		return err
	case info.IsDir():
		return root.Chmod(name, fs.ModePerm)
	}
	return root.Chmod(name, info.Mode().Perm()|0o666)
}
