//go:build linux

package multinode

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sync/errgroup"
)

const (
	// Busybox is on every node. Its tag is not "latest", so no kubelet tries to pull it.
	Busybox = "example.com/busybox:1"
	// Etcd is on every node, and holds the etcd on the PATH.
	Etcd = "example.com/etcd:1"

	pauseImage = "example.com/pause:1"
)

// Load puts the images of an archive on every node.
func (c *Cluster) Load(archive string) error {
	var group errgroup.Group
	for _, n := range c.Nodes {
		group.Go(func() error { return n.ctr("images", "import", archive) })
	}
	return group.Wait()
}

// loadBasics makes images from the machine's programs, which must be static.
func (c *Cluster) loadBasics() error {
	list, err := exec.Command("busybox", "--list").Output()
	if err != nil {
		return err
	}
	busybox, busyboxErr := layerOf("busybox", strings.Fields(string(list)))
	etcd, etcdErr := layerOf("etcd", nil)
	if err := errors.Join(busyboxErr, etcdErr); err != nil {
		return err
	}
	images := map[name.Tag]v1.Image{}
	add := func(tag string, layer v1.Layer, command ...string) error {
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{Env: []string{"PATH=/bin"}, Cmd: command},
		})
		if err != nil {
			return err
		}
		parsed, tagErr := name.NewTag(tag)
		images[parsed], err = mutate.AppendLayers(image, layer)
		return errors.Join(tagErr, err)
	}
	if err := errors.Join(add(Busybox, busybox, "sh"), add(pauseImage, busybox, "sleep", "1000000"), add(Etcd, etcd, "etcd")); err != nil {
		return err
	}
	if err := tarball.MultiWriteToFile(c.state("images.tar"), images); err != nil {
		return err
	}
	return c.Load(c.state("images.tar"))
}

// layerOf returns a layer whose /bin has a program, and links to it under other names.
func layerOf(program string, links []string) (v1.Layer, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	headers := []*tar.Header{{Name: "tmp/", Mode: 0o1777}, {Name: "bin/", Mode: 0o755}}
	for _, link := range links {
		if link != program {
			headers = append(headers, &tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + link, Linkname: program})
		}
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, header := range append(headers, &tar.Header{Name: "bin/" + program, Mode: 0o755, Size: int64(len(content))}) {
		err = errors.Join(err, archive.WriteHeader(header))
	}
	_, writeErr := archive.Write(content)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil },
		tarball.WithCompressionLevel(gzip.NoCompression))
}
