package released

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func (r release) image(t *testing.T) {
	index := r.fetchImage(t)
	digest, err := index.Digest()
	must(t, err)
	components, _ := r.readBill(t)
	same(t, "the digest in the bill", components["image"].Hashes, []struct{ Content string }{{digest.Hex}})

	manifest, err := index.IndexManifest()
	must(t, err)
	var platforms []string
	for _, part := range manifest.Manifests {
		platform := part.Platform.OS + "_" + part.Platform.Architecture
		platforms = append(platforms, platform)
		image, err := index.Image(part.Digest)
		must(t, err)
		root := t.TempDir()
		unpack := exec.CommandContext(t.Context(), "tar", "-x", "-C", root)
		unpack.Stdin, unpack.Stderr = mutate.Extract(image), t.Output()
		must(t, unpack.Run())
		same(t, "the programs of "+platform, names(t, root, "usr/local/bin"), imagePrograms)
		for _, program := range imagePrograms {
			if !bytes.Equal(read(t, root, "usr/local/bin", program), read(t, r.program(platform, program))) {
				t.Errorf("the image and the archive of %s differ in %s", platform, program)
			}
		}
	}
	same(t, "the platforms", platforms, []string{"linux_amd64", "linux_arm64"})
}

func (r release) fetchImage(t *testing.T) v1.ImageIndex {
	if *registry != "" {
		tag, err := name.NewTag(imageName(), name.StrictValidation)
		must(t, err)
		index, err := remote.Index(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain))
		must(t, err)
		return index
	}
	folder := t.TempDir()
	run(t, r.folder, "tar", "-xf", imageArchiveName(), "-C", folder)
	archive, err := layout.ImageIndexFromPath(folder)
	must(t, err)
	contents, err := archive.IndexManifest()
	must(t, err)
	index, err := archive.ImageIndex(contents.Manifests[0].Digest)
	must(t, err)
	return index
}
