package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func unpackGzip(t *testing.T, archive []byte) (files map[string]string, modes map[string]int64) {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	must(t, err)
	return unpack(t, plain)
}

// serveRegistry returns HOST/PATH of a registry that refuses the requests that refuse picks.
func serveRegistry(t *testing.T, refuse func(*http.Request) bool) string {
	t.Setenv("DOCKER_CONFIG", filepath.Dir(write(t, "config.json", []byte("{}"))))
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refuse != nil && refuse(r) {
			http.Error(w, "not yours", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://") + "/team"
}

func newRelease(t *testing.T, registry string) release {
	return release{
		version: "v1.2.3", registry: registry, roots: write(t, "roots", []byte("authorities")),
		chart: "../chart", manual: []string{write(t, "LICENSE", []byte("terms"))}, dist: t.TempDir(),
	}
}

// built returns a program that says it is for OS_ARCH. Its file ends in its platform and name.
func built(t *testing.T, platform, name string, modules ...*debug.Module) program {
	system, architecture, _ := strings.Cut(platform, "_")
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[architecture]
	return program{
		path: write(t, name, append(read(t, elfProgram(t, machine)), platform+"/"+name...)),
		info: &debug.BuildInfo{GoVersion: "go1.26.1", Deps: modules, Settings: []debug.BuildSetting{{Key: "GOOS", Value: system}, {Key: "GOARCH", Value: architecture}}},
	}
}

func somePrograms(t *testing.T) []program {
	return []program{
		built(t, "linux_amd64", "oarlock-exec"), built(t, "darwin_arm64", "oarlock"),
		built(t, "linux_arm64", "oarlock"), built(t, "linux_arm64", "oarlock-exec"), built(t, "linux_arm64", "oarlock-kube"),
	}
}

func TestTheChecksumsCoverExactlyTheReleasesFiles(t *testing.T) {
	r := newRelease(t, "")
	must(t, os.MkdirAll(r.folder(), 0o755))
	must(t, os.WriteFile(r.file("_plan9_386.tar.gz"), []byte("left by an earlier run"), 0o644))
	must(t, r.write(somePrograms(t), io.Discard))

	names := []string{
		"oarlock-1.2.3.tgz", "oarlock_v1.2.3.cdx.json", "oarlock_v1.2.3_darwin_arm64.tar.gz",
		"oarlock_v1.2.3_image.tar", "oarlock_v1.2.3_linux_amd64.tar.gz", "oarlock_v1.2.3_linux_arm64.tar.gz",
	}
	var want string
	for _, name := range names {
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, filepath.Join(r.folder(), name))), name)
	}
	same(t, "SHA256SUMS", string(read(t, filepath.Join(r.folder(), "SHA256SUMS"))), want)
}

func TestAnArchiveHoldsItsPlatformsProgramsAndTheManual(t *testing.T) {
	r := newRelease(t, "")
	r.manual = append(r.manual, "released/files_test.go")
	must(t, r.write(somePrograms(t), io.Discard))
	files, modes := unpackGzip(t, read(t, r.file("_linux_arm64.tar.gz")))
	same(t, "modes", modes, map[string]int64{
		"LICENSE": 0o644, "released/files_test.go": 0o644, "bin/oarlock": 0o755, "bin/oarlock-exec": 0o755, "bin/oarlock-kube": 0o755,
	})
	if !strings.HasSuffix(files["bin/oarlock"], "linux_arm64/oarlock") || files["LICENSE"] != "terms" {
		t.Errorf("the archive holds %q", files)
	}
}

func TestThePushedChartNamesThePushedImage(t *testing.T) {
	r := newRelease(t, serveRegistry(t, nil))
	must(t, r.check())
	must(t, r.write(somePrograms(t), io.Discard))
	imageTag, chartTag, err := r.tags()
	must(t, err)
	same(t, "tags", []string{imageTag.String(), chartTag.String()}, []string{r.registry + "/oarlock:v1.2.3", r.registry + "/charts/oarlock:1.2.3"})

	image, err := remote.Image(imageTag)
	must(t, err)
	layers, err := image.Layers()
	must(t, err)
	layer, err := layers[0].Uncompressed()
	must(t, err)
	inImage, _ := unpack(t, layer)
	programs := slices.DeleteFunc(slices.Sorted(maps.Keys(inImage)), func(name string) bool { return !strings.Contains(name, "oarlock") })
	same(t, "the image's programs", programs, []string{"usr/local/bin/oarlock-exec"})

	pushed, err := remote.Image(chartTag)
	must(t, err)
	manifest, err := pushed.Manifest()
	must(t, err)
	archive := read(t, filepath.Join(r.folder(), "oarlock-1.2.3.tgz"))
	if manifest.Config.MediaType != chartMetadataType || manifest.Layers[0].Digest.Hex != fmt.Sprintf("%x", sha256.Sum256(archive)) {
		t.Errorf("the chart's manifest is %+v", manifest)
	}
	if files, _ := unpackGzip(t, archive); !strings.Contains(files["oarlock/Chart.yaml"], `oarlock.dev/registry: "`+r.registry+`"`) {
		t.Errorf("the chart's metadata is:\n%s", files["oarlock/Chart.yaml"])
	}
}

func TestAFailedPushLeavesNoChecksumsAndNoChart(t *testing.T) {
	r := newRelease(t, serveRegistry(t, func(r *http.Request) bool { return r.URL.Path == "/v2/team/oarlock/manifests/v1.2.3" }))
	if err := r.write(somePrograms(t), io.Discard); err == nil || !strings.Contains(err.Error(), "pushing "+r.pushedImage()) {
		t.Errorf("got %v", err)
	}
	_, chartTag, err := r.tags()
	must(t, err)
	_, chartErr := remote.Head(chartTag)
	if _, err := os.Stat(filepath.Join(r.folder(), "SHA256SUMS")); err == nil || chartErr == nil {
		t.Errorf("looking for the checksums gives %v, and for the chart %v", err, chartErr)
	}
}

func TestAProgramThatHoldsThisMachinesPathsIsRefused(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); (program{info: info}).setting("-trimpath") == "true" {
		t.Skip("this test is its own example, and was built with -trimpath")
	}
	if _, err := readProgram(os.Args[0]); err == nil || !strings.Contains(err.Error(), "build it with -trimpath") {
		t.Errorf("got %v", err)
	}
}
