// Package rootfs pulls images, and keeps each one unpacked in a folder that is named after its digest.
package rootfs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// An Image is unpacked in Dir.
type Image struct {
	Dir string
	v1.Config
}

// A Cache asks a registry about each reference once. Several processes may share its folder.
type Cache struct {
	Dir string

	// pulls holds a func() (*Image, error) for each reference. A pull that fails removes itself.
	pulls sync.Map
	// pulled has the references whose pull has succeeded.
	pulled sync.Map
}

// Has reports whether Get would return an image without waiting for a registry.
func (c *Cache) Has(reference string) bool {
	_, has := c.pulled.Load(reference)
	return has
}

// Get returns an image, and pulls it if need be, with the user's Docker credentials.
func (c *Cache) Get(ctx context.Context, reference string) (*Image, error) {
	pull, _ := c.pulls.LoadOrStore(reference, sync.OnceValues(func() (*Image, error) {
		image, err := c.pull(ctx, reference)
		if err != nil {
			c.pulls.Delete(reference)
		} else {
			c.pulled.Store(reference, true)
		}
		return image, err
	}))
	return pull.(func() (*Image, error))()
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
