package released

import (
	"bytes"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"sigs.k8s.io/yaml"
)

var ourImage = regexp.MustCompile(`image"?: ?"([^"]*oarlock:[^"]*)"`)

// imagesIn returns each different image of Oarlock's that manifests name, for a container or for the helpers.
func imagesIn(manifests string) (images []string) {
	for _, match := range ourImage.FindAllStringSubmatch(manifests, -1) {
		images = append(images, match[1])
	}
	return slices.Compact(images)
}

func (r release) chart(t *testing.T) {
	helm(t, r.folder, "lint", "--strict", chartName())
	var metadata struct{ Version, AppVersion string }
	must(t, yaml.Unmarshal([]byte(helm(t, r.folder, "show", "chart", chartName())), &metadata))
	same(t, "the versions", []string{metadata.Version, metadata.AppVersion}, []string{chartVersion(), *version})
	same(t, "the chart's images", imagesIn(helm(t, r.folder, "template", "oarlock", chartName())), []string{imageName()})
	same(t, "the images of `oarlock manifests`", imagesIn(run(t, "", r.program("linux_amd64", "oarlock"), "manifests")), []string{imageName()})
	if *registry == "" {
		return
	}

	pushed, err := name.NewRepository(*registry+"/charts/oarlock", name.StrictValidation)
	must(t, err)
	source := []string{"oci://" + pushed.Name(), "--version", chartVersion()}
	if pushed.Scheme() == "http" {
		source = append(source, "--plain-http")
	}
	pulled := t.TempDir()
	helm(t, pulled, append([]string{"pull"}, source...)...)
	if !bytes.Equal(read(t, pulled, chartName()), read(t, r.folder, chartName())) {
		t.Error("the registry has another chart than the folder")
	}
	same(t, "the pushed chart's images", imagesIn(helm(t, pulled, append([]string{"template", "oarlock"}, source...)...)), []string{imageName()})
}
