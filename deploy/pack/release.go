package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A release is everything that is handed out for one version.
type release struct {
	version string
	// registry is HOST[/PATH], or empty if nothing is pushed.
	registry string
	// roots is the file of the image's certificate authorities, and chart the chart's folder.
	roots, chart string
	// manual has the files and folders that each archive holds beside bin/. One below the working folder keeps its path.
	manual []string
	// dist is where the release gets a folder, named as its version.
	dist string
}

func (r release) folder() string { return filepath.Join(r.dist, r.version) }

func (r release) file(suffix string) string {
	return filepath.Join(r.folder(), "oarlock_"+r.version+suffix)
}

// pushedImage is empty if nothing is pushed.
func (r release) pushedImage() string {
	if r.registry == "" {
		return ""
	}
	return r.registry + "/oarlock:" + r.version
}

// pushedChart has a folder of its own, since Helm wants the chart's name last, and the image has that name too.
func (r release) pushedChart() string {
	return r.registry + "/charts/" + chartName + ":" + chartVersion(r.version)
}

// write replaces the release's folder, and pushes only once the files are there.
// SHA256SUMS comes last, so a folder that has it is a finished release.
func (r release) write(programs []program, report io.Writer) error {
	image, err := r.buildImage(programs)
	if err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	chart, err := packageChart(r.chart, r.version, r.registry)
	if err != nil {
		return err
	}
	bill, err := billOf(programs, r.version, digest)
	if err != nil {
		return err
	}
	files, err := r.archives(programs)
	if err != nil {
		return err
	}
	files[r.file(".cdx.json")] = bill
	files[filepath.Join(r.folder(), chartName+"-"+chartVersion(r.version)+".tgz")] = chart.archive
	if err := replaceFolder(r.folder(), files); err != nil {
		return err
	}
	if r.registry == "" {
		err = r.saveImage(image)
	} else if err = r.push(image, chart); err == nil {
		fmt.Fprintf(report, "image: %s@%s\nchart: oci://%s\n", r.pushedImage(), digest, r.pushedChart())
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(report, "files:", r.folder())
	return writeChecksums(r.folder())
}

func (r release) buildImage(programs []program) (v1.ImageIndex, error) {
	var paths []string
	for _, p := range programs {
		if p.inImage() {
			paths = append(paths, p.path)
		}
	}
	return build(paths, r.roots, r.version)
}

// archives returns an archive for each platform, by its path.
func (r release) archives(programs []program) (map[string][]byte, error) {
	var manual []entry
	for _, root := range r.manual {
		name := filepath.ToSlash(root)
		if !filepath.IsLocal(root) {
			name = filepath.Base(root)
		}
		entries, err := readTree(root, name)
		if err != nil {
			return nil, err
		}
		manual = append(manual, entries...)
	}
	bins := map[string][]entry{}
	for _, p := range programs {
		content, err := os.ReadFile(p.path)
		if err != nil {
			return nil, err
		}
		bins[p.platform()] = append(bins[p.platform()], entry{"bin/" + p.name(), 0o755, content})
	}
	archives := map[string][]byte{}
	for platform, bin := range bins {
		archive, err := tarGz(slices.Concat(manual, bin))
		if err != nil {
			return nil, err
		}
		archives[r.file("_"+platform+".tar.gz")] = archive
	}
	return archives, nil
}

func replaceFolder(folder string, files map[string][]byte) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (r release) saveImage(image v1.ImageIndex) error {
	tag, err := name.NewTag("oarlock:" + r.version)
	if err != nil {
		return err
	}
	return writeArchive(r.file("_image.tar"), tag, image)
}

// push sends the image first, so that no chart names an image that is not there.
func (r release) push(image v1.ImageIndex, c chart) error {
	imageTag, chartTag, err := r.tags()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(imageTag, image, dockerLogin); err != nil {
		return fmt.Errorf("pushing %s: %w", imageTag, err)
	}
	if err := c.push(chartTag); err != nil {
		return fmt.Errorf("pushing %s: %w", chartTag, err)
	}
	return nil
}
