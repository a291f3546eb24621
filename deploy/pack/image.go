package main

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	programFolder = "usr/local/bin/"
	// user is a number, so that a kubelet can tell that it is not root.
	user = "65532:65532"
)

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// build returns an image for each architecture among the programs.
func build(programs []string, rootsFile, version string) (v1.ImageIndex, error) {
	roots, err := os.ReadFile(rootsFile)
	if err != nil {
		return nil, fmt.Errorf("-roots: %w", err)
	}
	base := []entry{
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil}, {"etc/ssl/certs/ca-certificates.crt", 0o644, roots},
		{"etc/passwd", 0o644, []byte("oarlock:x:" + user + "::/tmp:/nonexistent\n")},
		{"tmp/", 0o1777, nil}, {"usr/", 0o755, nil}, {"usr/local/", 0o755, nil}, {programFolder, 0o755, nil},
	}
	parts := map[string][]entry{}
	for _, path := range programs {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		architecture, err := architectureOf(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		parts[architecture] = append(parts[architecture], entry{programFolder + filepath.Base(path), 0o755, content})
	}
	var index v1.ImageIndex = empty.Index
	for _, architecture := range slices.Sorted(maps.Keys(parts)) {
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		image, err := assemble(platform, version, slices.Concat(base, parts[architecture]))
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func architectureOf(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	switch {
	case err != nil || architectures[file.Machine] == "":
		return "", errors.New("it is not a Linux program for amd64 or arm64")
	case slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return "", errors.New("it needs shared libraries, and the image has none: build it with CGO_ENABLED=0")
	}
	return architectures[file.Machine], nil
}

func assemble(platform *v1.Platform, version string, entries []entry) (v1.Image, error) {
	layer, err := newLayer(entries)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: user, Env: []string{"PATH=/" + filepath.Clean(programFolder)}, Entrypoint: []string{"oarlock-controller"},
			Labels: map[string]string{"org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func newLayer(entries []entry) (v1.Layer, error) {
	var packed bytes.Buffer
	if err := writeTar(&packed, entries); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
}
