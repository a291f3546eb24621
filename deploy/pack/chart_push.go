package main

import (
	"encoding/json"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Helm knows a chart in a registry by these types.
const (
	chartMetadataType types.MediaType = "application/vnd.cncf.helm.config.v1+json"
	chartArchiveType  types.MediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// push does what `helm push` would.
func (c chart) push(tag name.Tag) error {
	metadata, err := pushBlob(tag.Repository, static.NewLayer(c.metadata, chartMetadataType))
	if err != nil {
		return err
	}
	archive, err := pushBlob(tag.Repository, static.NewLayer(c.archive, chartArchiveType))
	if err != nil {
		return err
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: *metadata, Layers: []v1.Descriptor{*archive}}
	return remote.Put(tag, chartManifest{manifest}, dockerLogin)
}

func pushBlob(repository name.Repository, blob v1.Layer) (*v1.Descriptor, error) {
	if err := remote.WriteLayer(repository, blob, dockerLogin); err != nil {
		return nil, err
	}
	return partial.Descriptor(blob)
}

// chartManifest is a manifest in the form that remote.Put takes.
type chartManifest struct{ manifest v1.Manifest }

func (m chartManifest) RawManifest() ([]byte, error) { return json.Marshal(m.manifest) }

//nolint:unparam // remote.Put looks for this signature.
func (m chartManifest) MediaType() (types.MediaType, error) { return m.manifest.MediaType, nil }
